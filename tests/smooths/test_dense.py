"""Penalised fits against their definitions."""

import numpy as np
import pytest
from curved import model, people, source
from reference_cox import Dense
from scipy.optimize import minimize
from scipy.special import expit

from borrowfit._borrowing import Gap, Unknowns, combine, unforeseen
from borrowfit._data import as_table
from borrowfit._linalg import block_diagonal
from borrowfit._models import glm
from borrowfit._models.penalty import Penalty
from borrowfit._sampling.penalties import shapes_of

ROWS, RIGHT = people(150), "s(age) + sex + ridge(m0 + m1 + m2)"


def design_of(fit, rows=ROWS):
    return fit._design.matrix(as_table(rows)), shapes_of(fit._design)


def score_and_information(family, x, coef, rows=ROWS):
    if family == "cox":
        return Dense.of(rows.time, rows.event).sums(x, coef, np.ones(len(x)))[2:]
    mean = {"gaussian": np.asarray, "binomial": expit, "poisson": np.exp}[family](x @ coef)
    variance = {"gaussian": np.ones(len(x)), "binomial": mean * (1 - mean), "poisson": mean}[family]
    return x.T @ (rows[family].to_numpy() - mean), x.T * variance @ x


def lambdas_of(score, coef, shapes):
    """Those under which `coef` is the penalised maximum, if any are."""
    return (coef * score) @ (shapes > 0) / (coef**2 @ shapes)


def test_gaussian_fit_maximises_the_restricted_likelihood():
    fit, y = model("gaussian", RIGHT).fit(ROWS), ROWS.gaussian.to_numpy()
    x, shapes = design_of(fit)
    free = ~shapes.any(axis=1)
    contrasts = np.linalg.qr(x[:, free], mode="complete")[0][:, free.sum() :]
    z, left = contrasts.T @ x[:, ~free], contrasts.T @ y

    def deviance(log_lambdas):
        cov = np.eye(len(z)) + z / (shapes[~free] @ np.exp(log_lambdas)) @ z.T
        return np.linalg.slogdet(cov)[1] + len(z) * np.log(left @ np.linalg.solve(cov, left))

    matrix = x.T @ x + np.diag(shapes @ np.exp(minimize(deviance, np.ones(2)).x))
    assert fit.predict(ROWS) == pytest.approx(x @ np.linalg.solve(matrix, x.T @ y), abs=1e-4)
    freedom = np.linalg.solve(matrix, x.T @ x).diagonal()
    expected = [freedom[term.columns].sum() for term in fit._design.penalties]
    assert fit.summary()["edf"].dropna().tolist() == pytest.approx(expected, abs=1e-3)


def posterior_parts(fit, family):
    """The score and information; and by column the penalty, the variance of S β, and the penalty of the lighter fit."""
    (x, shapes), coef = design_of(fit), fit.params_.to_numpy()
    score, information = score_and_information(family, x, coef)
    lambdas, free = lambdas_of(score, coef, shapes), ~shapes.any(axis=1)
    assert score == pytest.approx(shapes @ lambdas * coef, abs=1e-3)
    left = information - information[:, free] @ np.linalg.solve(information[np.ix_(free, free)], information[free])
    prior, lighter = np.zeros((2, len(coef)))
    for shape, value, term in zip(shapes.T, lambdas, fit._design.penalties, strict=True):
        at, roughness = shape > 0, shape if term.smooth else 1
        error = np.sqrt(2 / np.sum(left[np.ix_(at, at)] ** 2 / np.outer(shape[at], shape[at])))
        prior += shape * value**2 * (roughness**0.25 / value + roughness**0.75 * error / 2)
        lighter += shape / (10 * (1 / value + error / 2)) if term.smooth else shape * value
    return score, information, shapes @ lambdas, prior, lighter


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
def test_covariance_is_the_posterior_with_room_for_an_unseen_curve(family):
    fit = model(family, RIGHT, cov_type="model").fit(ROWS)
    _, information, penalty, prior, _ = posterior_parts(fit, family)
    bread = np.linalg.inv(information + np.diag(penalty))
    expected = getattr(fit, "dispersion_", 1) * bread @ (information + np.diag(prior)) @ bread
    scales = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert fit.cov_.to_numpy() / scales == pytest.approx(expected / scales, abs=0.01)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox"])
