"""The estimate that borrows: CML's saddle point, or Chen and Chen's regression on the gap."""

from dataclasses import dataclass

import numpy as np

from borrowfit._borrowing import Evidence, Gap, Shift, combine
from borrowfit._linalg import at_least, block_diagonal, scales_of, square_root
from borrowfit._models.glm import Curvature, GLMFit, Residuals, row_sums

from .objective import Objective, Places
from .problem import Problem
from .saddle import find_saddle, model_noise, natural_scaling, saddle_inverse

# V and the dispersion are held fixed in a search, then re-estimated, until β moves by less than this many internal
# standard errors. Any round's result is a valid estimate, so running out of rounds is no failure.
_SETTLED = 1e-3
_MAX_ROUNDS = 20
# A second round changes V by a part of order 1/√n, which is not worth its passes in a sample this large.
_ONE_ROUND_FROM = 50_000


@dataclass(frozen=True)
class Estimate(GLMFit):
    """For ψ. `multipliers` have the sign of Chen's slides."""

    multipliers: np.ndarray


def fit_by_regression(problem: Problem, evidence: Evidence, gap: Gap, shift: Shift | None) -> Estimate:
    """Correct the study's own fit by the gap, less the part of it that is a real difference."""
    internal, nuisance, k = problem.internal, problem.nuisance(evidence), len(problem.internal.coef)
    combined, cov = combine(internal.coef, gap, shift)
    to_psi = block_diagonal(np.eye(k), nuisance.axes)
    psi = np.concatenate([np.zeros(k), nuisance.centre]) + to_psi @ combined
    return Estimate(psi, to_psi @ cov @ to_psi.T, internal.dispersion, internal.n_iter, np.empty(0))


def fit_cml(problem: Problem, evidence: Evidence, plugin: bool, allowance: np.ndarray | float = 0.0) -> Estimate:
    """Solve for (ψ, θ, λ), starting at the internal fit. With `plugin`, the reported values are held fixed.

    `allowance` is added to V.
    """
    (n, k), family, internal = problem.rows.x.shape, problem.rows.family, problem.internal
    evidence = problem.independent(evidence)
    nuisance, dispersion = problem.nuisance(evidence), internal.dispersion
    psi = nuisance.psi(internal.coef)
    mean, variance, weights = problem.at_start(psi)
    theta = start = evidence.completed(mean, weights)

    at = Places.of(k, evidence.reported, nuisance)
    point, scaling, cov, n_iter = at.point(internal.coef, nuisance), None, np.empty(0), 0
    for rounds_left in reversed(range(_MAX_ROUNDS if n < _ONE_ROUND_FROM else 1)):
        last, cov = cov, evidence.covariance(theta, mean, variance, weights) + allowance
        if not family.has_dispersion and np.array_equal(cov, last):
            break
        root = _root(cov)
        objective = Objective(problem, evidence, nuisance, start, root * (not plugin), dispersion)
        here = objective(point)
        if not np.isfinite(here.value):
            # Uncertain values can give these rows a risk above 1, which the model refitted to them does not.
            point = point + np.linalg.lstsq(objective.theta.axes, evidence.refitted(mean, weights) - theta)[0]
            here = objective(point)
        scaling = scaling or natural_scaling(here.hessian, at.free.start, at.multipliers.start)
        point, n_evaluations = find_saddle(objective, here, scaling)
        moved, n_iter = point[at.beta] - psi[:k], n_iter + n_evaluations
        psi, theta = objective.psi(point), objective.theta(point)
        if family.has_dispersion:
            dispersion = row_sums(problem.rows, point[at.beta]).pearson / (n - k)
        if not rounds_left or np.all(np.abs(moved) <= _SETTLED * np.sqrt(internal.cov.diagonal())):
            break
        mean, variance, weights = problem.state(psi, dispersion)

    assert scaling is not None
    multipliers, point[at.multipliers] = evidence.to_terms @ point[at.multipliers], 0
    curvature: Curvature = "expected" if problem.cov_type == "model" else "observed"
    hessian = objective(point, curvature).hessian
    if problem.cov_type == "model":
        noise = model_noise(hessian, at.multipliers.start)
    else:
        noise = objective(point, "outer").hessian
    if problem.cov_type == "auto":
        noise[at.beta, at.beta] += _small_sample_noise(problem, point[at.beta]) / objective.dispersion**2
    if plugin:
        # The δ method: an error in the reported values moves the gradient, and nothing takes it up.
        point[at.delta] = 0
        loose = Objective(problem, evidence, nuisance, start, root, objective.dispersion)
        pull = (loose(point, curvature).hessian - hessian)[:, at.delta]
        noise += pull @ pull.T
    bread = objective.estimate.axes @ saddle_inverse(hessian, scaling)
    return Estimate(objective.estimate(point), bread @ noise @ bread.T, dispersion, n_iter, multipliers)


def _small_sample_noise(problem: Problem, beta: np.ndarray) -> np.ndarray:
    """What `cov_type="auto"` adds to the outer products of the likelihood's scores, at unit dispersion."""
    sums, plain = Residuals.of(problem.rows, beta).sums(), row_sums(problem.rows, beta, curvature="outer").hessian
    scales = np.outer(*[scales_of(sums.outer + sums.noise)] * 2)
    return at_least(plain / scales, (sums.outer + sums.noise) / scales) * scales - plain


def _root(cov: np.ndarray) -> np.ndarray:
    """Symmetric on the scale of the standard errors, so that it varies smoothly with `cov`, singular or not."""
    scales = scales_of(cov)
    return np.sqrt(cov.diagonal())[:, None] * square_root(cov / np.outer(scales, scales))
