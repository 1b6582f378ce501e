import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from reference_cml import jacobian, simulate_glm

import borrowfit as bf

DRAWN, THETA = simulate_glm("binomial", "logit", 3000), np.array([-1.2, 0.5])
V = np.array([[0.004, 0.001], [0.001, 0.01]])


def fit(method, theta=THETA, formula="y ~ x0 + x1", **uncertainty):
    source = bf.External("y ~ x0", pd.Series(theta, ["Intercept", "x0"]), family="binomial", **uncertainty)
    model = bf.CMLRegressor(
        formula, family="binomial", external=source, method=method, on_conflict="release", cov_type="model"
    )
    return model.fit(DRAWN.x[:, 1:], DRAWN.y)


def test_plugin_is_the_exact_fit_with_the_delta_methods_variance():
    theta = sm.Logit(DRAWN.y, DRAWN.x[:, :2]).fit(disp=0).params
    plugin, exact = fit("plugin", theta, cov=V), fit("cml", theta, n=math.inf)
    slope = jacobian(lambda at: fit("cml", at, n=math.inf).params_.to_numpy(), theta, 1e-3)
    np.testing.assert_allclose(plugin.params_, exact.params_, atol=1e-7)
    np.testing.assert_allclose(plugin.cov_, exact.cov_ + slope @ V @ slope.T, rtol=0.01, atol=2e-5)


@pytest.mark.parametrize(("formula", "columns"), [("y ~ x0 + x1", [0, 1, 2]), ("y ~ x1", [0, 2])])
def test_gr_is_chen_and_chens_formula(formula, columns):
    own, other = (sm.Logit(DRAWN.y, x).fit(disp=0) for x in (DRAWN.x[:, columns], DRAWN.x[:, :2]))
    first, second = (f.model.score_obs(f.params) @ f.cov_params() for f in (own, other))
    gain = first.T @ second @ np.linalg.inv(second.T @ second + V)
    model = fit("gr", formula=formula, cov=V)
    np.testing.assert_allclose(model.params_, own.params + gain @ (THETA - other.params), atol=1e-8)
    np.testing.assert_allclose(model.cov_, first.T @ first - gain @ second.T @ first, atol=1e-10)
