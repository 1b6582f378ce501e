"""The external models refitted to the internal data, against their reported values."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from borrowfit._data.columns import is_binary
from borrowfit._models.glm.columns import gram_of, product
from borrowfit._native.arrays import all_finite
from borrowfit._sources.kinds.equations import nearest_means, own_means

from .moments import Block, Moments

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
    x: np.ndarray,
    curves: np.ndarray,
    variance_at: Callable[[np.ndarray], np.ndarray],
    coef_covariance: np.ndarray,
) -> Comparison:
    """For a GLM with the design `x`, whose `curves` are each row's mean, its slope and the response's variance.

    The covariance is Q⁻¹(L + CᵀB⁻¹C)Q⁻¹ + V. Comparing y itself would miss conflicts that matter to CML.
    """
    moments, (mean, slope, variance) = moments.standardized, curves
    theta = moments.solve(mean, free=np.ones_like(moments.reported))
    sums = moments.sums(theta, mean, None, variance, x, slope)
    noise = sums.carried.T @ coef_covariance @ sums.carried
    if moments.linear and np.ptp(variance):
        # On the scale of a risk or rate, a low estimate brings a low variance. Use the reported values' if larger.
        null, reported, fitted = moments.solve(mean), 0.0, 0.0
        for rows, piece in moments.pieces():
            shift = np.nan_to_num(nearest_means(*piece.parts(null)) - nearest_means(*piece.parts(theta)))
            weight = np.square(shift)
            reported += (weight * variance_at(mean[rows] + shift)).sum()
            fitted += (weight * variance[rows]).sum()
        noise *= max(1, reported / (fitted or 1))
    external = moments.covariance(theta, mean, variance, sums=sums)
    return _comparison(moments, theta, sums.jacobian, noise + sums.outer, external)


def cautious_covariance(own: np.ndarray, terms: Iterable[np.ndarray], working: np.ndarray) -> np.ndarray:
    """The covariance of a sum of centred rows: in each direction, the larger of their `own` and a model's, `working`.

    Their own is far too small in a rare group that happens to have no events, and the model's is wrong under unequal
    noise. Their own is also widened where it rests on a few rows, as Student's t widens the normal. `terms` yields
    the rows, in pieces.
    """
    inverse = np.linalg.pinv(own, _FLAT, hermitian=True)
    own = own + 2 * sum(gram_of(rows, np.einsum("ij,ij->i", product(rows, inverse), rows)) for rows in terms)
    return own + _excess(working, own)


def compare_responses(moments: Moments, y: np.ndarray) -> Comparison:
    """For a fit without a model, whose means are y itself."""
    moments = moments.standardized
    theta, null = moments.solve(y, free=np.ones_like(moments.reported)), moments.solve(y)
    variance = reduce(np.maximum, (_block_variance(block, theta, null, y) for block in moments.blocks))
    at_fit, at_null = moments.sums(theta, y), moments.sums(null, y, None, variance)
    terms = (piece.residuals(theta, y[rows]) for rows, piece in moments.pieces())
    noise, jacobian = cautious_covariance(at_fit.outer, terms, at_null.noise), at_fit.jacobian
    if not moments.linear:
        # With the Jacobian averaged from the reported values to the refitted ones, this is the score test. A Wald test
        # loses its power as a refitted log odds heads for infinity.
        nodes, weights = leggauss(1 if np.abs(theta - null).max() < _SHORT_STEP else 8)
        jacobians = [moments.jacobian(null + (theta - null) * (1 + node) / 2, y) for node in nodes]
        jacobian = np.tensordot(weights / 2, jacobians, 1)
    external = moments.covariance(null, y, sums=at_null._replace(noise=0 * at_null.noise))
    return _comparison(moments, theta, jacobian, noise, external)


def _comparison(
    moments: Moments, theta: np.ndarray, jacobian: np.ndarray, noise: np.ndarray, external: np.ndarray
) -> Comparison:
    reported = moments.reported
    bread = moments.inverse(jacobian)[reported]
    return Comparison(theta[reported], (theta - moments.coef)[reported], bread @ noise @ bread.T + external)


def _block_variance(block: Block, theta: np.ndarray, null: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The working variance under one source, and 0 at the rows that it says nothing about."""
    fitted, expected = (own_means(block.equations, values[block.columns]) for values in (theta, null))
    if all_finite(fitted) and all_finite(expected):
        return _working_variance(y, fitted, expected)
    variance, rows = np.zeros(len(y)), np.isfinite(fitted + expected)
    variance[rows] = _working_variance(y[rows], fitted[rows], expected[rows])
    return variance


def _working_variance(y: np.ndarray, fitted: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Overwrites `fitted` and `null`."""
    if is_binary(y):
        # A linear model can leave the unit interval.
        risk = null.clip(0.5 / len(y), 1 - 0.5 / len(y), out=null)
        return np.multiply(risk, np.subtract(1, risk, out=fitted), out=risk)
    residuals = np.subtract(y, fitted, out=fitted)
    squares = np.einsum("i,i", residuals, residuals)
    if y.min() >= 0 and null.min() > 0 and y.max() > 0:
        return np.multiply(null, squares / y.sum(), out=null)
    return np.broadcast_to(squares / len(y), len(y))


def _excess(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The positive part of first − second, taken on axes where their sum is the identity so that units play no part."""
    values, vectors = np.linalg.eigh(first + second)
    kept = values > _FLAT * values[-1]
    whiten, colour = vectors[:, kept] / np.sqrt(values[kept]), vectors[:, kept] * np.sqrt(values[kept])
    gaps, axes = np.linalg.eigh(whiten.T @ (first - second) @ whiten)
    return (colour @ axes * gaps.clip(0)) @ (colour @ axes).T
