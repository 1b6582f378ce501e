import numpy as np
import pandas as pd
import pytest
import reference
from samples import covariates

import borrowfit as bf

X = covariates("normal", 150, 2)
Y = X[:, 0] + np.random.default_rng(1).normal(size=150) * (1 + X[:, 1] ** 2)
AT = X[:6] / 2


@pytest.mark.parametrize(
    ("options", "smoothing"), [({}, 0.5), ({"variance_bandwidth": 0.9}, 0.9), ({"variance": "constant"}, None)]
)
def test_the_standard_kernels_interval(options, smoothing):
    model = bf.KernelRegressor(bandwidth=0.5, standardize=False).fit(X, Y)
    table = model.predict_ci(AT, 0.9, "undersmooth", c_b=0.6, **options)
    se = reference.undersmoothed_se(X, Y - reference.smoother_matrix(X, X, 0.5) @ Y, AT, 0.5, 0.6, 0, smoothing)
    np.testing.assert_allclose(table["estimate"], reference.smoother_matrix(X, AT, 0.3) @ Y, atol=1e-6)
    np.testing.assert_allclose(table["se"], se, rtol=1e-6)
    np.testing.assert_allclose(table["upper"] - table["lower"], 2 * 1.6448536 * se, rtol=1e-6)


def test_the_two_step_interval():
    source = bf.External("y ~ x0", {"Intercept": 0.1, "x0": 0.9}, n=np.inf)
    options = {"bandwidth": 0.5, "first_bandwidth": 0.8, "standardize": False}
    model = bf.CKRegressor(external=source, method="two-step", **options).fit(X, Y)
    table = model.predict_ci(AT, method="undersmooth", c_b=0.6, c_l=0.5)
    g = np.column_stack([np.ones(150), X[:, 0]])
    residuals = Y - reference.two_step(X, Y, X, 0.8, 0.5, g, g @ [0.1, 0.9])
    np.testing.assert_allclose(table["estimate"], reference.two_step(X, Y, AT, 0.4, 0.3, g, g @ [0.1, 0.9]), atol=1e-6)
    np.testing.assert_allclose(table["se"], reference.undersmoothed_se(X, residuals, AT, 0.5, 0.6, 4 / 3, 0.5), 1e-6)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_the_standard_error_matches_the_exact_one_with_a_category(kernel):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": rng.uniform(size=20_000), "arm": rng.choice(list("abc"), 20_000)})
    model = bf.KernelRegressor(bandwidth=[0.05, 0.3], kernel=kernel, standardize=False)
    table = model.fit(frame, rng.normal(size=20_000)).predict_ci(
        pd.DataFrame({"x": [0.5], "arm": "a"}), method="undersmooth", c_b=1, variance="constant"
    )
    points = np.column_stack([frame["x"], frame["arm"] != "a"])
    weights = reference.smoother_matrix(points, np.array([[0.5, 0]]), [0.05, 0.3], kernel=kernel, ordered=(False,))
    assert table["se"][0] == pytest.approx(np.linalg.norm(weights), rel=0.03)


def test_a_risk_has_an_interval_where_no_event_was_seen():
    model = bf.KernelRegressor(bandwidth=0.2).fit(X, X[:, 0] > 1)
    table = model.predict_ci([[-1.0, 0.0], [-90.0, 0.0]], method="undersmooth")
    assert (table["lower"] < 1e-9).all()
    assert 0.05 < table["upper"][0] < table["upper"][1] <= 1


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        ({}, {"c_b": 1.5}, "at most 1"),
        ({}, {"c_l": 0.5}, "two-step"),
        ({}, {"variance": "pooled"}, "'local' or 'constant'"),
        ({}, {"variance": "constant", "variance_bandwidth": 1}, "does not apply"),
        ({"degree": 2}, {}, "degree 0 or 1"),
        ({"kernel": "gaussian4"}, {}, "no intervals"),
    ],
)
def test_options_that_do_not_apply_are_refused(fit, options, message):
    with pytest.raises(ValueError, match=message):
        bf.KernelRegressor(bandwidth=0.5, **fit).fit(X, Y).predict_ci(AT, method="undersmooth", **options)
