import importlib
from dataclasses import astuple, replace

import numpy as np
import pytest
from reference_cml import PAIRS, jacobian, pseudo_likelihood_rows, score_weight_derivatives, simulate_glm, tilt_rows
from scipy import special

from borrowfit._models.glm import passes as module
from borrowfit._models.glm.families import get_family
from borrowfit._models.glm.sums import Observations, Score, moment_sums, row_sums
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


def with_strata(sample, point, constraints):
    """Two strata, and a second constraint that the selection does not weight."""
    strata = np.eye(2)[np.arange(len(sample.x)) % 2]
    constraints = [replace(c, weighted=j == 0) for j, c in enumerate(constraints)]
    return np.r_[point[:3], -0.5, -0.2, 0.1, 0.3, point[3:]], constraints, strata


def constraint_columns(point, constraints):
    """Where each constraint's λ and θ lie."""
    start = len(point) - 2 * sum(c.g.shape[1] for c in constraints)
    for c in constraints:
        width = c.g.shape[1]
        yield slice(start, start + width), slice(start + width, start + 2 * width)
        start += 2 * width


def left_out_of_observed(sample, point, constraints, strata):
    """Σ w λᵀg × gap × (π′/V(π))″ g gᵀ / (1 − λᵀu) in each θ's own block, which is second order at a solution."""
    _, tilt, parts = tilt_rows(sample, point, constraints, strata)
    term = np.zeros((len(point), len(point)))
    for c, (t, eta, gap), (_, theta) in zip(constraints, parts, constraint_columns(point, constraints), strict=True):
        bend = score_weight_derivatives(c.family, eta)[1]
        term[theta, theta] = (c.g.T * sample.weights * t * gap * bend / (1 - tilt)) @ c.g
    return term


def left_out_of_expected(sample, point, constraints, strata, dispersion):
    """The observed curvature's terms in the model's residual and, without strata, in the constraints' gaps."""
    mean, tilt, parts = tilt_rows(sample, point, constraints, strata)
    x, weights, term = sample.x, sample.weights, np.zeros((len(point), len(point)))
    if sample.y is not None:
        slope = score_weight_derivatives(sample.family, x @ point[:3] + sample.offset)[0]
        term[:3, :3] = (x.T * weights * slope * (sample.y - mean)) @ x / dispersion
    if strata is not None:
        return term
    whole = jacobian(lambda point: tilt_rows(sample, point, constraints)[1], point)
    kept = whole.copy()
    for c, (t, eta, gap), (dual, theta) in zip(constraints, parts, constraint_columns(point, constraints), strict=True):
        dropped = c.g * (score_weight_derivatives(c.family, eta)[0] * gap)[:, None]
        kept[:, theta] -= t[:, None] * dropped
        term[dual, theta] = term[theta, dual] = (c.g.T * weights / (1 - tilt)) @ dropped
    masses = weights / (1 - tilt) ** 2
    return term + (whole.T * masses) @ whole - (kept.T * masses) @ kept


# The pass has its own loops for no constraint and for one.
WIDTHS = [(), (2,), (2, 7)]


@pytest.mark.parametrize(("name", "link"), PAIRS)
@pytest.mark.parametrize("widths", WIDTHS)
@pytest.mark.parametrize("reference_rows", [False, True])
@pytest.mark.parametrize("selected", [False, True])
def test_agrees_with_the_dense_pseudo_likelihood(name, link, widths, reference_rows, selected):
    (sample, point, constraints), strata = problem(name, link, 263, widths), None
    if reference_rows:
        sample = replace(sample, y=None)
    if selected:
        point, constraints, strata = with_strata(sample, point, constraints)

    def fast(point, curvature="observed"):
        return row_sums(sample, point, constraints, dispersion=1.7, curvature=curvature, strata=strata)

    def dense(point):
        return pseudo_likelihood_rows(sample, point, constraints, 1.7, strata)

    assert fast(point).value - fast(0.9 * point).value == pytest.approx(
        (dense(point) - dense(0.9 * point)).sum(), 1e-10
    )
    scores = jacobian(dense, point)
    np.testing.assert_allclose(fast(point).gradient, scores.sum(axis=0), atol=1e-6)
    np.testing.assert_allclose(fast(point, "outer").hessian, (scores.T / sample.weights) @ scores, atol=1e-6)
    observed = jacobian(lambda point: fast(point).gradient, point)
    observed -= left_out_of_observed(sample, point, constraints, strata)
    np.testing.assert_allclose(fast(point).hessian, observed, rtol=0, atol=1e-6)
    expected = observed - left_out_of_expected(sample, point, constraints, strata, 1.7)
    np.testing.assert_allclose(fast(point, "expected").hessian, expected, rtol=0, atol=1e-6)


def counted(n):
    """Whole weights, of which some are 0, and the rows repeated that often."""
    counts = np.random.default_rng(2).integers(4, size=n)
    return counts.astype(float), np.repeat(np.arange(n), counts)


def at_rows(constraints, rows):
    return [replace(c, g=c.g[rows], offset=c.offset[rows]) for c in constraints]


def send_outside(offset, weights, link):
    """Move the rows of weight 0 to where the link, if it has a limit, gives no finite likelihood."""
    offset[weights == 0] = -5 if link == "inverse" else 5


@pytest.mark.parametrize(("name", "link"), PAIRS)
@pytest.mark.parametrize("curvature", ["observed", "expected", "outer"])
@pytest.mark.parametrize(("widths", "pull"), [*((widths, 1) for widths in WIDTHS), ((2, 7), 300)])
@pytest.mark.parametrize("selected", [False, True])
def test_whole_weights_are_repeated_rows(name, link, curvature, widths, pull, selected):
    """The strong pull puts rows below the logarithm's floor, which depends on the number of people."""
    (sample, point, constraints), strata = problem(name, link, 263, widths), None
    if selected:
        point, constraints, strata = with_strata(sample, point, constraints)
    for dual, _ in constraint_columns(point, constraints):
        point[dual] *= pull
    weights, rows = counted(263)
    for model in (sample, *constraints):
        send_outside(model.offset, weights, link)
    options = {"dispersion": 1.7, "curvature": curvature}
    weighted = row_sums(replace(sample, weights=weights), point, constraints, strata=strata, **options)
    copies = Observations(sample.x[rows], sample.y[rows], sample.family, sample.offset[rows])
    repeated = row_sums(copies, point, at_rows(constraints, rows), strata=strata[rows] if selected else None, **options)
    for ours, theirs in zip(astuple(weighted), astuple(repeated), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12 * np.abs(theirs).max(), rtol=0, equal_nan=False)


@pytest.mark.parametrize(("name", "link"), PAIRS)
@pytest.mark.parametrize("widths", WIDTHS[1:])
def test_whole_weights_are_repeated_rows_in_the_moments(name, link, widths):
    sample, point, constraints = problem(name, link, 263, widths)
    theta = np.concatenate([point[columns] for _, columns in constraint_columns(point, constraints)])
    (weights, rows), (mu, variance, slope) = counted(263), np.random.default_rng(3).uniform(0.1, 0.9, (3, 263))
    send_outside(constraints[0].offset, weights, link)
    weighted = moment_sums(constraints, theta, mu, weights, variance, sample.x, slope)
    repeated = moment_sums(
        at_rows(constraints, rows), theta, mu[rows], None, variance[rows], sample.x[rows], slope[rows]
    )
    for ours, theirs in zip(weighted, repeated, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10, rtol=0, equal_nan=False)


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
