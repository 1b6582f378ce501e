from dataclasses import replace

import numpy as np
import pytest
from reference_cml import PAIRS, jacobian, simulate_glm
from scipy.special import expit

import borrowfit as bf
from borrowfit._borrowing.binding import bind
from borrowfit._borrowing.moments import Moments
from borrowfit._cml.constraint_term import RowFunction, constraint_term
from borrowfit._cml.population import Population
from borrowfit._data import as_table, parse_formula, read_sample
from borrowfit._models.glm.families import get_family
from borrowfit._models.glm.sums import Score, row_sums
from borrowfit._sources.scores import ScoreEquations


def both_passes(sample, source_link, curvature, pull):
    scores = [
        Score(sample.x[:, :2], get_family("binomial", source_link), sample.offset),
        Score(sample.x[:, 2:], get_family("gaussian")),
    ]
    moments = Moments(tuple(ScoreEquations(s.g, s.family, np.eye(s.g.shape[1]), s.offset) for s in scores))
    level = 2.0 if sample.family.link.name == "inverse" else -1.2
    point = np.array([level, 0.5, -0.3, pull, -pull, -1.0, 0.4, pull, 0.2])
    general = Population(sample).general_sums(point, moments, 1.7, curvature)
    return general, row_sums(sample, point, scores, dispersion=1.7, curvature=curvature), point


@pytest.mark.parametrize(("name", "link"), PAIRS)
@pytest.mark.parametrize("curvature", ["observed", "expected", "outer"])
@pytest.mark.parametrize(("pull", "without"), [(0.05, "weights"), (0.05, "y"), (9.0, "weights"), (0.05, "offset")])
def test_agrees_with_the_fused_pass(name, link, curvature, pull, without):
    """The stronger pull puts rows on the pseudo-logarithm's parabola."""
    general, fused, _ = both_passes(replace(simulate_glm(name, link, 200), **{without: None}), "logit", curvature, pull)
    for field in ("value", "pearson", "gradient", "hessian"):
        np.testing.assert_allclose(getattr(general, field), getattr(fused, field), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("source_link", ["probit", "cloglog"])
def test_under_another_link_the_fused_pass_leaves_out_just_the_bend_of_the_score_weight(source_link):
    sample = simulate_glm("binomial", "logit", 200)
    general, fused, point = both_passes(sample, source_link, "observed", 0.05)
    family, g, z = get_family("binomial", source_link), sample.x[:, :2], sample.x[:, 2]
    mean, eta = expit(sample.x @ point[:3] + sample.offset), g @ point[5:7] + sample.offset
    pulled = (g @ point[3:5]) * (mean - family.link.mean(eta))
    room = 1 - pulled * family.score_weight(eta) - z * point[7] * (mean - z * point[8])
    bend = (family.score_weight(eta + 1e-3) - 2 * family.score_weight(eta) + family.score_weight(eta - 1e-3)) / 1e-6
    expected = fused.hessian.copy()
    expected[5:7, 5:7] += (g.T * sample.weights * pulled * bend / room) @ g
    np.testing.assert_allclose(general.gradient, fused.gradient, rtol=1e-7)
    np.testing.assert_allclose(general.hessian, expected, rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_derivatives_with_weights_that_depend_on_the_parameters(link):
    """A case-control sample, u = eʳp (a − c) − (1 − p) c, against a case-control source, in rotated axes."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 1))
    source = bf.External("y ~ x0", {"x0": 0}, family="binomial", link=link, design="case-control", cases=1, controls=3)
    (equations,) = bind(source, read_sample(parse_formula("y ~ x0"), as_table(x), x[:, 0] > 0)).moments.blocks
    equations = equations.rebased(np.eye(3) + 0.1 * rng.normal(size=(3, 3)))

    def row_function(f, beta):
        def gradient(b):
            return jacobian(f, b, 1e-4)

        return RowFunction(f(beta), gradient(beta), lambda v: jacobian(lambda b: v @ gradient(b), beta, 1e-4))

    def cases(beta):
        return np.exp(beta[1]) * expit(beta[0] * x[:, 0])

    def controls(beta):
        return expit(-beta[0] * x[:, 0])

    def term(z):
        weight = row_function(lambda beta: cases(beta) + controls(beta), z[:2])
        return constraint_term(Moments((equations,)), z, row_function(cases, z[:2]), weight)

    point = np.array([0.6, -1.0, 0.1, -0.05, 0.2, -0.8, 0.5, -1.1])
    (a, c), (value, gradient, hessian) = equations.parts(point[5:]), term(point)
    u = cases(point)[:, None] * (a - c) - controls(point)[:, None] * c
    assert value == pytest.approx(-np.log(1 - u @ point[2:5]).sum())
    np.testing.assert_allclose(gradient, jacobian(lambda z: term(z)[0], point), atol=1e-6)
    np.testing.assert_allclose(hessian, jacobian(lambda z: term(z)[1], point, 1e-4), atol=1e-5)
