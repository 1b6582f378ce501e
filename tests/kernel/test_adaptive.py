import numpy as np
import pandas as pd
import pytest
from reference import smoother_matrix
from samples import covariates
from scipy.special import expit

import borrowfit as bf
from borrowfit._kernel.tuning import pilot
from borrowfit._kernel.tuning import selector as selection
from borrowfit._kernel.tuning.copies import originals


def draw(n, seed=0, mean=lambda x, z: np.sin(1.5 * x) + z / 2):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-1.7, 1.7, (2, n))
    group = pd.Categorical.from_codes(rng.integers(3, size=n), list("abc"))
    rows = pd.DataFrame({"x": x, "z": z, "group": group, "mean": mean(x, z)})
    risk, rate = expit(rows["mean"] - 1), np.exp(rows["mean"] / 2)
    noisy = {"y": rows["mean"] + rng.normal(size=n), "event": rng.binomial(1, risk), "count": rng.poisson(rate)}
    return rows.assign(risk=risk, rate=rate, **noisy)


STUDY, SURVEY, NEW = draw(150), draw(4000, 1), draw(100, 2)
LINE = bf.External.from_data("y ~ x", SURVEY)


def error(model, truth="mean"):
    return np.mean(np.square(model.predict(NEW) - NEW[truth]))


def test_the_components_define_the_fit():
    model, points = bf.KernelRegressor("y ~ x + z").fit(STUDY), STUDY[["x", "z"]].to_numpy()
    parts, targets = model.components_, NEW[["x", "z"]] * 0.7
    dense = sum(
        weight * smoother_matrix(points, targets.to_numpy(), points.std(axis=0) * h, int(degree)) @ STUDY["y"]
        for *h, degree, weight in parts.to_numpy()
    )
    assert len(parts) > 1
    assert parts["weight"].sum() == pytest.approx(1)
    assert model.bandwidth_.tolist() == parts.iloc[parts["weight"].argmax(), :2].tolist()
    np.testing.assert_allclose(model.predict(targets), dense, atol=1e-7 * np.ptp(STUDY["y"]))


def test_weights_follow_the_leave_one_out_errors():
    grid, points, y = [0.5, 0.6, 0.8], STUDY[["x", "z"]].to_numpy(), STUDY["y"].to_numpy()
    model = bf.KernelRegressor("y ~ x + z", degree=0, bandwidth_grid=grid, standardize=False).fit(STUDY)
    errors = np.array([np.mean((smoother_matrix(points, points, h, leave_out=True) @ y - y) ** 2) for h in grid])
    freedom = np.array([np.trace(smoother_matrix(points, points, h)) for h in grid])
    weights = np.exp(-(len(y) * (errors / errors.min() - 1) + 0.7 * freedom) / 3)
    np.testing.assert_allclose(model.components_.sort_values("bandwidth_x")["weight"], weights / weights.sum())


def test_without_a_source_it_is_the_kernel_regressor():
    ck, plain = (kind("y ~ x + z + group").fit(STUDY) for kind in (bf.CKRegressor, bf.KernelRegressor))
    pd.testing.assert_frame_equal(ck.predict_ci(NEW), plain.predict_ci(NEW))
    np.testing.assert_array_equal(ck.predict(NEW), plain.predict(NEW))


def test_a_given_bandwidth_smooths_the_shifted_response():
    """y* = y − G A T⁻¹ Gᵀ(y − g θ), with A the noise's covariance along G and T the gap's."""
    rows = draw(150, mean=lambda x, z: x / 2 + 2 * z)
    coef_covariance = np.array([[0.01, 0.002], [0.002, 0.008]])
    source = bf.External("y ~ x", {"Intercept": 0.05, "x": 0.45}, cov=coef_covariance)
    model = bf.CKRegressor("y ~ x + z", external=source, bandwidth=0.5, standardize=False).fit(rows)
    g, y = np.column_stack([np.ones(150), rows["x"]]), rows["y"].to_numpy()
    gap = g * (y - g @ source.coef)[:, None]
    total = 150 * np.cov(gap.T, bias=True) + g.T @ g @ coef_covariance @ g.T @ g
    shifted = y - g @ np.linalg.solve(g.T @ g, (g.T * model._robust.noise) @ g @ np.linalg.solve(total, gap.sum(0)))
    dense = smoother_matrix(rows[["x", "z"]].to_numpy(), NEW[["x", "z"]].to_numpy(), 0.5) @ shifted
    np.testing.assert_allclose(model.predict(NEW), dense, atol=1e-7 * np.ptp(y))


