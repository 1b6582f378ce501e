"""The constrained estimate, from the internal fit and the external moments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._glm.basis import stable_basis
from .._glm.fit import GLMFit, fit_glm
from .._glm.row_sums import Constraint, Observations
from .objective import Objective, Population
from .saddle import find_saddle, natural_scaling
from .variance import model_noise, saddle_covariance

# V and the dispersion are held fixed in a search, then re-estimated, until β moves by less than this many internal
# standard errors. Any round's result is a valid estimate, so running out of rounds is no failure.
_SETTLED = 1e-3
_MAX_ROUNDS = 20


@dataclass(frozen=True)
class CMLFit(GLMFit):
    """`multipliers` are for the external terms as reported, with the slides' sign."""

    multipliers: np.ndarray


@dataclass(frozen=True)
class Source:
    """One external model on the internal rows, or on `reference` rows. `values` is NaN where a term is unreported."""

    constraint: Constraint
    terms: Sequence[str]
    values: np.ndarray
    reference: Observations | None = None


def fit_cml(
    rows: Observations,
    internal: GLMFit,
    sources: Sequence[Source],
    uncertainty: Callable[[np.ndarray, np.ndarray, float], np.ndarray],
    sandwich: bool,
    n_threads: int,
) -> CMLFit:
    """Solve for (β, θ, λ), starting at the internal fit. `uncertainty(β, θ, dispersion)` is V, over reported terms."""
    n, k = rows.x.shape
    if internal.dispersion <= 0:
        raise ValueError("The model fits the response exactly, so there is nothing to borrow. Pass external=None.")
    reported = ~np.isnan(np.concatenate([source.values for source in sources]))
    start = np.concatenate([_completed(source, rows, internal.coef, n_threads) for source in sources])
    populations, to_terms = _populations(rows, sources)
    from_terms = np.linalg.inv(to_terms)
    free_axes = from_terms[:, ~reported] if reported.all() else np.linalg.qr(from_terms[:, ~reported])[0]

    beta, theta, dispersion, n_iter = internal.coef, start, internal.dispersion, 0
    point = np.concatenate([beta, np.zeros(2 * len(start))])
    scaling, cov = None, np.empty(0)
    for _ in range(_MAX_ROUNDS):
        last, cov = cov, uncertainty(beta, theta, dispersion)
        if not rows.family.has_dispersion and np.array_equal(cov, last):
            break
        axes = from_terms[:, reported] @ _square_root(cov)
        objective = Objective(populations, from_terms @ start, axes, free_axes, dispersion, n_threads)
        here = objective(point)
        scaling = scaling or natural_scaling(here.hessian, objective.n_informed, objective.n_parameters)
        point, n_evaluations = find_saddle(objective, here, scaling)
        moved, n_iter = point[:k] - beta, n_iter + n_evaluations
        beta, theta, multipliers = objective.natural(point)
        theta = to_terms @ theta
        if rows.family.has_dispersion:
            dispersion = objective.pearson / (n - k)
        if np.all(np.abs(moved) <= _SETTLED * np.sqrt(internal.cov.diagonal())):
            break

    assert scaling is not None
    point[objective.n_parameters :] = 0
    hessian = objective(point, "observed" if sandwich else "expected").hessian
    noise = objective(point, "outer").hessian if sandwich else model_noise(hessian, objective.n_parameters)
    return CMLFit(beta, saddle_covariance(hessian, noise, scaling)[:k, :k], dispersion, n_iter, to_terms @ multipliers)


def _completed(source: Source, rows: Observations, beta: np.ndarray, n_threads: int) -> np.ndarray:
    """The source's θ, with unreported terms fitted to the internal model's means."""
    theta, free = np.nan_to_num(source.values), np.isnan(source.values)
    if free.any():
        rows, model = source.reference or rows, source.constraint
        mean = rows.family.link.mean(rows.x @ beta + (0 if rows.offset is None else rows.offset))
        known = model.g @ theta + (0 if model.offset is None else model.offset)
        terms = [source.terms[j] for j in np.flatnonzero(free)]
        theta[free] = fit_glm(model.g[:, free], mean, model.family, terms, offset=known, n_threads=n_threads).coef
    return theta


def _populations(rows: Observations, sources: Sequence[Source]) -> tuple[list[Population], np.ndarray]:
    """Group the constraints by their rows, each on a stable basis, and give the map from those bases to the terms."""
    size, first = sum(len(source.values) for source in sources), 0
    to_terms, populations = np.zeros((size, size)), {id(rows): Population(rows, [], [])}
    for source in sources:
        basis, own_rows = stable_basis(source.constraint.g, source.terms), source.reference or rows
        place = np.arange(first, first := first + len(source.values))
        to_terms[np.ix_(place, place)] = basis.to_terms
        population = populations.setdefault(id(own_rows), Population(own_rows, [], []))
        population.constraints.append(replace(source.constraint, g=basis.columns))
        population.places.append(place)
    return list(populations.values()), to_terms


def _square_root(cov: np.ndarray) -> np.ndarray:
    """Symmetric on the scale of the standard errors, so that it varies smoothly with `cov`, singular or not."""
    se = np.sqrt(cov.diagonal())
    scale = np.where(se > 0, se, 1)
    values, vectors = np.linalg.eigh(cov / scale / scale[:, None])
    return se[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T
