import numpy as np
import pytest

from borrowfit._native.arrays import all_finite, copied, stacked
from borrowfit._native.threads import using_threads

VALUES = np.random.default_rng(0).normal(size=(200_003, 2))


@pytest.mark.parametrize(
    "values", [VALUES, VALUES.T, VALUES[::-3], VALUES[:5], VALUES.astype("f4"), VALUES.astype(">f8")]
)
def test_every_layout_is_copied_and_checked(values):
    with using_threads(2):
        copy, out = copied(values), stacked(values.T[1::-1], len(values), "F", np.array([1.0, 0]), np.array([3.0, 1]))
        assert all_finite(values)
        assert all_finite(np.full(40, 1e308))
        np.testing.assert_array_equal(copy, values)
        np.testing.assert_array_equal(out[:, 0], (values[:, 1].astype(float) - 1) * 3)
        assert copy.flags.c_contiguous
        assert not np.shares_memory(copy, values)
        for place, bad in [(0, np.nan), (-1, np.inf), (copy.size // 2, -np.inf)]:
            spoiled = copy.copy()
            spoiled.flat[place] = bad
            assert not all_finite(spoiled)
