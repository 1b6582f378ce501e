import numpy as np
import pytest

import borrowfit as bf
from bench.cases import finufft, numba, smoothing_error
from bench.shapes import sample


def compare_two_columns(compare, work, data, peer, speedup, **options):
    weights = np.column_stack([np.ones_like(data.y), data.y])
    compare(
        f"{work}, {data}",
        lambda: bf.kernel_sum(data.x, weights, bandwidth=data.bandwidth, **options),
        peer=peer(data),
        speedup=speedup,
        error=lambda sums: smoothing_error(data, sums[:, 1] / sums[:, 0]),
    )


@pytest.mark.parametrize("p", [1, 2, 3])
def test_default_tol(compare, p):
    compare_two_columns(compare, "`kernel_sum`", sample(10**6, p), finufft, speedup=2)


@pytest.mark.parametrize("p", [2, 5])
def test_exact(compare, p):
    compare_two_columns(compare, "`kernel_sum`, `tol=0`", sample(30_000, p), numba, speedup=1, tol=0)
