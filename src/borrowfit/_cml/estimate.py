"""The constrained estimate, from the internal fit and the external moments."""

import numpy as np

from borrowfit._borrowing.moments import Moments
from borrowfit._models.glm.row_sums import Curvature

from .objective import Objective
from .problem import Estimate, Problem
from .saddle import find_saddle, natural_scaling
from .variance import model_noise, saddle_inverse

# V and the dispersion are held fixed in a search, then re-estimated, until β moves by less than this many internal
# standard errors. Any round's result is a valid estimate, so running out of rounds is no failure.
_SETTLED = 1e-3
_MAX_ROUNDS = 20
# A second round changes V by a part of order 1/√n, which is not worth its passes in a sample this large.
_ONE_ROUND_FROM = 50_000


def fit_cml(problem: Problem, moments: Moments, plugin: bool) -> Estimate:
    """Solve for (ψ, θ, λ), starting at the internal fit. With `plugin`, the reported values are held fixed."""
    (n, k), family, internal = problem.rows.x.shape, problem.rows.family, problem.internal
    moments = problem.prepared(moments)
    nuisance, dispersion = problem.nuisance(moments), internal.dispersion
    psi = nuisance.psi(internal.coef)

    def state(psi: np.ndarray, dispersion: float) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        mean, weights = problem.population.means(psi)
        return mean, dispersion * family.variance(mean), weights

    if problem.selection is None:
        mean, variance, weights = problem.curves[0], problem.curves[2], None
    else:
        mean, variance, weights = state(psi, dispersion)
    theta = start = moments.solve(mean, weights)

    point = np.concatenate([psi[:k], np.zeros(moments.reported.sum()), nuisance.z])
    point = np.pad(point, (0, len(psi) + 2 * len(start) - len(point)))
    scaling, cov, n_iter = None, np.empty(0), 0
    for rounds_left in reversed(range(_MAX_ROUNDS if n < _ONE_ROUND_FROM else 1)):
        last, cov = cov, moments.covariance(theta, mean, variance, weights)
        if not family.has_dispersion and np.array_equal(cov, last):
            break
        root = _square_root(cov)
        objective = Objective(problem, moments, nuisance, start, root * (not plugin), dispersion)
        here = objective(point)
        if not np.isfinite(here.value):
            # Uncertain values can give these rows a risk above 1, which the model refitted to them does not.
            refitted = moments.solve(mean, weights, free=np.ones_like(moments.reported))
            axes = objective.axes[objective.width : objective.n_parameters]
            point = point + np.linalg.lstsq(axes, refitted - theta, rcond=None)[0]
            here = objective(point)
        scaling = scaling or natural_scaling(here.hessian, objective.n_informed, objective.n_parameters)
        point, n_evaluations = find_saddle(objective, here, scaling)
        moved, n_iter = point[:k] - psi[:k], n_iter + n_evaluations
        psi, theta, multipliers = objective.natural(point)
        if family.has_dispersion:
            dispersion = objective.pearson / (n - k)
        if not rounds_left or np.all(np.abs(moved) <= _SETTLED * np.sqrt(internal.cov.diagonal())):
            break
        mean, variance, weights = state(psi, dispersion)

    assert scaling is not None
    assert moments.to_terms is not None
    point[objective.n_parameters :] = 0
    curvature: Curvature = "observed" if problem.sandwich else "expected"
    hessian = objective(point, curvature).hessian
    noise = objective(point, "outer").hessian if problem.sandwich else model_noise(hessian, objective.n_parameters)
    if plugin:
        # The δ method: an error in the reported values moves the gradient, and nothing takes it up.
        point[objective.delta] = 0
        loose = Objective(problem, moments, nuisance, start, root, objective.dispersion)
        pull = (loose(point, curvature).hessian - hessian)[:, objective.delta]
        noise += pull @ pull.T
    bread = objective.to_psi @ saddle_inverse(hessian, scaling)
    cov = bread @ noise @ bread.T
    psi = objective.psi_origin + objective.to_psi @ point
    return Estimate(psi, cov, dispersion, n_iter, moments.to_terms @ multipliers)


def _square_root(cov: np.ndarray) -> np.ndarray:
    """Symmetric on the scale of the standard errors, so that it varies smoothly with `cov`, singular or not."""
    se = np.sqrt(cov.diagonal())
    scale = np.where(se > 0, se, 1)
    values, vectors = np.linalg.eigh(cov / scale / scale[:, None])
    return se[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T
