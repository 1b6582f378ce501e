"""Bandwidth search: scan, then refine, on the log scale within bounds that follow the data's own scale."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from borrowfit._kernel.smoothers.space import Smoother, Space

from .criteria import Criterion, Scoring, leave_one_out
from .pilot import condense

SCAN_STEP = math.log(1.6)
WIDEST = 50.0  # standard deviations, at which a covariate is smoothed away
_SMALLEST_LAMBDA = 1e-4
_START_LAMBDA = 0.2


class Bounds(NamedTuple):
    """Log bandwidths, one for each column of a space."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, space: Space, common: bool) -> "Bounds":
        # A quarter of the spacing of rows in two dimensions; in one, windows of a few rows.
        low = np.log(space.bulk / (4 * math.sqrt(len(space))))
        high = np.log(WIDEST * space.cloud.spread[: space.p] / space.units[: space.p])
        if common:
            low[:], high[:] = low.min(), high.max()
        q = len(space.levels)
        return cls(np.append(low, [math.log(_SMALLEST_LAMBDA)] * q), np.append(high, [0.0] * q))

    def reached(self, bandwidths: Sequence[float], p: int) -> np.ndarray:
        """Which continuous columns lie on a bound. A λ of 0 or 1 is an answer like any other."""
        logs = np.log(bandwidths[:p])
        return np.minimum(logs - self.low[:p], self.high[:p] - logs) < 0.01


class Search:
    """The candidates tried so far at one degree, and ways to find better ones."""

    def __init__(self, criterion: Criterion, space: Space, degree: int, common: bool) -> None:
        self.criterion, self.space, self.degree = criterion, space, degree
        self.bounds = Bounds.of(space, common)
        p, d = space.p, len(space.units)
        # Each row moves the columns that share one bandwidth.
        self.moves = np.vstack([np.arange(d) < p, np.eye(d)[p:]]) if common else np.eye(d)
        self.shape = np.append(np.zeros(p) if common else np.log(space.bulk), [math.log(_START_LAMBDA)] * (d - p))
        self.scores: dict[Smoother, float] = {}

    @property
    def best(self) -> Smoother:
        return min(self.scores, key=self.scores.__getitem__)

    def score(self, logs: np.ndarray) -> np.ndarray:
        bandwidths = np.exp(np.clip(logs, *self.bounds)).tolist()
        smoothers = [Smoother(tuple(row), self.degree) for row in bandwidths]
        if new := [smoother for smoother in dict.fromkeys(smoothers) if smoother not in self.scores]:
            # The last digits depend on the number of threads, and differences would carry them into the bandwidths.
            self.scores.update(zip(new, (float(f"{score:.10e}") for score in self.criterion(new)), strict=True))
        return np.array([self.scores[smoother] for smoother in smoothers])

    def scan(self) -> None:
        """All continuous columns together, from wide to narrow; then each bandwidth alone."""
        p, (low, high) = self.space.p, self.bounds
        together = np.arange(len(low)) < p
        widest = (high - self.shape)[:p].max()
        wide = np.linspace(widest, widest - math.log(WIDEST / 3), 3)
        self.score(self.shape + wide[:, None] * together)
        ladder = np.arange(wide[-1] - SCAN_STEP, (low - self.shape)[:p].min() - SCAN_STEP, -SCAN_STEP)
        for start in range(0, len(ladder), 2):
            scores = self.score(self.shape + ladder[start : start + 2, None] * together)
            # The variance has taken over, and only grows from here.
            if scores[-1] > scores[0] > 1.1 * self.scores[self.best]:
                break
        for move in self.moves if len(self.moves) > 1 else ():
            steps = np.array([-3, -1.5, 1.5, 3, 100]) * SCAN_STEP * (1 if move[:p].any() else 1.5)
            self.score(np.log(self.best.bandwidths) + steps[:, None] * move)

    def refine(self, start: np.ndarray, precision: float = 3e-4) -> None:
        """Quasi-Newton steps, whose cost grows only in proportion to the number of covariates."""
        start = np.clip(start, *self.bounds)
        first = self.moves.argmax(axis=1)
        below, above = (bound[first] - start[first] for bound in self.bounds)
        # The criterion's relative curvature falls with n at about this rate; scaling it away suits the first step.
        scale = len(self.space) ** (2 / 3) / 10
        # A one-sided slope is off by about its step, which must stay below the precision asked for.
        difference = min(1e-3, precision / 3)

        def value_and_slope(shift: np.ndarray) -> tuple[float, np.ndarray]:
            steps = np.where(shift + difference > above, -difference, difference)
            shifts = np.vstack([shift, shift + np.diag(steps)])
            values = scale * np.log(self.score(start + shifts @ self.moves) + 1e-24)
            return values[0], (values[1:] - values[0]) / steps

        options = {"gtol": precision, "ftol": 0, "maxfun": 25, "maxls": 4}
        bounds = np.column_stack([below, above])
        minimize(value_and_slope, np.zeros(len(first)), jac=True, method="L-BFGS-B", bounds=bounds, options=options)


def minimise(criterion: Criterion, space: Space, y: np.ndarray, scoring: Scoring, degree: int, common: bool) -> Search:
    search = Search(criterion, space, degree, common)
    if (pilot := condense(space, y)) is None:
        search.scan()
        search.refine(np.log(search.best.bandwidths))
    else:
        rough = minimise(leave_one_out(pilot.space, pilot.y, scoring), pilot.space, pilot.y, scoring, degree, common)
        search.refine(np.log(rough.best.bandwidths), precision=0.1)
    return search
