"""A fitted kernel model: a weighted sum of smoothers of one response."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .local_fit import LocalFit
from .space import Smoother


class Component(NamedTuple):
    smoother: Smoother
    weight: float


@dataclass(frozen=True, eq=False)
class Mixture:
    fit: LocalFit
    components: tuple[Component, ...]  # the heaviest first
    tol: float  # for each smoother, as a fraction of the range of what it smooths
    limits: tuple[float, float] | None

    def predict(self, points: np.ndarray) -> np.ndarray:
        targets = self.fit.space.targets(points)
        total = None
        for smoother, weight in self.components:
            part = self.fit.predict(smoother, targets, self.tol)
            if weight != 1:
                part *= weight
            total = part if total is None else np.add(total, part, out=total)
        assert total is not None
        return total if self.limits is None else np.clip(total, *self.limits, out=total)
