"""From a fit's smoothers to a window with little bias, in which the noise is estimated and intervals are made.

bench/studies/accuracy.py measures the coverage that these constants give.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .space import Smoother, Space

# From each degree's bandwidth to the one that a local line would have.
_AS_LINEAR = {0: 1.2, 1: 0.95, 2: 0.7}
# Cross-validation misses curvature that is too faint to pay for its variance, yet biases an interval. So no window is
# wider than this times n^(−1/(p + 4)) standard deviations, for two covariates.
_WIDEST = 1.9
_MOST_FOR_QUADRATIC, _MOST_FOR_PLANE = 6, 30  # covariates; a polynomial costs the square of its coefficients
# The reach from the median to the 95th centile, over that to the 5th. It is 5.2 for a standard lognormal.
_SKEWED, _MOST_SKEWED = 2.5, 50.0


@dataclass(frozen=True, eq=False)
class Narrow:
    fitted_space: Space
    weights: dict[Smoother, float]

    @cached_property
    def _skewed(self) -> list[tuple[int, float, float]]:
        """The axis of each skewed column, and the origin and unit of its logarithm."""
        columns = []
        for axis, (low, middle, high) in enumerate(self.fitted_space.centiles.T):
            short, long = sorted([middle - low, high - middle])
            if long > _SKEWED * short:
                ratio = long / max(short, long / _MOST_SKEWED)
                # log(x − origin) has the three centiles evenly spaced.
                distance = long / (ratio - 1) * (1 if high - middle == long else -1)
                columns.append((axis, middle - distance, abs(distance) / ratio / 2))
        return columns

    def warp(self, points: np.ndarray) -> np.ndarray:
        """A logarithm for skewed covariates, on whose scale one bandwidth suits both the crowded end and the tail."""
        warped = points.copy() if self._skewed else points
        for axis, origin, unit in self._skewed:
            # Unlike the logarithm, this is defined beyond the origin too.
            warped[:, axis] = np.arcsinh((points[:, axis] - origin) / unit)
        return warped

    @cached_property
    def space(self) -> Space:
        fitted = self.fitted_space
        if not self._skewed:
            return fitted
        cloud = fitted.targets(self.warp(fitted.cloud.points))
        return Space.of(cloud, fitted.kernel, fitted.levels, fitted.ordered, True, fitted.weights, fitted.clusters)

    @cached_property
    def _largest_lambdas(self) -> np.ndarray:
        """Those at which the other levels weigh a quarter as much as the rarest does."""
        counts = (np.bincount(codes.astype(int)) for codes in self.space.cloud.points.T[self.space.p :])
        rarest = np.array([count[count > 0].min() for count in counts])
        return rarest / np.maximum(len(self.space) - rarest, 1) / 4

    def smoother(self, stretch: float = 1.0) -> Smoother:
        """`stretch` raises the limit on its width."""
        space, p = self.space, self.space.p
        weights = np.array(list(self.weights.values()))
        bandwidths = np.array([smoother.bandwidths for smoother in self.weights])
        as_linear = bandwidths[:, :p] * np.array([_AS_LINEAR[smoother.degree] for smoother in self.weights])[:, None]
        as_linear *= space.bulk / self.fitted_space.bulk
        varying = max(1, space.n_varying)
        cap = _WIDEST * stretch
        widest = cap * math.sqrt(varying / 2) * len(space) ** (-1 / (varying + 4)) / space.kernel.deviation
        # A mean of inverse squares lets any evidence for a narrow window count.
        continuous = (weights @ np.minimum(as_linear, widest * space.bulk) ** -2.0) ** -0.5
        # A polynomial corrects no bias from other levels. That bias is in proportion to λ, so it is undersmoothed.
        lambdas = np.minimum((weights @ bandwidths[:, p:]) ** 2 / 4, self._largest_lambdas)
        degree = 2 if p <= _MOST_FOR_QUADRATIC else 1 if p <= _MOST_FOR_PLANE else 0
        return Smoother((*continuous.tolist(), *lambdas.tolist()), degree if space.n_varying else 0)
