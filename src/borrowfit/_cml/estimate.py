"""The constrained estimate, from the internal fit and the external moments."""

from dataclasses import dataclass

import numpy as np

from .._external import Moments
from .._glm.fit import GLMFit
from .._glm.row_sums import Observations
from .objective import Objective, Population
from .saddle import find_saddle, natural_scaling
from .variance import model_noise, saddle_covariance

# V and the dispersion are held fixed in a search, then re-estimated, until β moves by less than this many internal
# standard errors. Any round's result is a valid estimate, so running out of rounds is no failure.
_SETTLED = 1e-3
_MAX_ROUNDS = 20
# A second round changes V by a part of order 1/√n, which is not worth its passes in a sample this large.
_ONE_ROUND_FROM = 50_000


@dataclass(frozen=True)
class CMLFit(GLMFit):
    """`multipliers` are for the external terms as reported, with the slides' sign."""

    multipliers: np.ndarray


def fit_cml(
    rows: Observations,
    reference: Observations | None,
    internal: GLMFit,
    moments: Moments,
    sandwich: bool,
    n_threads: int,
) -> CMLFit:
    """Solve for (β, θ, λ), starting at the internal fit. `moments` are on the `reference` rows, if there are any."""
    (n, k), family = rows.x.shape, rows.family
    assert rows.y is not None
    moments, bound = moments.independent(rows.y).standardized, reference or rows
    populations = [_population(bound, moments)] + ([] if reference is None else [Population(rows, [], [])])
    beta, dispersion, mean = internal.coef, internal.dispersion, _mean(bound, internal.coef)
    theta = start = moments.solve(mean)
    identity, reported = np.eye(len(start)), moments.reported

    point = np.concatenate([beta, np.zeros(2 * len(start))])
    scaling, cov, n_iter = None, np.empty(0), 0
    for rounds_left in reversed(range(_MAX_ROUNDS if n < _ONE_ROUND_FROM else 1)):
        last, cov = cov, moments.covariance(theta, mean, dispersion * family.variance(mean))
        if not family.has_dispersion and np.array_equal(cov, last):
            break
        axes = identity[:, reported] @ _square_root(cov)
        objective = Objective(populations, start, axes, identity[:, ~reported], dispersion, n_threads)
        here = objective(point)
        scaling = scaling or natural_scaling(here.hessian, objective.n_informed, objective.n_parameters)
        point, n_evaluations = find_saddle(objective, here, scaling)
        moved, n_iter = point[:k] - beta, n_iter + n_evaluations
        beta, theta, multipliers = objective.natural(point)
        if family.has_dispersion:
            dispersion = objective.pearson / (n - k)
        if not rounds_left or np.all(np.abs(moved) <= _SETTLED * np.sqrt(internal.cov.diagonal())):
            break
        mean = _mean(bound, beta)

    assert scaling is not None
    assert moments.to_terms is not None
    point[objective.n_parameters :] = 0
    hessian = objective(point, "observed" if sandwich else "expected").hessian
    noise = objective(point, "outer").hessian if sandwich else model_noise(hessian, objective.n_parameters)
    cov = saddle_covariance(hessian, noise, scaling)[:k, :k]
    return CMLFit(beta, cov, dispersion, n_iter, moments.to_terms @ multipliers)


def _mean(rows: Observations, beta: np.ndarray) -> np.ndarray:
    return rows.family.link.mean(rows.x @ beta if rows.offset is None else rows.x @ beta + rows.offset)


def _population(rows: Observations, moments: Moments) -> Population:
    places = [np.arange(block.columns.start, block.columns.stop) for block in moments.blocks]
    return Population(rows, [block.equations for block in moments.blocks], places)


def _square_root(cov: np.ndarray) -> np.ndarray:
    """Symmetric on the scale of the standard errors, so that it varies smoothly with `cov`, singular or not."""
    se = np.sqrt(cov.diagonal())
    scale = np.where(se > 0, se, 1)
    values, vectors = np.linalg.eigh(cov / scale / scale[:, None])
    return se[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T
