import math

import numpy as np
import pandas as pd
import pytest
from reference_cml import PAIRS, dense_cml, simulate_glm

import borrowfit as bf


@pytest.mark.parametrize(("name", "link"), [pair for pair in PAIRS if pair[0] != "gamma"])
@pytest.mark.parametrize("kind", ["exact", "uncertain", "no intercept"])
def test_agrees_with_the_dense_estimator(name, link, kind):
    drawn = simulate_glm(name, link, 400)
    x, y, family = drawn.x, drawn.y, drawn.family
    theta, reported = np.array([-1.2, 0.5]), np.array([kind != "no intercept", True])
    cov = np.array([[0.004, 0.001], [0.001, 0.01]])[np.ix_(reported, reported)] * (kind != "exact")
    uncertainty = {"n": math.inf} if kind == "exact" else {"cov": cov}
    source = bf.External(
        "y ~ x0", pd.Series(theta, ["Intercept", "x0"])[reported], family=name, link=link, **uncertainty
    )
    model = bf.CMLRegressor(family=name, link=link, external=source, on_conflict="release", cov_type="model").fit(
        x[:, 1:], y
    )
    beta, expected = dense_cml(x, y, family, x[:, :2], theta, cov, reported, [-1.2, 0.5, -0.3])
    np.testing.assert_allclose(model.params_, beta, atol=1e-6)
    np.testing.assert_allclose(model.cov_, expected, rtol=1e-4, atol=1e-8)