def test_an_interval_along_a_curve_is_that_of_the_lighter_fit(family):
    fit = model(family, RIGHT, cov_type="model").fit(ROWS)
    score, information, penalty, prior, lighter = posterior_parts(fit, family)
    coef, bread = fit.params_.to_numpy(), np.linalg.inv(information + np.diag(lighter))
    bias = prior * (lighter / penalty.clip(1e-300)) ** 2
    cov = getattr(fit, "dispersion_", 1) * bread @ (information + np.diag(bias)) @ bread
    person, ages = ROWS[:1], [{"age": 60}, {"age": 30}]
    first, second = (design_of(fit, person.assign(**age))[0][0] for age in ages)
    change = first - second
    centre, se = change @ (coef + bread @ (score - lighter * coef)), np.sqrt(change @ cov @ change)
    if family == "cox":
        shift, variance = fit._coefficients.for_intervals(change[None] @ fit._coefficients.to_terms, ["age"])
        found = change @ coef + shift[0], np.sqrt(variance[0, 0])
    else:
        scale = {"gaussian": "difference", "binomial": "odds-ratio", "poisson": "ratio"}[family]
        effect = fit.effect(*ages, scale, person)
        estimate, *ends = (np.asarray if family == "gaussian" else np.log)(effect[["estimate", "lower", "upper"]])
        assert estimate == pytest.approx(change @ coef)
        found = np.mean(ends), effect.se
    assert found == pytest.approx((centre, se), abs=0.01 * se)
    assert abs(centre - change @ coef) > 0.05 * se


def test_borrowing_is_the_posterior_given_the_study_and_the_source():
    rng = np.random.default_rng(0)
    x, y, diagonal = rng.normal(size=(20, 5)), rng.normal(size=20), np.array([0, 0, 3, 40, 1e4])
    reported, external = rng.normal(size=3), np.diag([0.01, 0.002, 0.03])
    refit = np.linalg.pinv(x[:, [0, 2, 3]])
    inverse = np.linalg.inv(x.T @ x + np.diag(diagonal))
    penalty = Penalty(diagonal[:, None], diagonal, inverse, diagonal, *np.ones((3, 1)))
    rows, coef = np.vstack([inverse @ x.T, refit]), inverse @ x.T @ y
    joint = rows @ rows.T + block_diagonal(penalty.bias(inverse), np.zeros((3, 3)))
    none = Unknowns(np.empty((3, 0)), np.empty(0), np.empty(0, bool))
    gap = Gap(np.eye(3), refit @ y, refit @ y - reported, joint[5:, 5:], external, none, joint)
    estimate, cov = combine(coef, unforeseen(gap, coef, penalty, np.eye(5)[:, [0, 2, 3]]).gap)
    seen = (refit @ x).T @ np.linalg.inv(external)
    expected = np.linalg.inv(x.T @ x + np.diag(diagonal) + seen @ refit @ x)
    assert cov == pytest.approx(expected, abs=1e-10)
    assert estimate == pytest.approx(expected @ (x.T @ y + seen @ reported), abs=1e-9)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_a_precise_source_undoes_the_shrinkage(family):
    theirs = source(family, "sex + m0 + m1 + m2", 40_000)
    fit = model(family, "sex + ridge(m0 + m1 + m2)", external=theirs, on_conflict="keep").fit(ROWS)
    table = fit.summary().loc[["m0", "m1", "m2"]]
    assert np.abs(table["internal_estimate"] - theirs.coef[table.index]).max() > 0.05
    assert table["estimate"].to_numpy() == pytest.approx(theirs.coef[table.index].to_numpy(), abs=0.02)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_a_large_sample_reaches_the_same_kind_of_maximum_from_its_pilot(family):
    rows = people(33_000)
    fit = model(family, RIGHT).fit(rows)
    (x, shapes), coef = design_of(fit, rows), fit.params_.to_numpy()
    score = fit._study.fit.gradient if family == "cox" else score_and_information(family, x, coef, rows)[0]
    left = score - shapes @ lambdas_of(score, coef, shapes) * coef
    assert left @ fit.cov_.to_numpy() @ left < 1e-4


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_wide_designs_have_the_same_squares(link):
    rng = np.random.default_rng(0)
    x, coef, (weights, scale, added) = rng.normal(size=(90, 40)), rng.normal(size=40) / 9, rng.random((3, 90))
    rows = glm.Observations(x, 1.0 * (rng.random(90) < 0.5), glm.get_family("binomial", link), None, weights)
    apart, together = (glm.influence_of(rows, coef, glm.Noise(rows.y, added), clustered=c) for c in (True, False))
    assert np.add(*together.squares(scale)) == pytest.approx(np.add(*apart.squares(scale)))
    assert glm.squared_lengths(x, x[:35].T) == pytest.approx(np.square(x @ x[:35].T).sum(axis=1))


def test_leverage_in_a_large_sample_is_exact_where_it_matters():
    rng = np.random.default_rng(0)
    x, diagonal = np.asfortranarray(rng.normal(size=(33_000, 4))), np.array([0, 1.0, 2, 3])
    x[:, 1] += x[:, 0] / 2
    x[:3] *= 40
    inverse = np.linalg.inv(x.T @ x + np.diag(diagonal))
    penalty = Penalty(diagonal[:, None], diagonal, inverse, diagonal, *np.ones((3, 1)))
    found = glm.Residuals.of(glm.Observations(x, x[:, 0], glm.IDENTITY), np.zeros(4), None, penalty).leverage
    exact = np.einsum("ij,jk,ik->i", x, inverse, x)
    assert found[:3] == pytest.approx(exact[:3])
    assert found == pytest.approx(exact, abs=1e-3)
