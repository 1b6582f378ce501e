import numpy as np
import pandas as pd
import pytest
from in_terms import refitted, reported_covariance
from scipy.special import expit

import borrowfit as bf
from borrowfit._borrowing.binding import bind
from borrowfit._borrowing.constraint import constrain
from borrowfit._data import as_table, parse_formula, read_sample
from borrowfit._models.glm.families import get_family
from borrowfit._models.glm.fit import fit_glm

CASES, CONTROLS, TRUTH = 400, 800, np.array([-2.5, 0.7, 0.5])
TERMS = ["Intercept", "x"]


def draw(n):
    rng = np.random.default_rng(n)
    x, z = rng.normal(size=(2, n))
    return pd.DataFrame({"x": x, "z": z, "y": rng.binomial(1, expit(TRUTH @ [np.ones(n), x, z])).astype(float)})


PEOPLE, STUDY = draw(20_000), draw(1500)
Y = PEOPLE.y.to_numpy()


def fit(rows, link="logit", weights=None):
    x = np.c_[np.ones(len(rows)), PEOPLE.x.to_numpy()[rows]]
    return fit_glm(x, Y[rows], get_family("binomial", link), TERMS, weights=weights).coef


def limit(link="logit"):
    """What an endless study of PEOPLE would print."""
    weights = np.where(Y == 1, CASES / Y.sum(), CONTROLS / (1 - Y).sum())
    return pd.Series(fit(np.arange(len(Y)), link, weights), TERMS)


def source(coef, **options):
    options = {"cases": CASES, "controls": CONTROLS, "n": CASES + CONTROLS} | options
    return bf.External("y ~ x", coef, family="binomial", design="case-control", **options)


def bound(sources, data=PEOPLE, overlap=None):
    return bind(sources, read_sample(parse_formula("y ~ x + z"), as_table(data)), overlap).evidence


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_equations_hold_at_the_printed_values_and_the_prevalence(link):
    theta = refitted(bound(source(limit(link), link=link)), Y)
    np.testing.assert_allclose(theta, [*limit(link), np.log(Y.mean() / (1 - Y.mean()))], atol=1e-7)


def test_covariance_is_that_of_repeated_studies_nested_in_a_cohort():
    rng, fits = np.random.default_rng(0), []
    for _ in range(800):
        cohort = rng.integers(len(Y), size=6000)
        nested = np.r_[cohort[Y[cohort] == 1][:CASES], cohort[Y[cohort] == 0][:CONTROLS]]
        fits.append([*fit(nested), *fit(cohort)])
    whole = bf.External("y ~ x", pd.Series(fit(np.arange(len(Y))), TERMS), family="binomial", n=6000, name="cohort")
    evidence = bound([source(limit(), name="nested"), whole], overlap={("nested", "cohort"): CASES + CONTROLS})
    implied = reported_covariance(evidence, Y)
    scale = np.sqrt(np.outer(implied.diagonal(), implied.diagonal()))
    # Three simulation errors of a variance from 800 draws.
    np.testing.assert_allclose(np.cov(np.transpose(fits)[1:]) / scale, implied / scale, atol=0.15)


@pytest.mark.parametrize("cov_type", ["model", "sandwich"])
def test_cml_gains_on_the_slope_and_keeps_the_population_intercept(cov_type):
    model = bf.CMLRegressor(
        "y ~ x + z", family="binomial", external=source(limit(), same_population=True), cov_type=cov_type
    )
    table = model.fit(STUDY).summary()
    assert not model.released_
    assert (abs(table.estimate - TRUTH) < 3 * table.se).all()
    assert table.variance_ratio["x"] < 0.5 < table.variance_ratio["Intercept"]


def test_ck_meets_the_slope_and_takes_nothing_from_the_intercept():
    fits = [
        bf.CKRegressor("y ~ x + z", external=source(coef), method="two-step", bandwidth=0.5, first_bandwidth=0.5)
        .fit(STUDY)
        .first_step_
        for coef in (limit()[["x"]], limit())
    ]
    np.testing.assert_allclose(*fits, atol=1e-8)
    evidence = bound(source(limit()), STUDY)
    assert refitted(evidence, fits[0])[1] == pytest.approx(limit()["x"], abs=1e-8)
    assert constrain(evidence, STUDY.y.to_numpy()).subset(np.arange(1000)).basis.shape == (1000, 1)


def test_refusals():
    with pytest.raises(ValueError, match="case-control"):
        bound(source(limit(), shared=100))
    with pytest.raises(ValueError, match="needs an intercept"):
        bf.External("y ~ 0 + x", {"x": 1}, family="binomial", design="case-control", cases=9, controls=9, n=18)
    with pytest.raises(ValueError, match="only the sampling"):
        bound(source(limit()[:1]))
    with pytest.raises(ValueError, match="coded"):
        bf.CMLRegressor("y ~ x", external=source(limit())).fit(STUDY.assign(y=STUDY.y + 1))
