"""`cov_type="auto"` against a dense twin."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import borrowfit as bf


def study(n, seed=0):
    rng = np.random.default_rng(seed)
    x, rare = rng.normal(size=n), 1.0 * (np.arange(n) % 12 == 0)
    mean = np.exp(0.3 + 0.4 * x)
    return pd.DataFrame({"x": x, "rare": rare}).assign(
        gaussian=x + mean * rng.normal(size=n),
        binomial=rng.binomial(1, expit(x)),
        poisson=rng.poisson(mean * rng.gamma(1, 1, n)),
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_the_covariance_is_the_dense_formula(family):
    data = study(120)
    model = bf.CMLRegressor(f"{family} ~ x + rare", family=family).fit(data)
    x, mean = np.column_stack([np.ones(120), data.x, data.rare]), np.asarray(model.predict(data))
    variance = {"gaussian": np.ones(120), "binomial": mean * (1 - mean), "poisson": mean}[family]
    bread, squares = np.linalg.inv(x.T * variance @ x), (data[family].to_numpy() - mean) ** 2
    leverage = variance * np.diag(x @ bread @ x.T)
    modelled = variance * (1 if family == "binomial" else (squares / variance).sum() / 117)
    sparse = 0 if family == "gaussian" else np.minimum(1, 2 * leverage / variance)
    noise = sparse * modelled + (1 - sparse) * (squares / (1 - leverage) ** 1.5 + leverage * modelled)
    assert_allclose(model.cov_, bread @ (x.T * noise @ x) @ bread, rtol=1e-6)


@pytest.mark.parametrize("same_population", [False, True])
def test_overdispersion_widens_the_errors_and_is_no_conflict(same_population):
    paper = bf.External.from_data("poisson ~ x", study(5000, 1), family="poisson", same_population=same_population)
    auto, model = (
        bf.CMLRegressor("poisson ~ x + rare", family="poisson", external=paper, cov_type=kind).fit(study(600))
        for kind in ("auto", "model")
    )
    assert auto.cov_.loc["rare", "rare"] > 1.4 * model.cov_.loc["rare", "rare"]
    assert auto.compatibility_.statistic < model.compatibility_.statistic / 2


def test_a_level_with_one_row_has_the_error_of_one_row():
    data = study(100).assign(rare=np.arange(100) == 0)
    auto, model = (bf.CMLRegressor("gaussian ~ rare", cov_type=kind).fit(data) for kind in ("auto", "model"))
    assert_allclose(auto.cov_, model.cov_, rtol=0.05)