def test_a_published_curve_cuts_the_error():
    def cubic(x, z):
        return x**3 / 2 - x + z / 4

    source, ratios = bf.External.from_data("y ~ x + I(x^2) + I(x^3)", draw(20_000, 99, cubic)), []
    truth = cubic(NEW["x"], NEW["z"])
    for rows in (draw(150, seed, cubic) for seed in range(8)):
        fits = [bf.CKRegressor("y ~ x + z", external=given).fit(rows) for given in (source, None)]
        ratios.append([np.mean(np.square(fit.predict(NEW) - truth)) for fit in fits])
    borrowed, alone = np.mean(ratios, axis=0)
    assert borrowed < 0.6 * alone


SOURCES = {
    "slope only": ("y", lambda: bf.External("y ~ x", {"x": LINE.coef["x"]}, n=4000)),
    "exact": ("y", lambda: bf.External("y ~ x", LINE.coef, n=np.inf)),
    "factor": ("y", lambda: bf.External.from_data("y ~ x + group", SURVEY)),
    "mean": ("y", lambda: bf.External.from_means("y", SURVEY["y"].mean(), n=4000)),
    "bands": (
        "y",
        lambda: bf.External.from_means(
            "y", SURVEY.groupby(pd.cut(SURVEY["x"], [-2, 0, 1]))["y"].mean().tolist(), by="x", bins=[-2, 0, 1], n=4000
        ),
    ),
    "predictor": ("y", lambda: bf.External.from_predictor("y ~ x", lambda u: np.sin(1.5 * u["x"]), n=4000)),
    "equation": ("y", lambda: bf.External.from_equation(lambda coef, y, u: y - coef[0], [0.0], se=[0.02])),
    "two sources": ("y", lambda: [LINE, bf.External.from_data("y ~ z", draw(2000, 3))]),
    "cohort": ("y", lambda: bf.External.from_data("y ~ x", pd.concat([STUDY, SURVEY]), shared="all")),
    "logistic": ("event", lambda: bf.External.from_data("event ~ x", SURVEY, family="binomial")),
    "odds ratio": ("event", lambda: bf.External("event ~ x", {"x": 0.55}, family="binomial", n=4000)),
    "rates": ("count", lambda: bf.External.from_data("count ~ x", SURVEY, family="poisson")),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_kind_of_source_serves(name):
    response, source = SOURCES[name]
    formula, truth = f"{response} ~ x + z + group", {"y": "mean", "event": "risk", "count": "rate"}[response]
    model = bf.CKRegressor(formula, external=source()).fit(STUDY)
    intervals = model.predict_ci(NEW)
    assert model.released_ == []
    assert error(model, truth) < 1.5 * error(bf.KernelRegressor(formula).fit(STUDY), truth)
    assert ((intervals["lower"] < NEW[truth]) & (NEW[truth] < intervals["upper"])).mean() > 0.8
    assert response == "y" or model.predict(NEW.assign(x=NEW["x"] * 5)).min() >= 0


def test_units_change_nothing():
    def moved(rows):
        return rows.assign(x=rows["x"] * 1e3 + 3.5e6, z=rows["z"] / 1e4, y=rows["y"] * 50 - 1e4)

    plain = bf.CKRegressor("y ~ x + z", external=LINE).fit(STUDY).predict(NEW)
    source = bf.External.from_data("y ~ x", moved(SURVEY))
    rescaled = bf.CKRegressor("y ~ x + z", external=source).fit(moved(STUDY)[::-1]).predict(moved(NEW))
    np.testing.assert_allclose((rescaled + 1e4) / 50, plain, atol=1e-6)


def test_the_gradient_is_that_of_predict():
    source = bf.External.from_data("y ~ x + I(x^2) + I(x^3)", SURVEY)
    model = bf.CKRegressor("y ~ x + z", external=source, tol=0).fit(STUDY)
    above, below = (model.predict(NEW.assign(x=NEW["x"] + step)) for step in (1e-5, -1e-5))
    assert model.components_["around_trend"].any()
    np.testing.assert_allclose(model.gradient(NEW)[:, 0], (above - below) / 2e-5, atol=1e-6)


@pytest.mark.parametrize("kernel", ["gaussian4", "epanechnikov", "biweight"])
def test_other_kernels_average_too(kernel):
    model = bf.CKRegressor("y ~ x + z", external=LINE, kernel=kernel).fit(STUDY)
    assert error(model) < 0.15


@pytest.mark.parametrize("options", [{"cv": 5}, {"transformer": bf.SIR(2)}, {"bandwidth": "cv"}, {"degree": 1}])
def test_the_options_apply(options):
    assert error(bf.CKRegressor("y ~ x + z", external=LINE, **options).fit(STUDY)) < 0.15


@pytest.mark.parametrize("frequency", [1.5, 12])
def test_a_large_sample_is_searched_on_group_means(frequency, monkeypatch):
    def mean(x, z):
        return np.sin(frequency * x) + z / 2

    rows, truth = draw(3000, 5, mean), mean(NEW["x"], NEW["z"])
    model = bf.CKRegressor("y ~ x + z", external=bf.External.from_data("y ~ x", draw(9000, 6, mean)))
    full = np.mean(np.square(model.fit(rows).predict(NEW) - truth))
    for module in (pilot, selection):
        monkeypatch.setattr(module, "LARGE_SAMPLE", 500)
    assert np.mean(np.square(model.fit(rows).predict(NEW) - truth)) < 1.3 * full
    assert len(model.components_) <= 4


@pytest.mark.parametrize("source", [None, LINE])
def test_degenerate_columns(source):
    fitted = bf.CKRegressor("y ~ x + z", external=source).fit(STUDY.assign(z=3.0))
    alone = bf.CKRegressor("y ~ x", external=source).fit(STUDY)
    assert error(fitted) == pytest.approx(error(alone), rel=0.1)
    assert np.isfinite(fitted.predict_ci(NEW.assign(z=3.0))).all(axis=None)


def test_a_response_without_noise_is_reproduced():
    x = covariates("normal", 80, 2)
    for y in (np.full(80, 7.0), x @ [1, -2]):
        model = bf.KernelRegressor().fit(x, y)
        np.testing.assert_allclose(model.predict(x), y, atol=1e-6)
        assert np.isfinite(model.predict_ci(x)).all(axis=None)


@pytest.mark.parametrize("n", [2, 3, 8])
def test_a_few_rows_give_a_fit_within_their_range(n):
    model = bf.KernelRegressor("y ~ x + z").fit(STUDY[:n])
    assert STUDY["y"][:n].min() - 1e-12 <= model.predict(NEW).min() <= STUDY["y"][:n].max() + 1e-12


def test_copied_rows_are_held_out_together():
    once = error(bf.KernelRegressor("y ~ x + z").fit(STUDY))
    assert error(bf.KernelRegressor("y ~ x + z").fit(pd.concat([STUDY] * 3))) < 1.5 * once
    assert originals(STUDY[["x"]].round(1).to_numpy(), STUDY["event"].to_numpy(float)) is None


def test_a_study_without_events_can_borrow_a_low_risk():
    source = bf.External("event ~ x", {"Intercept": -4.0, "x": 0.5}, family="binomial", n=10**5)
    model = bf.CKRegressor("event ~ x + z", external=source).fit(STUDY[:60].assign(event=0))
    found = model.predict_ci(NEW)
    assert model.released_ == []
    assert model.predict(NEW).max() < 0.05
    assert (found["upper"] > expit(NEW["x"] / 2 - 4)).all()


def test_a_signed_kernel_stays_in_the_range_of_y():
    people = bf.datasets.load_nhanes()
    predictions = bf.KernelRegressor("sbp ~ age + waist", kernel="gaussian4").fit(people[:200]).predict(people)
    assert people["sbp"][:200].min() <= predictions.min() < predictions.max() <= people["sbp"][:200].max()
