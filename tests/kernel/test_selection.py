import numpy as np
import pandas as pd
import pytest
from reference import smoother_matrix, well_conditioned
from samples import covariates
from sklearn.model_selection import GroupKFold

import borrowfit as bf


def noisy(n=150, p=2):
    x = covariates("normal", n, p)
    return x, np.sin(2 * x[:, 0]) + np.cos(2 * x[:, 1]) + np.random.default_rng(9).normal(scale=0.5, size=n)


def test_leave_one_out_errors_are_the_dense_ones():
    (x, y), grid = noisy(), [0.1, 0.3, 0.9]
    model = bf.KernelRegressor(bandwidth="cv", bandwidth_grid=grid, standardize=False).fit(x, y)
    dense = [np.mean((smoother_matrix(x, x, h, leave_out=True) @ y - y) ** 2) for h in grid]
    np.testing.assert_allclose(model.cv_results_["mean_squared_error"], dense, rtol=1e-7)


@pytest.mark.parametrize("grouped", [False, True])
def test_any_splits_give_the_dense_error(grouped):
    x, y = noisy()
    cv = list(GroupKFold(3).split(x, y, np.arange(150) // 10)) if grouped else bf.RepeatedSubsampling(20, 3, 1)
    model = bf.KernelRegressor(bandwidth="cv", bandwidth_grid=[0.4], cv=cv, standardize=False).fit(x, y)
    errors = [smoother_matrix(x[a], x[b], 0.4) @ y[a] - y[b] for a, b in (cv if grouped else cv.split(x))]
    assert model.cv_results_["mean_squared_error"][0] == pytest.approx(np.mean(np.concatenate(errors) ** 2))


@pytest.mark.parametrize("rule", ["cv", "cv-common", "auto"])
def test_the_search_ignores_shifts_and_units(rule):
    x, y = noisy()
    moved = x * [1e-4, 3e3] + [7, -3.5e6]
    first, second = (bf.KernelRegressor(bandwidth=rule).fit(points, y) for points in (x, moved))
    np.testing.assert_allclose(second.bandwidth_, first.bandwidth_, rtol=1e-5)
    np.testing.assert_allclose(second.predict(moved), first.predict(x), atol=1e-5)


def test_ten_covariates_take_few_candidates_and_a_bound_is_reported():
    with pytest.warns(bf.BandwidthWarning, match="on a bound"):
        model = bf.KernelRegressor(bandwidth="cv").fit(*noisy(p=10))
    assert len(model.cv_results_) < 400
    assert model.bandwidth_[:2].max() < 0.5 < model.bandwidth_[2:].min()
    assert set(model.on_bound_) <= {f"x{i}" for i in range(2, 10)}


@pytest.mark.parametrize(
    ("kernel", "degree"),
    [("gaussian4", 0), *((kernel, d) for kernel in ("gaussian", "epanechnikov", "biweight") for d in range(3))],
)
def test_each_kernel_and_degree_with_both_kinds_of_category(kernel, degree):
    (x, y), rng = noisy(600), np.random.default_rng(3)
    codes = rng.integers(3, size=(600, 2))
    stage = pd.Categorical.from_codes(codes[:, 0], ["I", "II", "III"], ordered=True)
    frame = pd.DataFrame({"stage": stage, "a": x[:, 0], "site": np.array(list("pqr"))[codes[:, 1]], "b": x[:, 1]})
    model = bf.KernelRegressor(bandwidth=[0.3, 1.5, 0.6, 2], kernel=kernel, degree=degree, standardize=False)
    points, options = np.column_stack([x, codes]), {"kernel": kernel, "ordered": (True, False)}
    good = np.flatnonzero(well_conditioned(points, points[:60], [1.5, 2, 0.3, 0.6], degree, **options))
    dense = smoother_matrix(points, points[good], [1.5, 2, 0.3, 0.6], degree, **options) @ y
    assert len(good) > 30
    assert np.abs(model.fit(frame, y).predict(frame)[good] - dense).max() <= 1e-7 * np.ptp(y)
