import math

import numpy as np
import pytest
from in_terms import refitted, reported_covariance
from scipy.special import expit

from borrowfit import External
from borrowfit._borrowing.binding import bind
from borrowfit._borrowing.constraint import constrain
from borrowfit._data import as_table, parse_formula, read_sample
from borrowfit.datasets import load_nhanes

STUDY, SURVEY = load_nhanes()[:400], load_nhanes()[400:]
Y = STUDY.sbp.to_numpy()
G = np.column_stack([np.ones(400), STUDY.age])
LINE = {"Intercept": 100.0, "age": 0.5}


def bound(sources, response="sbp", data=STUDY, overlap=None):
    return bind(sources, read_sample(parse_formula(f"{response} ~ age"), as_table(data)), overlap)


def constrained(binding, y=Y):
    return constrain(binding.evidence, y)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "log"])
def test_derivatives_agree_with_differences(link):
    source = External("y ~ I(age / 80)", {"Intercept": -2, "I(age / 80)": 1}, family="binomial", link=link, n=9)
    binding, rng = bound(source, "diabetes"), np.random.default_rng(0)
    moments, (equations,), theta = binding.moments, binding.moments.blocks, binding.coef
    (mu, weights), lam = rng.random((2, 400)), rng.random(2)

    def difference(f):
        return np.stack([(f(theta + step) - f(theta - step)) / 2e-4 for step in 1e-4 * np.eye(2)], axis=-1)

    jacobian = difference(lambda t: moments.total(t, mu, weights))
    np.testing.assert_allclose(moments.jacobian(theta, mu, weights), jacobian, rtol=1e-6)
    hessian = difference(lambda t: lam @ moments.jacobian(t, mu, weights))
    np.testing.assert_allclose(equations.hessian(theta, lam, mu, weights), hessian, rtol=1e-5)
    gradients = difference(lambda t: np.array(moments.parts(t)) @ lam)
    np.testing.assert_allclose(equations.gradients(theta, lam), gradients, atol=1e-6)


def test_covariance_from_each_form_of_uncertainty():
    bread = np.linalg.inv(G.T @ G)
    unit = 400 * bread @ (G.T * (Y - G @ [100, 0.5]) ** 2) @ G @ bread
    se, scale = np.array([2.0, 0.1]), np.sqrt(unit.diagonal())
    for options, expected in [
        ({"n": 1000}, unit / 1000),
        ({"n": math.inf}, 0 * unit),
        ({"cov": unit, "n": 5}, unit),
        ({"se": {"age": 0.1, "_cons": 2.0}}, unit * np.outer(se / scale, se / scale)),
        ({"n": math.inf, "decimals": 1, "heterogeneity": {"age": 0.02}}, np.diag([0.01 / 12, 4e-4 + 0.01 / 12])),
    ]:
        binding = bound(External("y ~ age", LINE, **options))
        np.testing.assert_allclose(reported_covariance(binding.evidence, Y), expected, rtol=1e-9, atol=1e-13)
        released = binding.release([("external", "age")]).evidence
        found = reported_covariance(released, Y, released.coef)
        np.testing.assert_allclose(found, expected[:1, :1], rtol=1e-9, atol=1e-13)
    pair = [External("y ~ age", LINE, n=1000, name="a"), External("y ~ age", LINE, n=500, cov=unit / 125, name="b")]
    expected = np.kron([[1 / 1000, 2 * 200 / 500_000], [2 * 200 / 500_000, 1 / 125]], unit)
    np.testing.assert_allclose(
        reported_covariance(bound(pair, overlap={("a", "b"): 200}).evidence, Y), expected, rtol=1e-9
    )


def test_taking_out_shared_rows_recovers_the_rest_of_the_cohort():
    binding = bound(External("y ~ 1", {"Intercept": load_nhanes().sbp.mean()}, n=4328, shared="all"))
    rest = binding.evidence.independent(Y)
    alone = bound(External("y ~ 1", {"Intercept": SURVEY.sbp.mean()}, n=3928)).evidence
    np.testing.assert_allclose(rest.coef, alone.coef)
    np.testing.assert_allclose(reported_covariance(rest, Y), reported_covariance(alone, Y))
    np.testing.assert_allclose(binding.uncertainty.shared(100), 100 / 4328)
    constraint = constrained(binding)
    np.testing.assert_allclose(constraint.exposed_basis, constraint.basis * (1 - 400 / 4328))
    np.testing.assert_allclose(constraint.gap_covariance, Y.var() * (1 - 400 / 4328), rtol=1e-3)


@pytest.mark.parametrize("shift", [0, 3.5e6])
def test_projection_is_equation_2_6(shift):
    source = External("y ~ age", {"Intercept": 100 - 0.5 * shift, "age": 0.5}, n=1000)
    constraint = constrained(bound(source, data=STUDY.assign(age=STUDY.age + shift)))
    means = np.column_stack([Y, Y[::-1]])
    expected = means + G @ np.linalg.solve(G.T @ G, G.T @ ((G @ [100, 0.5])[:, None] - means))
    np.testing.assert_allclose(constraint.project(means), expected, rtol=1e-9)
    plain = constrained(bound(External("y ~ age", LINE, n=1000)))
    np.testing.assert_allclose(np.trace(constraint.covariance), np.trace(plain.covariance), rtol=1e-7)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_projection_meets_a_glm_with_an_unreported_intercept(link):
    y = STUDY.diabetes.to_numpy(float)
    binding = bound(External("y ~ age", {"age": 0.03}, family="binomial", link=link, n=1000), "diabetes")
    projected = constrained(binding, y).project(expit(-4 + 0.02 * STUDY.waist.to_numpy()))
    assert refitted(binding.evidence, projected)[1] == pytest.approx(0.03, abs=1e-10)


def test_repeated_constraints_are_pooled_by_inverse_variance():
    sources = [External("y ~ age", {"age": slope}, se={"age": se}) for slope, se in [(0.4, 0.01), (0.7, 0.02)]]
    constraint = constrained(bound(sources))
    assert constraint.basis.shape == (400, 1)
    assert np.polyfit(STUDY.age, constraint.project(Y), 1)[0] == pytest.approx(0.46)


def test_componentwise_constraints_share_one_intercept():
    constraint = constrained(bound([External.from_data(f"sbp ~ {x}", SURVEY) for x in ("age", "bmi")]))
    np.testing.assert_allclose(constraint.basis.T @ constraint.basis, np.eye(3), atol=1e-12)
    assert constraint.project(Y).mean() == pytest.approx(SURVEY.sbp.mean(), abs=1)


def test_a_fold_may_lack_a_level_and_every_term_may_be_released():
    binding, rows = bound(External.from_data("sbp ~ age + race", SURVEY)), np.flatnonzero(STUDY.race != "other")
    fold = constrained(binding).subset(rows)
    assert fold.basis.shape == (len(rows), 5)
    np.testing.assert_allclose(binding.moments.subset(rows).total(binding.coef, fold.project(Y[rows])), 0, atol=1e-6)
    np.testing.assert_array_equal(constrained(binding.release(list(binding.labels))).project(Y), Y)
