"""What follows from a local fit's weights ℓ on the rows: its slope, and its variance.

ℓ_j = K_j φ_jᵀ d / Σ K, where d blends the polynomial's dual vector with that of degree 0. Each quantity takes one more
pass, with the derivative or the square of K in place of K.
"""

from typing import NamedTuple

import numpy as np

from borrowfit._native import load, threads_for
from borrowfit._sums.cloud import Cloud
from borrowfit._sums.plan import SumPlan
from borrowfit._sums.request import Request, Sums, terms_up_to

from .local_fit import MAX_INFLATION, Details, LocalFit, error_roots, products
from .space import Smoother, Space

_forms = load("_kernel.smoothers.forms")

_WIDEST_VECTOR = 8
# Below this log scale both passes are relative to the same nearest row, and the scales differ by rounding alone.
_FAR = -1e6


class Squares(NamedTuple):
    weights: np.ndarray  # Σ ℓ², the variance of the fit under noise of variance 1
    mass: np.ndarray  # Σ K²
    mean: np.ndarray  # of the response, weighted by K²


def gradient(fit: LocalFit, smoother: Smoother, targets: Cloud, tol: float) -> np.ndarray:
    """The derivative of the fit of one response, shape (targets, continuous columns)."""
    details = fit.details(smoother, targets, tol / 10, coefficients=True)
    return np.column_stack([_slope(fit, smoother, targets, tol, details, axis) for axis in range(fit.space.p)])


def _slope(fit: LocalFit, smoother: Smoother, targets: Cloud, tol: float, details: Details, axis: int) -> np.ndarray:
    p, degree = fit.space.p, smoother.degree
    window, pairs = fit.space.window(smoother.bandwidths), products(p, degree)

    def finish(sums: Sums, results: np.ndarray, kept: np.ndarray) -> None:
        blend, mean = details.blend[sums.rows], details.mean[sums.rows]
        dual, beta = details.dual[sums.rows].T.copy(), details.coefficients[sums.rows].T.copy()
        # The blend falls as the inverse square of dual[0], which moves with the target too.
        fading = np.where(dual[0] > MAX_INFLATION, 2 * blend * (mean - beta[0]) / dual[0], 0)
        moments, responses = sums.values[0], sums.values[-len(pairs) :]
        form, size = _bilinear(sums, pairs, dual, blend * beta + fading * dual, targets.threads)
        reweighted = (1 - blend) * (responses[0] - moments * mean) - form
        reweighted += fading * details.dual_size[sums.rows] * moments
        reweighted += blend * np.where(dual != 0, dual * responses, 0).sum(axis=0)
        per_total = _rescaling(sums, details, 1)
        recentred = blend * beta[1 + axis] + 2 * fading * dual[1 + axis] if degree else 0
        results[:, 0] = (recentred - reweighted * per_total) * (window.scales[axis] * fit.spans[0])
        size += sums.output_error[: len(pairs)] @ np.abs(dual) * blend + (1 - blend) * sums.output_error[0]
        kept[:] = sums.error * size * np.abs(per_total) <= 10 * tol

    request = Request(window.differentiated(axis), terms_up_to(p, (2 * degree, degree)), tol * fit.lightness, finish, 1)
    with np.errstate(all="ignore"):
        return np.where(np.isnan(details.fits[:, 0]), np.nan, fit.plan.run(request, targets)[:, 0])


def squares(fit: LocalFit, smoother: Smoother, targets: Cloud, tol: float, details: Details) -> Squares:
    """For the weights that `details` describe, and `fit`'s one response. Σ ℓ² has a relative error of at most `tol`.

    `fit` must have the squares of any sampling weights.
    """
    p, degree = fit.space.p, smoother.degree
    window, pairs, terms = fit.space.window(smoother.bandwidths), products(p, degree), terms_up_to(p, (2 * degree, 0))
    squared = window.squared()
    shrink = (window.scales[0] / squared.scales[0]) ** terms.powers[: len(pairs)].sum(axis=1)

    def finish(sums: Sums, results: np.ndarray, kept: np.ndarray) -> None:
        dual = _blended_dual(details, sums.rows)
        dual *= shrink[:, None]
        form, size = _bilinear(sums, pairs, dual, dual, targets.threads)
        results[:, 0] = form * _rescaling(sums, details, 2)
        results[:, 1] = sums.values[0] if sums.log_scale is None else sums.values[0] * np.exp(sums.log_scale)
        results[:, 2] = sums.values[-1] / sums.values[0] * fit.spans[0] + fit.middles[0]
        kept[:] = (sums.error * size <= tol * form) & (sums.error * sums.output_error[0] <= tol * sums.values[0])

    with np.errstate(all="ignore"):
        return Squares(*fit.plan.run(Request(squared, terms, tol * fit.lightness / 30**degree, finish, 3), targets).T)


def part_totals(
    space: Space, part: SumPlan, smoother: Smoother, targets: Cloud, tol: float, details: Details
) -> np.ndarray:
    """Σ ℓ v over some of the rows, to within `tol`, shape (columns, targets).

    `part` holds those rows, and columns v within ±1, each times the rows' relative weights in the whole space.
    """
    k, count = details.dual.shape[1], len(part.weights)

    def finish(sums: Sums, results: np.ndarray, kept: np.ndarray) -> None:
        dual = _blended_dual(details, sums.rows) * _rescaling(sums, details, 1)
        # Far from the data the higher moments overflow, and have no weight.
        results[:] = np.where(dual != 0, dual * sums.values.reshape(count, k, -1), 0).sum(axis=1).T
        kept[:] = sums.error * (sums.output_error[:k] @ np.abs(dual)) <= tol

    terms = terms_up_to(space.p, (smoother.degree,) * count)
    with np.errstate(all="ignore"):
        return part.run(Request(space.window(smoother.bandwidths), terms, tol / 10, finish, count), targets).T


def _blended_dual(details: Details, rows: slice | np.ndarray) -> np.ndarray:
    """d, shape (coefficients, targets)."""
    dual = np.multiply(details.dual[rows].T, details.blend[rows], order="C")
    dual[0] = details.inflation[rows]
    return dual


def _rescaling(sums: Sums, details: Details, power: int) -> np.ndarray:
    """What turns these sums into multiples of (Σ K)**power."""
    first, total = details.log_scale[sums.rows], details.total[sums.rows]
    if sums.log_scale is None and not first.any():
        return 1 / total**power
    gap = (0 if sums.log_scale is None else sums.log_scale) - power * first
    return np.exp(np.where(first < _FAR, 0, gap)) / total**power


def _bilinear(
    sums: Sums, pairs: np.ndarray, left: np.ndarray, right: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """leftᵀ M right at each target, and its error in units of `sums.error`."""
    m, tables = left.shape[1], [sums.values, left, right]
    if m < _WIDEST_VECTOR:
        tables = [np.tile(table, _WIDEST_VECTOR) for table in tables]
    values, left, right = map(np.ascontiguousarray, tables)
    forms, sizes = np.empty((2, values.shape[1]))
    threads = threads_for(m * pairs.size / 4, threads)
    _forms.bilinear(values, pairs, error_roots(sums, pairs), left, right, forms, sizes, threads)
    return forms[:m], sizes[:m]
