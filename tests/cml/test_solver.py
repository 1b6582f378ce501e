"""Hard cases for the solver, through the public estimator."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import borrowfit as bf

FAMILIES = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "binomial": lambda rng, eta: rng.binomial(1, 1 / (1 + np.exp(-eta))),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "gamma": lambda rng, eta: rng.gamma(4, np.exp(eta) / 4),
}
EACH_FAMILY = pytest.mark.parametrize("family", FAMILIES)


def draw(family="binomial", effect_of_z=0.5, seed=0, n=150):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    return pd.DataFrame({"x": x, "z": z, "y": FAMILIES[family](rng, -0.5 + 0.4 * x + effect_of_z * z)})


def fit(study, coef, family="binomial", formula="y ~ x + z", external="y ~ x", n=math.inf, **options):
    source = bf.External(external, coef, family=family, n=n)
    return bf.CMLRegressor(formula, family=family, external=source, on_conflict="keep", **options).fit(study)


@EACH_FAMILY
@pytest.mark.parametrize("n", [math.inf, 1000])
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 3.5e6)])
def test_units_and_origins_of_covariates_do_not_matter(family, n, unit, origin):
    study = draw(family)
    plain = fit(study, {"Intercept": -0.45, "x": 0.4}, family, n=n)
    study = study.assign(x=unit * study.x + origin, z=study.z / unit - origin)
    moved = fit(study, {"Intercept": -0.45 - 0.4 * origin, "x": 0.4 / unit}, family, n=n)
    columns = ["estimate", "se"]
    np.testing.assert_allclose(
        moved.summary()[columns][1:].mul([unit, 1 / unit], axis=0), plain.summary()[columns][1:], rtol=1e-5
    )


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_of_the_response_do_not_matter(unit):
    study = draw("gaussian")
    plain = fit(study, {"Intercept": -0.5, "x": 0.4}, "gaussian", n=1000)
    moved = fit(study.assign(y=unit * study.y), {"Intercept": -0.5 * unit, "x": 0.4 * unit}, "gaussian", n=1000)
    np.testing.assert_allclose(moved.params_ / unit, plain.params_, rtol=1e-6)
    np.testing.assert_allclose(moved.cov_ / unit**2, plain.cov_, rtol=1e-6)


@EACH_FAMILY
@pytest.mark.parametrize("cov_type", ["model", "sandwich"])
def test_a_missing_covariate_without_effect_keeps_its_own_error(family, cov_type):
    for seed in range(5):
        table = fit(draw(family, 0, seed), {"Intercept": -0.5, "x": 0.4}, family, cov_type=cov_type).summary()
        np.testing.assert_allclose(table.estimate[:2], [-0.5, 0.4], atol=0.08)
        assert np.all(table.variance_ratio[:2] < 0.2)
        assert table.se["z"] == pytest.approx(table.internal_se["z"], rel=0.25)


@EACH_FAMILY
@pytest.mark.parametrize("cov_type", ["model", "sandwich"])
def test_exact_values_for_the_same_model_pin_it(family, cov_type):
    coef = {"Intercept": -0.5, "x": 0.4, "z": 0.5}
    table = fit(draw(family), coef, family, external="y ~ x + z", cov_type=cov_type).summary()
    np.testing.assert_allclose(table.estimate, list(coef.values()), atol=1e-6)
    np.testing.assert_allclose(table.se, 0, atol=1e-5)


def test_uncertain_values_for_the_same_model_are_pooled_by_size():
    study, coef = draw("gaussian"), pd.Series({"Intercept": -0.5, "x": 0.4, "z": 0.5})
    own = bf.CMLRegressor("y ~ x + z").fit(study)
    pooled = fit(study, coef, "gaussian", external="y ~ x + z", n=450)
    np.testing.assert_allclose(pooled.params_, (own.params_ + 3 * coef) / 4, atol=1e-6)


def test_exact_sources_that_contradict_each_other_are_an_error():
    sources = [bf.External.from_means("y", mean, n=math.inf, name=f"{mean}") for mean in (0.3, 0.5)]
    with pytest.raises(bf.ConvergenceError, match="reproduce the external values"):
        bf.CMLRegressor("y ~ x + z", family="binomial", external=sources, on_conflict="keep").fit(draw())


def test_a_slope_that_no_weights_can_give_is_an_error():
    """A risk lies in (0, 1), so it cannot differ by 2 between two groups."""
    study, source = draw(), bf.External("y ~ x", {"Intercept": 0.1, "x": 2}, n=math.inf)
    model = bf.CMLRegressor("y ~ x + z", family="binomial", external=source, on_conflict="keep")
    with pytest.raises(bf.ConvergenceError, match="reproduce the external values"):
        model.fit(study.assign(x=1.0 * (study.x > 0)))


@EACH_FAMILY
def test_distant_values_that_can_be_met_are_met(family):
    study, theta = draw(family), np.array([1.5, -1.0])
    model = fit(study, dict(zip(["Intercept", "x"], theta, strict=True)), family)
    g, mean = np.c_[np.ones(len(study)), study.x], model.predict(study)
    published = {"gaussian": np.asarray, "binomial": expit}.get(family, np.exp)(g @ theta)
    u = g * ((mean - published) / (published if family == "gamma" else 1))[:, None]
    masses = 1 / (1 - u @ model.multipliers_) / len(study)
    assert masses.min() > 0
    np.testing.assert_allclose([masses.sum(), *masses @ u], [1, 0, 0], atol=1e-6)


def test_a_saturated_model_is_accepted():
    study = draw().assign(x=lambda d: 1.0 * (d.x > 0), z=lambda d: 1.0 * (d.z > 0))
    cells = study.groupby(["x", "z"]).y.transform("mean")
    np.testing.assert_allclose(bf.CMLRegressor("y ~ x * z", family="binomial").fit(study).predict(study), cells)
    own = logit(study.groupby("x").y.mean())
    borrowed = fit(study, {"Intercept": own[0], "x": own[1] - own[0]}, formula="y ~ x * z")
    np.testing.assert_allclose(borrowed.predict(study), cells, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"y": lambda d: d.z > 0}, bf.SeparationError, "remove 'z'"),
        ({"z": lambda d: np.where((d.y == 0) & (d.index < 12), "b", "a")}, bf.SeparationError, r"remove 'z\[T.b\]'"),
        ({"z": lambda d: 2 * d.x + 1}, ValueError, r"'z' is collinear with \['Intercept', 'x'\]"),
    ],
    ids=["complete", "quasi", "collinear"],
)
def test_a_model_without_an_estimate_names_the_term(change, error, message):
    with pytest.raises(error, match=message):
        fit(draw().assign(**change), {"Intercept": -0.5, "x": 0.4})


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("seed", range(3))
def test_distant_exact_values_for_the_same_model_are_reached(family, seed):
    """They are the one feasible point, and a weak penalty on the constraints leads away from it."""
    coef = {"Intercept": -1.0, "x": 1.2, "z": -0.4}
    model = fit(draw(family, seed=seed), coef, family, external="y ~ x + z")
    np.testing.assert_allclose(model.params_, list(coef.values()), atol=1e-6)


def test_exact_values_that_give_a_risk_above_one_say_so():
    source = bf.External("y ~ x", {"Intercept": -0.9, "x": 0.6}, family="binomial", link="log", n=math.inf)
    with pytest.raises(bf.ConvergenceError, match="risks reach 1"):
        bf.CMLRegressor("y ~ x + z", family="binomial", external=source, on_conflict="keep").fit(draw())


def test_uncertain_values_that_give_a_risk_above_one_are_drawn_back():
    study = draw()
    coef = {"Intercept": -1.0, "x": 1.01 / study.x.max()}
    source = bf.External("y ~ x", coef, family="binomial", link="log", se={"Intercept": 10, "x": 10}, n=150)
    table = bf.CMLRegressor("y ~ x + z", family="binomial", external=source, on_conflict="keep").fit(study).summary()
    np.testing.assert_allclose(table.estimate, table.internal_estimate, atol=0.01)
