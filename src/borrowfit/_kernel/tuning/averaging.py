"""The rule "auto": weigh each smoother by its cross-validated error, and average.

Choosing one smoother passes cross-validation's noise on to the fit. The constants were tuned on the designs that
bench/studies/designs.py marks as such.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from borrowfit._kernel.smoothers.local_fit import LocalFit
from borrowfit._kernel.smoothers.space import Smoother, Space
from borrowfit._sums.cloud import Cloud

from .criteria import Scoring, fold_fits
from .ladder import Ladder, Node, explore, scan
from .pilot import Pilot
from .selector import Selector
from .splits import Folds

# A weight is exp(−(errors + _PENALTY × degrees of freedom) / _TEMPERATURE), with errors in units of the noise.
_TEMPERATURE = 3.0
_PENALTY = 0.7
_LIGHTEST = 0.02  # of the heaviest weight
_SEARCHED = 0.2  # and the lightest whose neighbours are worth trying
# Each component costs a pass in every prediction. In a large sample a few take nearly all the weight.
_MOST_COMPONENTS, _MOST_IN_LARGE_SAMPLE = 24, 4
# A smoother that misses less of the trend than this gains nothing from smoothing around it.
_REPRODUCED = 0.01


class Trend(NamedTuple):
    values: np.ndarray
    freedom: float  # the parameters that it takes from these rows rather than from a source


class Candidate(NamedTuple):
    smoother: Smoother
    around_trend: bool


class Trial(NamedTuple):
    error: float  # the mean squared error of held-out predictions, in the scoring's unit
    freedom: float


class Average(NamedTuple):
    weights: dict[Candidate, float]  # the heaviest first
    trials: dict[Candidate, Trial]
    seeds: list[Node]  # where a search on a similar response can start
    noise: np.ndarray | None  # an estimate of each row's variance, if the search left one


class _Assessor:
    """The trials so far on one response, each smoother being tried plain and, if there is a trend, around it."""

    def __init__(self, space: Space, y: np.ndarray, trend: Trend | None, scoring: Scoring) -> None:
        self.y, self.trend, self.scoring = y, trend, scoring
        self.responses = y[:, None] if trend is None else np.column_stack([y, trend.values])
        self.fit = LocalFit(space, self.responses)
        self.folds: Folds[tuple[LocalFit, Cloud, np.ndarray]] | None = None
        self.trials: dict[Candidate, Trial] = {}
        self.nodes: dict[Smoother, Node] = {}
        self.noise: np.ndarray | None = None
        self.variance = math.inf
        self._mean = y.mean(keepdims=True)

    def assess(self, smoother: Smoother) -> list[Trial]:
        candidates = [Candidate(smoother, around) for around in (False, True)]
        if candidates[0] not in self.trials:
            self.trials.update(zip(candidates, self._try(smoother), strict=False))
        return [self.trials[candidate] for candidate in candidates if candidate in self.trials]

    def _try(self, smoother: Smoother) -> list[Trial]:
        fits, leverage = self.fit.left_out(smoother, self.scoring.tol)
        freedom = [float(leverage.sum())]
        if self.trend is not None:
            centred = self.trend.values - self.trend.values.mean()
            missed = centred @ np.nan_to_num(self.trend.values - fits[:, 1]) / (centred @ centred)
            freedom += [freedom[0] + self.trend.freedom * missed] if missed > _REPRODUCED else []
        residuals = self._residuals(fits, slice(None))
        errors = np.einsum("ij,ij->j", residuals, residuals) / len(self.y)
        if self.folds is not None:
            parts = (self._residuals(f.predict(smoother, at, self.scoring.tol), test) for f, at, test in self.folds)
            errors = sum(np.square(part).sum(axis=0) for part in parts) / self.folds.tested
        # The trend was fitted to the held-out rows too, which flatters it by twice its freedom.
        trials = [Trial(e * (1 + 2 * (f - freedom[0]) / len(self.y)), f) for e, f in zip(errors, freedom, strict=False)]
        if self.trend is None and errors[0] < self.variance:
            self.noise = row_variances(residuals[:, 0] * self.scoring.unit, leverage)
        self.variance = min(self.variance, *(trial.error for trial in trials))
        return trials

    def _residuals(self, fits: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        if self.trend is not None:
            fits[:, 1] = fits[:, 0] - fits[:, 1] + self.trend.values[rows]
        return self.scoring.residuals(fits, self.y[rows], self._mean)

    def deficit(self, trial: Trial, variance: float) -> float:
        """Minus the log of a weight. The floor stands for rounding, in a response without noise."""
        return (len(self.y) * trial.error / max(variance, 1e-24) + _PENALTY * trial.freedom) / _TEMPERATURE

    def search(self, ladder: Ladder, seeds: list[Node], budget: int) -> None:
        def trials(node: Node) -> list[Trial]:
            self.nodes[smoother := ladder.smoother(node)] = node
            return self.assess(smoother)

        def error(node: Node) -> float:
            return min(trial.error for trial in trials(node))

        for node in seeds:
            trials(node)
        for degree in () if seeds else ladder.degrees:
            scan(ladder.diagonal(degree), error)
        # Narrowing all columns at once can cost more variance than the detail along one of them repays.
        for axis in range(0 if seeds or self.fit.space.n_varying == 1 else ladder.p):
            best = min(self.nodes.values(), key=error)
            scan(ladder.descent(best, axis), error, error(best))
        variance = self.variance

        def deficit(node: Node) -> float:
            return min(self.deficit(trial, variance) for trial in trials(node))

        explore(ladder, list(self.nodes.values()), deficit, -math.log(_SEARCHED), budget)

    def average(self, most: int) -> Average:
        deficits = {candidate: self.deficit(trial, self.variance) for candidate, trial in self.trials.items()}
        ranked = sorted(deficits, key=deficits.__getitem__)[:most]
        weights = np.exp([deficits[ranked[0]] - deficits[candidate] for candidate in ranked])
        weights = weights[weights >= _LIGHTEST]
        seeds = [self.nodes[candidate.smoother] for candidate in ranked[:8] if candidate.smoother in self.nodes]
        kept = dict(zip(ranked, (weights / weights.sum()).tolist(), strict=False))
        return Average(kept, self.trials, list(dict.fromkeys(seeds)), self.noise)


def row_variances(left_out_residuals: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """A held-out residual also carries its prediction's noise: about the leverage's worth, and 1 for a lone row."""
    return np.square(left_out_residuals) / (1 + leverage)


@dataclass(frozen=True, eq=False)
class Averager:
    selector: Selector
    degrees: tuple[int, ...]

    def average(self, y: np.ndarray, trend: Trend | None = None, seeds: Iterable[Node] = ()) -> Average:
        selector, space = self.selector, self.selector.space
        ladder, budget = Ladder(space, self.degrees), 25 * int(space.varies.sum()) + 20
        if selector.grid is None and selector.pilot is not None:
            return self._from_pilot(selector.pilot, ladder, y, trend, list(seeds), budget)
        assessor = self._assessor(y, trend)
        if selector.grid is None:
            assessor.search(ladder, list(seeds), budget)
        for smoother in (Smoother(bandwidths, degree) for bandwidths in selector.grid or () for degree in self.degrees):
            assessor.assess(smoother)
        return assessor.average(_MOST_COMPONENTS)

    def wide_seeds(self, columns: np.ndarray, plain: Average) -> list[Node]:
        """A trend may leave nothing to fit in these columns, which a search from the plain fit's seeds could miss."""
        widened = [tuple((np.array(node.rungs) * ~columns).tolist()) for node in plain.seeds[:2]]
        return [Ladder(self.selector.space, ()).node(rungs, degree) for rungs in widened for degree in self.degrees]

    def _assessor(self, y: np.ndarray, trend: Trend | None) -> _Assessor:
        selector = self.selector
        assessor = _Assessor(selector.space, y, trend, selector.scoring)
        if not selector.leaves_one_out:
            assessor.folds = fold_fits(selector.training, selector.space, selector.splits, assessor.responses)
        return assessor

    def _from_pilot(
        self, pilot: Pilot, ladder: Ladder, y: np.ndarray, trend: Trend | None, seeds: list[Node], budget: int
    ) -> Average:
        """Search on group means, and on the rows themselves only if the groups prove too coarse."""
        few = None if trend is None else trend._replace(values=pilot.means(trend.values))
        rough = _Assessor(pilot.space, pilot.means(y), few, self.selector.scoring)
        rough.search(ladder, seeds, budget)
        found = rough.average(_MOST_IN_LARGE_SAMPLE)
        heaviest, full = next(iter(found.weights)), self._assessor(y, trend)
        checked, trial = full.assess(heaviest.smoother)[-heaviest.around_trend], found.trials[heaviest]
        # Groups that hide some of the shape leave more error than their size explains.
        faithful = trial.error * pilot.groups.shape[1] < 1.1 * checked.error and trial.freedom < len(pilot.space) / 20
        if faithful and full.folds is None:
            offset = checked.error - trial.error
            trials = {candidate: t._replace(error=t.error + offset) for candidate, t in found.trials.items()}
            return found._replace(trials=trials, noise=full.noise)
        full.search(ladder, found.seeds, 0 if faithful else budget // 3)
        return full.average(_MOST_IN_LARGE_SAMPLE)
