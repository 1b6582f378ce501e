"""Intervals that need no constants: a local quadratic at a narrow bandwidth, with its finite-sample variance.

At a bandwidth that suits a local line, a quadratic's bias is small beside its standard error.
"""

import math
from functools import cached_property

import numpy as np

from borrowfit._borrowing.constraint import Constraint
from borrowfit._kernel.borrowing import Shift, shift
from borrowfit._kernel.smoothers.local_fit import LocalFit
from borrowfit._kernel.smoothers.space import Smoother, Space
from borrowfit._kernel.smoothers.weights import squares
from borrowfit._kernel.tuning.averaging import row_variances

from .limits import Interval, student_quantile, symmetric, wilson
from .warp import Warp

# From each degree's bandwidth to the one that a local line would have.
_AS_LINEAR = {0: 1.2, 1: 0.95, 2: 0.7}
# Cross-validation misses curvature that is too faint to pay for its variance, yet biases an interval. So no window is
# wider than this times n^(−1/(p + 4)) standard deviations, for two covariates.
_WIDEST = 1.9
# Where that holds fewer effective rows than this, the limit stretches.
_ENOUGH_ROWS, _SPARSE_STRETCH = 15.0, 2.0
# The bias that is left counts as a further error, with this share of the variance.
_BIAS_SHARE = 0.1
_MOST_FOR_QUADRATIC = 6  # covariates; with more, the interval rests on a local line
_PRIOR_ROWS = 4.0  # the overall noise counts as this many rows in each local estimate of it
_SE_TOL = 100  # times tol: the relative error allowed in a variance


