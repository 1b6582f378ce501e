"""The default estimator: an additive fit, and kernels for what it leaves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from borrowfit._borrowing import Constraint
from borrowfit._results.limits import Averages
from borrowfit._sampling.sampling import Sampling

from .additive import Additive, fit_additive
from .intervals.additive import AdditiveIntervals
from .intervals.averaged import RobustAverages
from .intervals.limits import Interval, widened
from .leftover import Leftover, fit_leftover
from .smoothers import Limits, Smoother, Space
from .smoothers.mixture import clipped, flat_at_limits
from .tuning.candidates import Trials
from .tuning.selector import Selector


@dataclass(frozen=True, eq=False)
class Layers:
    space: Space
    additive: Additive
    leftover: Leftover
    limits: Limits

    @property
    def weights(self) -> dict[Smoother, float]:
        return self.leftover.weights

    @property
    def heaviest(self) -> Smoother:
        return next(iter(self.weights))

    def predict(self, points: np.ndarray) -> np.ndarray:
        total = self.additive.predict(points)
        if self.leftover.mixture is not None:
            total += self.leftover.mixture.predict(self.leftover.points(points))
        return clipped(total, self.limits)

    def gradient(self, points: np.ndarray) -> np.ndarray:
        slopes = self.additive.gradient(points, self.space.p)
        if (mixture := self.leftover.mixture) is not None:
            slopes[:, self.leftover.columns[: mixture.space.p]] += mixture.gradient(self.leftover.points(points))
        return slopes if self.limits is None else flat_at_limits(slopes, self.predict(points), self.limits)


@dataclass(frozen=True, eq=False)
class LayeredFit:
    model: Layers
    trials: Trials
    y: np.ndarray
    sampling: Sampling

    @cached_property
    def intervals(self) -> AdditiveIntervals:
        return AdditiveIntervals(self.model.additive, self.model.space, self.sampling)

    def interval(self, points: np.ndarray, quantile: float, binary: bool, extra: np.ndarray) -> Interval:
        estimate, se, lower, upper = self.intervals.at(points, quantile, binary)
        if (leftover := self.model.leftover).mixture is not None:
            # The two layers' errors partly cancel, so adding their variances errs on the safe side.
            more, error, *_ = leftover.robust.interval(leftover.points(points), quantile, False, extra)
            estimate, lower, upper, extra = estimate + more, lower + more, upper + more, error**2
        return widened((estimate, se, lower, upper), extra, quantile) if extra.any() else (estimate, se, lower, upper)

    def averages(self, settings: Sequence[np.ndarray], shares: np.ndarray) -> Averages:
        own, leftover = self.intervals.over(settings, shares), self.model.leftover
        if leftover.mixture is None:
            return own
        more = RobustAverages(leftover.robust).over(map(leftover.points, settings), shares)
        return Averages(own.means + more.means, own.covariance + more.covariance)

    @property
    def freedom(self) -> float:
        """Of the covariance of `averages`."""
        return self.intervals.freedom

    def refitted(self, space: Space) -> Callable[[np.ndarray], np.ndarray]:
        """What would predict at given points, had the rows lain elsewhere."""
        return fit_additive(space, self.y, None).predict

    def notes(self, columns: np.ndarray) -> list[str]:
        return []


def fit_layered(
    selector: Selector, degree: int | None, constraint: Constraint | None, sampling: Sampling
) -> LayeredFit:
    tuning = selector.keeping_copies_together()
    additive = fit_additive(tuning.space, selector.y, constraint)
    leftover, trials = fit_leftover(replace(tuning, limits=None), additive, degree)
    return LayeredFit(Layers(selector.space, additive, leftover, selector.limits), trials, selector.y, sampling)
