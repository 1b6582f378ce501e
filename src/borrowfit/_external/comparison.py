"""The external models refitted to the internal data, against their reported values."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.linalg import block_diag

from .equations import nearest_means
from .moments import Moments

# On standardized axes, the Jacobian of a GLM barely changes over a shorter step than this.
_SHORT_STEP = 0.2
# Below this share of the largest, a direction of the Jacobian is rounding.
_FLAT = 1e-13


class Comparison(NamedTuple):
    """On the axes of `moments.standardized`, and for the reported parameters alone.

    The columns of `absorbed` are differences that an unknown, such as a case-control sample's prevalence, explains.
    """

    internal: np.ndarray
    difference: np.ndarray
    covariance: np.ndarray
    absorbed: np.ndarray | None = None


def compare_fitted(
    moments: Moments,
    mean: np.ndarray,
    variance_at: Callable[[np.ndarray], np.ndarray],
    mean_gradient: np.ndarray,
    coef_covariance: np.ndarray,
) -> Comparison:
    """For a parametric fit, whose means move with its coefficients by `mean_gradient`, shape (rows, coefficients).

    The covariance is Q⁻¹(L + CᵀB⁻¹C)Q⁻¹ + V. Comparing y itself would miss conflicts that matter to CML.
    """
    moments = moments.standardized
    theta = moments.solve(mean, free=np.ones_like(moments.reported))
    a, c = moments.parts(theta)
    u, carried = a * mean[:, None] - c, mean_gradient.T @ a
    noise = carried.T @ coef_covariance @ carried
    if moments.linear and np.ptp(variance := variance_at(mean)):
        # On the scale of a risk or rate, a low estimate brings a low variance. Use the reported values' if larger.
        null = moments.solve(mean)
        shift = np.nan_to_num(nearest_means(*moments.parts(null)) - nearest_means(a, c))
        weight = np.square(shift)
        noise *= max(1, weight @ variance_at(mean + shift) / (weight @ variance or 1))
    external = moments.covariance(theta, mean, variance_at(mean))
    return _comparison(moments, theta, moments.jacobian(theta, mean), noise + u.T @ u, external)


def cautious_covariance(terms: np.ndarray, working: np.ndarray) -> np.ndarray:
    """The covariance of a sum of centred rows: in each direction, the larger of their own and a model's, `working`.

    Their own is far too small in a rare group that happens to have no events, and the model's is wrong under unequal
    noise. Their own is also widened where it rests on a few rows, as Student's t widens the normal.
    """
    own = terms.T @ terms
    leverage = np.einsum("ij,ij->i", terms @ np.linalg.pinv(own, _FLAT, hermitian=True), terms)
    own += (terms.T * (2 * leverage)) @ terms
    return own + _excess(working, own)


def compare_responses(moments: Moments, y: np.ndarray) -> Comparison:
    """For a fit without a model, whose means are y itself."""
    moments = moments.standardized
    theta, null = moments.solve(y, free=np.ones_like(moments.reported)), moments.solve(y)
    a, c = moments.parts(theta)
    null_a, null_c = moments.parts(null)
    variance = np.zeros(len(y))
    for own in (block.columns for block in moments.blocks):
        fitted, expected = nearest_means(a[:, own], c[:, own]), nearest_means(null_a[:, own], null_c[:, own])
        rows = np.isfinite(fitted + expected)
        variance[rows] = np.maximum(variance[rows], _working_variance(y[rows], fitted[rows], expected[rows]))
    noise = cautious_covariance(a * y[:, None] - c, (null_a.T * variance) @ null_a)
    # With the Jacobian averaged from the reported values to the refitted ones, this is the score test. A Wald test
    # loses its power as a refitted log odds heads for infinity.
    nodes, weights = leggauss(1 if moments.linear or np.abs(theta - null).max() < _SHORT_STEP else 8)
    jacobians = [moments.jacobian(null + (theta - null) * (1 + node) / 2, y) for node in nodes]
    jacobian = np.tensordot(weights / 2, jacobians, 1)
    return _comparison(moments, theta, jacobian, noise, moments.covariance(null, y))


def _comparison(
    moments: Moments, theta: np.ndarray, jacobian: np.ndarray, noise: np.ndarray, external: np.ndarray
) -> Comparison:
    reported = moments.reported
    bread = block_diag(*(np.linalg.pinv(jacobian[b.columns, b.columns], _FLAT) for b in moments.blocks))[reported]
    return Comparison(theta[reported], (theta - moments.coef)[reported], bread @ noise @ bread.T + external)


def _working_variance(y: np.ndarray, fitted: np.ndarray, null: np.ndarray) -> np.ndarray:
    low, high = y.min(), y.max()
    if low >= 0 and high <= 1 and ((y == 0) | (y == 1)).all():
        # A linear model can leave the unit interval.
        risk = null.clip(0.5 / len(y), 1 - 0.5 / len(y))
        return risk * (1 - risk)
    squares = np.square(y - fitted).sum()
    if low >= 0 and null.min() > 0 and high > 0:
        return null * (squares / y.sum())
    return np.full(len(y), squares / len(y))


def _excess(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The positive part of first − second, taken on axes where their sum is the identity so that units play no part."""
    values, vectors = np.linalg.eigh(first + second)
    kept = values > _FLAT * values[-1]
    whiten, colour = vectors[:, kept] / np.sqrt(values[kept]), vectors[:, kept] * np.sqrt(values[kept])
    gaps, axes = np.linalg.eigh(whiten.T @ (first - second) @ whiten)
    return (colour @ axes * gaps.clip(0)) @ (colour @ axes).T