class Robust:
    """The work is put off until an interval is asked for, as many fits never need one."""

    def __init__(
        self,
        space: Space,
        y: np.ndarray,
        weights: dict[Smoother, float],
        constraint: Constraint | None,
        tol: float,
        noise: np.ndarray | None = None,
    ) -> None:
        self.fitted_space, self.y, self.weights = space, y, weights
        self.constraint, self.tol, self._noise = constraint, tol, noise

    @cached_property
    def warp(self) -> Warp:
        return Warp.of(self.fitted_space)

    @cached_property
    def space(self) -> Space:
        fitted = self.fitted_space
        if not self.warp.columns:
            return fitted
        cloud = fitted.targets(self.warp(fitted.cloud.points))
        return Space.of(cloud, fitted.kernel, fitted.levels, fitted.ordered, standardize=True)

    @cached_property
    def _largest_lambdas(self) -> np.ndarray:
        """Those at which the other levels weigh a quarter as much as the rarest does."""
        counts = (np.bincount(codes.astype(int)) for codes in self.space.cloud.points.T[self.space.p :])
        rarest = np.array([count[count > 0].min() for count in counts])
        return rarest / np.maximum(len(self.y) - rarest, 1) / 4

    def _smoother(self, cap: float) -> Smoother:
        space, p = self.space, self.space.p
        weights = np.array(list(self.weights.values()))
        bandwidths = np.array([smoother.bandwidths for smoother in self.weights])
        as_linear = bandwidths[:, :p] * np.array([_AS_LINEAR[smoother.degree] for smoother in self.weights])[:, None]
        as_linear *= space.bulk / self.fitted_space.bulk
        varying = max(1, space.n_varying)
        widest = cap * math.sqrt(varying / 2) * len(space) ** (-1 / (varying + 4)) / space.kernel.deviation
        # A mean of inverse squares lets any evidence for a narrow window count.
        continuous = (weights @ np.minimum(as_linear, widest * space.bulk) ** -2.0) ** -0.5
        # A polynomial corrects no bias from other levels. That bias is in proportion to λ, so it is undersmoothed.
        lambdas = np.minimum((weights @ bandwidths[:, p:]) ** 2 / 4, self._largest_lambdas)
        degree = 2 if p <= _MOST_FOR_QUADRATIC else 1 if p <= 30 else 0
        return Smoother((*continuous.tolist(), *lambdas.tolist()), degree if space.n_varying else 0)

    @cached_property
    def noise(self) -> np.ndarray:
        if self._noise is not None:
            return self._noise
        bandwidths, degree = self._smoother(_WIDEST)
        line = Smoother(bandwidths, min(1, degree))
        fits, leverage = LocalFit(self.space, self.y).left_out(line, _SE_TOL * self.tol)
        return row_variances(
            self.y - np.where(np.isnan(fits[:, 0]), self.y.mean(), fits[:, 0]), np.nan_to_num(leverage)
        )

    @cached_property
    def shifted(self) -> Shift | None:
        if self.constraint is None or not self.constraint.basis.shape[1]:
            return None
        return shift(self.constraint, self.y, self.noise)

    @property
    def least_variance(self) -> float:
        """That of the mean of y*."""
        variance = np.full(1, self.noise.mean())
        basis = [] if self.shifted is None else self.shifted.basis.mean(axis=0)
        return float(self._variance(variance, np.full(1, 1 / len(self.y)), np.append(basis, 0)[None])[0])

    @cached_property
    def _fits(self) -> tuple[LocalFit, LocalFit]:
        shifted = self.shifted
        responses = self.y if shifted is None else np.column_stack([shifted.basis, shifted.response])
        return LocalFit(self.space, responses, lasting=True), LocalFit(self.space, self.noise, lasting=True)

    def interval(self, points: np.ndarray, quantile: float, binary: bool, extra: np.ndarray) -> Interval:
        """`extra` is further variance, at each point or at all."""
        points = self.warp(points)
        usual, wide = self._smoother(_WIDEST), self._smoother(_WIDEST * _SPARSE_STRETCH)
        self._fits[0].announce(usual, self.space.targets(points), self.tol, 2)
        found = self._local(usual, points, binary)
        # A sparse place has a large standard error, so it affords more bias. Blending overstates errors a little.
        sparse = np.flatnonzero(found[0] > 1 / _ENOUGH_ROWS)
        if len(sparse) and wide != usual:
            part = np.minimum(1, np.log(found[0, sparse] * _ENOUGH_ROWS))
            found[:, sparse] += part * (self._local(wide, points[sparse], binary) - found[:, sparse])
        _, estimate, se, rows = found
        if binary:
            return wilson(estimate, se**2 + extra / (self.y.var() or 1), quantile)
        freedom = np.minimum(rows, len(self.y)) + 2 * _PRIOR_ROWS
        return symmetric(estimate, se**2 + extra, student_quantile(quantile, freedom))

    def _local(self, smoother: Smoother, points: np.ndarray, binary: bool) -> np.ndarray:
        """Σ ℓ², the estimate, its standard error (for a risk, over one trial's), and the rows behind the noise's."""
        (fit, noise), targets = self._fits, self.space.targets(points)
        details = fit.details(smoother, targets, self.tol)
        estimate = details.fits[:, -1]
        local = squares(noise, smoother, targets, min(_SE_TOL * self.tol, 1e-3), details)
        rows = local.mass * 2 ** (self.space.n_varying / 2)
        if binary:
            # Two events and two non-events keep the risk off its bounds.
            risk = (estimate.clip(0, 1) + 2 * local.weights) / (1 + 4 * local.weights)
            variance = risk * (1 - risk)
        else:
            variance = (rows * local.mean.clip(0) + _PRIOR_ROWS * self.noise.mean()) / (rows + _PRIOR_ROWS)
        error = self._variance(variance, local.weights * (1 + _BIAS_SHARE), details.fits)
        error = error / variance if binary else error
        if len(far := np.flatnonzero(details.blend < 1)):
            error[far] += self._unreached(smoother, points[far]) * (1 if binary else self.y.var())
        return np.array([local.weights, estimate, np.sqrt(error), rows])

    def _unreached(self, smoother: Smoother, points: np.ndarray) -> np.ndarray:
        """The squared distance, in standard deviations, by which a blended fit's weights fall short of their target.

        Over that distance the mean may change by as many standard deviations of y.
        """
        space, p = self.space, self.space.p
        centres = LocalFit(space, space.cloud.points[:, :p]).predict(smoother, space.targets(points), self.tol)
        return np.square(((centres - points[:, :p]) / (space.bulk * space.units[:p])).clip(-1e50, 1e50)).sum(axis=1)

    def _variance(self, noise: np.ndarray, weights: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """Of ℓᵀy* = ℓᵀy − bᵀW gap, where b = Gᵀℓ is the fit of the basis."""
        if (shifted := self.shifted) is None:
            return noise * weights
        basis, gain = fits[:, :-1].T, shifted.gain
        cancelled = 2 * noise * np.einsum("ji,ji->i", basis, gain @ shifted.exposure @ basis)
        borrowed = np.einsum("ji,ji->i", basis, gain @ shifted.gap_covariance @ gain.T @ basis)
        # `noise` is local and W is not, so bound the gain by cancelling all the noise along G.
        most = noise * np.minimum(np.einsum("ji,ji->i", basis, basis), 0.99 * weights)
        return noise * weights - np.minimum(cancelled - borrowed, most)
