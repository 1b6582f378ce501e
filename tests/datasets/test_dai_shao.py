import numpy as np
import pytest

import borrowfit as bf


@pytest.mark.parametrize(("covariates", "variance", "share"), [("bounded", 2 / 9, 0.153), ("normal", 1, 0.103)])
def test_the_designs_have_the_papers_moments(covariates, variance, share):
    study = bf.datasets.make_surface("M3", covariates, n=100_000, m=10, random_state=0)
    rows = study.internal
    np.testing.assert_allclose(rows[["x", "z"]].cov(), variance * np.array([[1, 0.5], [0.5, 1]]), rtol=0.03)
    assert np.var(rows["y"] - study.mean(rows)) == pytest.approx(1, abs=0.02)
    assert list(study.external) == ["x", "y"]
    selected = bf.datasets.make_surface("M3", covariates, "S2", n=100_000, m=100_000, random_state=0)
    assert len(selected.internal) / 200_000 == pytest.approx(share, abs=0.003)


def test_an_unknown_design_is_named():
    with pytest.raises(ValueError, match="covariates must be one of"):
        bf.datasets.make_surface(covariates="uniform")
