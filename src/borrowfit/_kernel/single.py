"""One smoother, of a response that external information may have made less noisy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from borrowfit._borrowing import Constraint
from borrowfit._results.limits import Averages

from .intervals.averaged import RobustAverages
from .intervals.limits import Interval
from .intervals.robust import Robust
from .response import Response
from .smoothers import LocalFit, Mixture, Narrow, Smoother, Space
from .tuning.candidates import Trials
from .tuning.selector import Selector


@dataclass(frozen=True, eq=False)
class SingleFit:
    """A fit in one step. `TwoStepFit` adds a step before it."""

    model: Mixture
    trials: Trials | None
    response: Response

    @cached_property
    def robust(self) -> Robust:
        return Robust(self.response)

    def interval(self, points: np.ndarray, quantile: float, binary: bool, extra: np.ndarray) -> Interval:
        return self.robust.interval(points, quantile, binary, extra)

    @cached_property
    def _averages(self) -> RobustAverages:
        return RobustAverages(self.robust)

    def averages(self, settings: Sequence[np.ndarray], shares: np.ndarray) -> Averages:
        return self._averages.over(settings, shares)

    @property
    def freedom(self) -> float:
        """Of the covariance of `averages`."""
        return self._averages.freedom

    def refitted(self, space: Space) -> Callable[[np.ndarray], np.ndarray]:
        """What would predict at given points, had the rows lain elsewhere."""
        return partial(self._predicted_in, space)

    def _predicted_in(self, space: Space, points: np.ndarray) -> np.ndarray:
        return LocalFit(space, self.response.y).predict(self.model.heaviest, space.targets(points), self.response.tol)

    def notes(self, columns: np.ndarray) -> list[str]:
        """For a summary that lists these columns of the space."""
        return []

    def narrowed(self, smoother: Smoother, c_l: Any) -> tuple[Mixture, np.ndarray]:
        """The model with this last smoother, and l / b for each continuous column."""
        if c_l is not None:
            raise ValueError("c_l applies to CKRegressor(method='two-step') only. Remove it.")
        return replace(self.model, weights={smoother: 1.0}), np.zeros(self.model.space.p)


def fit_single(
    selector: Selector, smoother: Smoother, trials: Trials | None, constraint: Constraint | None
) -> SingleFit:
    space, y, weights = selector.space, selector.y, {smoother: 1.0}
    response = Response(y, constraint, Narrow(space, weights), selector.tol)
    fit = LocalFit(space, response.cleaned, lasting=True)
    low, high, _ = space.targets(y[:, None]).summary
    tol = selector.tol * min(1, (high[0] - low[0] or 1) / fit.spans[0])
    return SingleFit(Mixture(fit, weights, tol, selector.limits), trials, response)
