import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from reference import smoother_matrix
from samples import covariates
from sklearn.model_selection import GroupKFold, KFold

import borrowfit as bf

# From R's np 0.60-20, fitted on the first 600 rows of NHANES and evaluated at the next 8.
NP = json.loads((Path(__file__).parents[1] / "cases" / "np.json").read_text())
PEOPLE = bf.datasets.load_nhanes()


def noisy(n=150, p=2, seed=0):
    x = covariates("normal", n, p, seed)
    return x, np.sin(2 * x[:, 0]) + x[:, -1] / 2 + np.random.default_rng(seed + 100).normal(scale=0.5, size=n)


@pytest.mark.parametrize("name", ["constant", "linear", "fourth_order", "epanechnikov", "categorical"])
def test_predictions_agree_with_np(name):
    options = {key: NP[name][key] for key in ("formula", "kernel", "degree", "bandwidth")}
    model = bf.KernelRegressor(**options, standardize=False).fit(PEOPLE[:600])
    np.testing.assert_allclose(model.predict(PEOPLE[600:608]), NP[name]["predict"], rtol=1e-9)


def test_the_gradient_agrees_with_np():
    model = bf.KernelRegressor("sbp ~ age + waist", bandwidth=[6, 9], standardize=False).fit(PEOPLE[:600])
    np.testing.assert_allclose(model.gradient(PEOPLE[600:608]), NP["constant"]["gradient"], rtol=1e-9)


@pytest.mark.filterwarnings("ignore::borrowfit.BandwidthWarning")
@pytest.mark.parametrize("degree", [0, 1])
def test_the_search_reaches_nps_error(degree):
    model = bf.KernelRegressor("sbp ~ age + waist", bandwidth="cv", degree=degree).fit(PEOPLE[:600])
    reached = model.cv_results_["mean_squared_error"].min()
    assert reached == pytest.approx(NP[f"leave_one_out_degree_{degree}"]["mean_squared_error"], rel=1e-6)


def test_bandwidths_are_in_standard_deviations(path):
    x, y = noisy(1000)
    x *= [1e-3, 1e4]
    model = bf.KernelRegressor(bandwidth={"x1": 0.6, "x0": 0.3}).fit(x, y)
    dense = smoother_matrix(x, x, x.std(axis=0) * [0.3, 0.6]) @ y
    assert np.abs(model.predict(x) - dense).max() <= 1e-7 * np.ptp(y)
    assert model.bandwidth_.tolist() == [0.3, 0.6]
    assert model.components_.to_dict("list") == {
        "bandwidth_x0": [0.3],
        "bandwidth_x1": [0.6],
        "degree": [0],
        "weight": [1],
    }


def test_k_fold_errors_are_the_dense_ones():
    (x, y), grid, cv = noisy(), [0.1, 0.3, 0.9], KFold(5, shuffle=True, random_state=1)
    model = bf.KernelRegressor(bandwidth="cv", bandwidth_grid=grid, cv=cv, standardize=False).fit(x, y)
    dense = [
        sum(((smoother_matrix(x[train], x[test], h) @ y[train] - y[test]) ** 2).sum() for train, test in cv.split(x))
        for h in grid
    ]
    np.testing.assert_allclose(model.cv_results_["mean_squared_error"], np.array(dense) / len(y), rtol=1e-7)
    assert model.bandwidth_.tolist() == [grid[np.argmin(dense)]] * 2


def test_a_fit_keeps_its_own_copy_and_survives_a_failed_refit():
    x, y = noisy()
    model, query = bf.KernelRegressor(bandwidth=0.4).fit(x, y), x[:5].copy()
    before = model.predict(query)
    x[:], y[:] = 0, np.nan
    with pytest.raises(ValueError, match="missing"):
        model.fit(x, y)
    np.testing.assert_array_equal(model.predict(query), before)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(query), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": 0}, "must be positive"),
        ({"bandwidth": [1, -1]}, "is -1 for 'x1'"),
        ({"bandwidth": np.inf}, "must be positive and finite"),
        ({"bandwidth": [1, 2, 3]}, "one for each of the covariates"),
        ({"bandwidth": None}, "must be a number"),
        ({"bandwidth": {"x0": 1}}, "must name exactly"),
        ({"bandwidth": "scott"}, "one of"),
        ({"bandwidth": 1, "cv": 5}, "cv does not apply"),
        ({"bandwidth": 1, "bandwidth_grid": [1]}, "bandwidth_grid does not apply"),
        ({"bandwidth_grid": []}, "non-empty list"),
        ({"bandwidth": "cv", "cv": 1}, "between 2 and"),
        ({"bandwidth": "cv", "cv": [([0, 1], [999])]}, "positions among the 150"),
        ({"degree": 3}, "degree must be"),
        ({"degree": 1, "kernel": "gaussian4"}, "degree 0 only"),
        ({"tol": 2}, "tol must be"),
        ({"formula": "y ~ x0 + height"}, "no column 'height'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bf.KernelRegressor(**options).fit(*noisy())


@pytest.mark.parametrize("bandwidth", [1e-8, 1e-80, 1e-250])
def test_a_vanishing_bandwidth_gives_the_nearest_row(bandwidth):
    x, y = noisy()
    predictions = bf.KernelRegressor(bandwidth=bandwidth, degree=1).fit(x, y).predict(x + 1e-4)
    np.testing.assert_allclose(predictions, y, atol=1e-12)


def test_the_gradient_is_in_the_datas_units():
    model = bf.KernelRegressor("sbp ~ np.log(age) + I(waist^2) + sex", bandwidth=0.5, tol=0).fit(PEOPLE[:300])
    rows = PEOPLE[300:320]
    for axis, name in enumerate(["age", "waist"]):
        above, below = (model.predict(rows.assign(**{name: rows[name] + step})) for step in (1e-3, -1e-3))
        np.testing.assert_allclose(model.gradient(rows)[:, axis], (above - below) / 2e-3, atol=1e-6)


def test_errors_say_how_to_pass_groups_and_labels():
    with pytest.raises(ValueError, match="groups=groups"):
        bf.KernelRegressor(cv=GroupKFold()).fit(*noisy())
    with pytest.raises(ValueError, match="'sex' holds labels"):
        bf.KernelRegressor("sbp ~ age + sex", transformer=bf.SIR()).fit(PEOPLE[:100])
