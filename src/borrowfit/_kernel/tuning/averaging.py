"""The rule "auto": weigh each smoother by its cross-validated error, and average.

Choosing one smoother passes cross-validation's noise on to the fit. The constants were tuned on Dai and Shao's
Table 1 and the designs that bench/studies/designs.py marks as such, which bench/studies/accuracy.py runs.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from borrowfit._borrowing.constraint import weigh
from borrowfit._kernel.smoothers import LocalFit, Smoother, row_variances

from .candidates import sum_of_squares
from .ladder import Ladder, Node, explore, scan
from .selector import Selector

# A weight is exp(−(errors + _PENALTY × degrees of freedom) / _TEMPERATURE), with errors in units of the noise.
_TEMPERATURE = 3.0
_PENALTY = 0.7
_LIGHTEST = 0.02  # of the heaviest weight
_SEARCHED = 0.2  # and the lightest whose neighbours are worth trying
# Each component costs a pass in every prediction. In a large sample a few take nearly all the weight.
_MOST_COMPONENTS, _MOST_IN_LARGE_SAMPLE = 24, 4
# A smoother that misses less of the trend than this gains nothing from smoothing around it.
_REPRODUCED = 0.01
_BUDGET, _BUDGET_PER_COLUMN = 20, 25  # the most smoothers to explore: each costs a pass over the rows
_REFINING = 3  # a search that starts from a pilot's result has that budget divided by this
_SEEDS = 8  # a later search starts from this many of the heaviest
# A pilot's groups hide some of the shape if they leave this many times the error that their size explains, or if fewer
# than this many of them stand behind each degree of freedom.
_PILOT_EXCESS, _GROUPS_PER_FREEDOM = 1.1, 20


class Trend(NamedTuple):
    values: np.ndarray
    freedom: float  # the parameters that it takes from these rows rather than from a source
    fit: LocalFit  # with the smoother, gives it at any point
    smoother: Smoother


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

    def __init__(self, selector: Selector, y: np.ndarray, trend: Trend | None) -> None:
        self.y, self.trend, self.scoring = y, trend, selector.scoring
        self.mean, self.size = selector.space.mean(y), selector.space.effective_size
        responses = y[:, None] if trend is None else np.column_stack([y, trend.values])
        self.fit = LocalFit(selector.space, responses)
        self.folds = None if selector.leaves_one_out else selector.folds(responses)
        self.trials: dict[Candidate, Trial] = {}
        self.nodes: dict[Smoother, Node] = {}
        self.noise: np.ndarray | None = None
        self.variance = math.inf

    def assess(self, smoother: Smoother) -> list[Trial]:
        candidates = [Candidate(smoother, around) for around in (False, True)]
        if candidates[0] not in self.trials:
            self.trials.update(zip(candidates, self._try(smoother), strict=False))
        return [self.trials[candidate] for candidate in candidates if candidate in self.trials]

    def _try(self, smoother: Smoother) -> list[Trial]:
        fits, leverage = self.fit.left_out(smoother, self.scoring.tol)
        space, freedom = self.fit.space, [float(leverage.sum())]
        if self.trend is not None:
            centred = self.trend.values - space.mean(self.trend.values)
            weighted = weigh(centred, space.weights)
            missed = weighted @ np.nan_to_num(self.trend.values - fits[:, 1]) / (weighted @ centred)
            freedom += [freedom[0] + self.trend.freedom * missed] if missed > _REPRODUCED else []
        residuals = self._residuals(fits, slice(None))
        errors = sum_of_squares(residuals, space.weights) / len(self.y)
        if self.folds is not None:
            parts = ((f, f.fit.predict(smoother, f.targets, self.scoring.tol)) for f in self.folds)
            losses = [sum_of_squares(self._residuals(part, f.test), f.weights) for f, part in parts]
            errors = np.sum(losses, axis=0) / self.folds.tested
        # The trend was fitted to the held-out rows too, which flatters it by twice its freedom.
        trials = [Trial(e * (1 + 2 * (f - freedom[0]) / self.size), f) for e, f in zip(errors, freedom, strict=False)]
        if self.trend is None and space.simple and errors[0] < self.variance:
            self.noise = row_variances(residuals[:, 0] * self.scoring.unit, leverage)
        self.variance = min(self.variance, *(trial.error for trial in trials))
        return trials

    def _residuals(self, fits: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        if self.trend is not None:
            fits[:, 1] = fits[:, 0] - fits[:, 1] + self.trend.values[rows]
        return self.scoring.residuals(fits, self.y[rows], self.mean)

    def deficit(self, trial: Trial, variance: float) -> float:
        """Minus the log of a weight. The floor stands for rounding, in a response without noise."""
        return (self.size * trial.error / max(variance, 1e-24) + _PENALTY * trial.freedom) / _TEMPERATURE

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
        seeds = [self.nodes[candidate.smoother] for candidate in ranked[:_SEEDS] if candidate.smoother in self.nodes]
        kept = dict(zip(ranked, (weights / weights.sum()).tolist(), strict=False))
        return Average(kept, self.trials, list(dict.fromkeys(seeds)), self.noise)


def average(selector: Selector, ladder: Ladder, y: np.ndarray, trend: Trend | None, seeds: list[Node]) -> Average:
    """Without `seeds`, the search starts with a scan."""
    assessor = _Assessor(selector, y, trend)
    budget = _BUDGET_PER_COLUMN * int(selector.space.varies.sum()) + _BUDGET
    if selector.grid is not None:
        for bandwidths, degree in product(selector.grid, ladder.degrees):
            assessor.assess(Smoother(bandwidths, degree))
        return assessor.average(_MOST_COMPONENTS)
    if (pilot := selector.pilot) is None:
        assessor.search(ladder, seeds, budget)
        return assessor.average(_MOST_COMPONENTS)

    # Search on group means, and on the rows themselves only if the groups prove too coarse.
    few = None if trend is None else trend._replace(values=pilot.means(trend.values))
    rough = _Assessor(selector.on_pilot(), pilot.means(y), few)
    rough.search(ladder, seeds, budget)
    found = rough.average(_MOST_IN_LARGE_SAMPLE)
    heaviest = next(iter(found.weights))
    plain, *_ = assessor.assess(heaviest.smoother)
    # At the rows its smoother may reproduce the trend, and is then tried plain only.
    on_rows, on_groups = assessor.trials.get(heaviest, plain), found.trials[heaviest]
    explained = on_groups.error * pilot.group_size < _PILOT_EXCESS * on_rows.error
    faithful = explained and on_groups.freedom < len(pilot.space) / _GROUPS_PER_FREEDOM
    if faithful and assessor.folds is None:
        offset = on_rows.error - on_groups.error
        trials = {candidate: t._replace(error=t.error + offset) for candidate, t in found.trials.items()}
        return found._replace(trials=trials, noise=assessor.noise)
    assessor.search(ladder, found.seeds, 0 if faithful else budget // _REFINING)
    return assessor.average(_MOST_IN_LARGE_SAMPLE)


def wide_seeds(ladder: Ladder, columns: np.ndarray, plain: Average) -> list[Node]:
    """A trend may leave nothing to fit in these columns, which a search from the plain fit's seeds could miss."""
    widened = [np.where(columns, 0, node.rungs).tolist() for node in plain.seeds[:2]]
    return [ladder.node(rungs, degree) for rungs in widened for degree in ladder.degrees]
