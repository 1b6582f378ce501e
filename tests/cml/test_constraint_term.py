from dataclasses import replace

import numpy as np
import pytest
from reference_cml import PAIRS, jacobian, simulate_glm
from scipy.special import expit

from borrowfit._borrowing.moments import Block, Moments
from borrowfit._cml.constraint_term import RowFunction, constraint_term
from borrowfit._cml.population import Population
from borrowfit._data import as_table, parse_formula
from borrowfit._models.glm.families import get_family
from borrowfit._models.glm.row_sums import Score, row_sums
from borrowfit._sources.kinds.case_control import CaseControlKind
from borrowfit._sources.kinds.equations import ScoreEquations


@pytest.mark.parametrize(("name", "link"), PAIRS)
@pytest.mark.parametrize("curvature", ["observed", "expected", "outer"])
@pytest.mark.parametrize(("pull", "reference"), [(0.05, False), (0.05, True), (9.0, False)])
def test_agrees_with_the_fused_pass(name, link, curvature, pull, reference):
    """The stronger pull puts rows on the pseudo-logarithm's parabola."""
    sample = replace(simulate_glm(name, link, 200), weights=None)
    sample = replace(sample, y=None) if reference else sample
    constraints = [
        Score(sample.x[:, :2], get_family("binomial"), sample.offset),
        Score(sample.x[:, 2:], get_family("gaussian")),
    ]
    blocks = [ScoreEquations(c.g, c.family, np.eye(c.g.shape[1]), c.offset) for c in constraints]
    point = np.array([2.0 if link == "inverse" else -1.2, 0.5, -0.3, pull, -pull, -1.0, 0.4, pull, 0.2])
    moments = Moments(tuple(Block(equations, None, None, None, 0) for equations in blocks), *[None] * 5)
    general = Population(sample).general_sums(point, moments, 1.7, curvature)
    fused = row_sums(sample, point, constraints, dispersion=1.7, curvature=curvature)
    for field in ("value", "pearson", "gradient", "hessian"):
        np.testing.assert_allclose(getattr(general, field), getattr(fused, field), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_derivatives_with_weights_that_depend_on_the_parameters(link):
    """A case-control sample, u = eʳp (a − c) − (1 − p) c, against a case-control source, in rotated axes."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 1))
    kind = CaseControlKind(parse_formula("y ~ x0", external=True), ("x0",), get_family("binomial", link), 1, 3)
    equations = kind.bind(as_table(x)).equations.rebased(np.eye(3) + 0.1 * rng.normal(size=(3, 3)))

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
        return constraint_term([equations], z, row_function(cases, z[:2]), weight)

    point = np.array([0.6, -1.0, 0.1, -0.05, 0.2, -0.8, 0.5, -1.1])
    (a, c), (value, gradient, hessian) = equations.parts(point[5:]), term(point)
    u = cases(point)[:, None] * (a - c) - controls(point)[:, None] * c
    assert value == pytest.approx(-np.log(1 - u @ point[2:5]).sum())
    np.testing.assert_allclose(gradient, jacobian(lambda z: term(z)[0], point), atol=1e-6)
    np.testing.assert_allclose(hessian, jacobian(lambda z: term(z)[1], point, 1e-4), atol=1e-5)
