import importlib
from dataclasses import replace

import numpy as np
import pytest
from reference_cml import PAIRS, jacobian, pseudo_likelihood_rows, simulate_glm
from scipy import special

from borrowfit._models.glm import passes as module
from borrowfit._models.glm.families import get_family
from borrowfit._models.glm.row_sums import Observations, Score, row_sums
from borrowfit._native.machine import cpu_levels
from borrowfit._native.threads import using_threads


@pytest.fixture(params=cpu_levels(), autouse=True)
def _every_build(request, monkeypatch):
    monkeypatch.setattr(module, "_fused", importlib.import_module(f"borrowfit._models.glm.fused_{request.param}"))


def problem(name, link, n, widths=(2, 7)):
    """One constraint of the sample's own family and one logistic."""
    rng, sample = np.random.default_rng(1), simulate_glm(name, link, n)
    level = 2.0 if link == "inverse" else -1.2
    point, constraints = [level, 0.4, -0.2], []
    for width, family in zip(widths, [sample.family, get_family("binomial")], strict=False):
        g = np.c_[np.ones(n), rng.uniform(-1, 1, (n, width - 1))]
        constraints.append(Score(np.asfortranarray(g), family, rng.uniform(-0.1, 0.1, n)))
        point += [*rng.uniform(-0.03, 0.03, width), level, *rng.uniform(-0.1, 0.1, width - 1)]
    return sample, np.array(point), constraints


@pytest.mark.parametrize(("name", "link"), PAIRS)
@pytest.mark.parametrize("reference_rows", [False, True])
def test_agrees_with_the_dense_pseudo_likelihood(name, link, reference_rows):
    sample, point, constraints = problem(name, link, 263)
    if reference_rows:
        sample = replace(sample, y=None)

    def fast(point, curvature="observed"):
        return row_sums(sample, point, constraints, dispersion=1.7, curvature=curvature)

    def dense(point):
        return pseudo_likelihood_rows(sample, point, constraints, 1.7)

    assert fast(point).value - fast(0.9 * point).value == pytest.approx(
        (dense(point) - dense(0.9 * point)).sum(), 1e-10
    )
    scores = jacobian(dense, point)
    np.testing.assert_allclose(fast(point).gradient, scores.sum(axis=0), atol=1e-6)
    np.testing.assert_allclose(fast(point, "outer").hessian, scores.T @ scores, atol=1e-6)
    error = fast(point).hessian - jacobian(lambda point: fast(point).gradient, point)
    if not sample.family.is_canonical:
        # The pass leaves out a term of this block that is second order at a solution.
        assert np.abs(error[5:7, 5:7]).max() < 0.5
        error[5:7, 5:7] = 0
    np.testing.assert_allclose(error, 0, atol=1e-6)


def test_below_its_floor_the_logarithm_continues_smoothly():
    sample, point, constraints = problem("binomial", "logit", 50, widths=[2])
    point[3:5] = [5, -30]
    sums = row_sums(sample, point, constraints)
    np.testing.assert_allclose(sums.gradient, jacobian(lambda p: row_sums(sample, p, constraints).value, point), 1e-5)
    np.testing.assert_allclose(sums.hessian, jacobian(lambda p: row_sums(sample, p, constraints).gradient, point), 1e-5)


@pytest.mark.parametrize(("link", "log_mean"), [("logit", special.log_expit), ("probit", special.log_ndtr)])
def test_the_likelihood_is_right_in_the_tails(link, log_mean):
    sample = Observations(np.ones((1, 1)), np.ones(1), get_family("binomial", link))
    for eta in [-1e4, -50, -8, -1, 0, 0.3, 5, 50, 1e4]:
        assert row_sums(sample, np.array([eta], float)).value == pytest.approx(log_mean(eta), rel=1e-13, abs=1e-14)


def test_threads_and_blocks_change_nothing(monkeypatch):
    sample, point, constraints = problem("binomial", "logit", 30_001)
    one = row_sums(sample, point, constraints)
    with using_threads(2):
        np.testing.assert_array_equal(row_sums(sample, point, constraints).hessian, one.hessian)
    dense = jacobian(lambda p: pseudo_likelihood_rows(sample, np.r_[p, point[1:]], constraints, 1).sum(), point[:1])
    assert one.gradient[0] == pytest.approx(dense[0], rel=1e-6)
    monkeypatch.setattr(module, "_WORK_PER_CALL", 1)
    np.testing.assert_allclose(row_sums(sample, point, constraints).hessian, one.hessian, rtol=1e-12)
