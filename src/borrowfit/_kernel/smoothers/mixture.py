"""A fitted kernel model: a weighted sum of smoothers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from borrowfit._sums.cloud import Cloud

from .local_fit import LocalFit
from .space import Smoother, Space
from .weights import gradient


class Component(NamedTuple):
    fit: LocalFit  # what is smoothed
    smoother: Smoother
    weight: float
    around_trend: bool = False  # whether the trend was taken out of it


@dataclass(frozen=True, eq=False)
class Mixture:
    components: tuple[Component, ...]  # the heaviest first
    tol: float  # for each smoother, as a fraction of the range of what it smooths
    limits: tuple[float, float] | None
    trend: Component | None = None  # puts back what was taken out

    @property
    def space(self) -> Space:
        return self.components[0].fit.space

    def predict(self, points: np.ndarray) -> np.ndarray:
        total = self._sum(LocalFit.predict, points)
        return total if self.limits is None else np.clip(total, *self.limits, out=total)

    def gradient(self, points: np.ndarray) -> np.ndarray:
        slopes = self._sum(gradient, points, 1 + self.space.p)
        if self.limits is not None:
            unclipped = self._sum(LocalFit.predict, points)
            slopes[(unclipped < self.limits[0]) | (unclipped > self.limits[1])] = 0
        return slopes

    def _sum(
        self, evaluate: Callable[[LocalFit, Smoother, Cloud, float], np.ndarray], points: np.ndarray, passes: int = 1
    ) -> np.ndarray:
        targets, total = self.space.targets(points), None
        parts = [part for part in (*self.components, self.trend) if part]
        parts[0].fit.announce(parts[0].smoother, targets, self.tol, passes * len(parts))
        for fit, smoother, weight, _ in parts:
            part = evaluate(fit, smoother, targets, self.tol)
            if weight != 1:
                part *= weight
            total = part if total is None else np.add(total, part, out=total)
        assert total is not None
        return total
