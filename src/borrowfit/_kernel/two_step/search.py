"""The two-step method's bandwidths l and b, by Dai and Shao's cross-validation (2.12)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from borrowfit._borrowing import Constraint
from borrowfit._kernel.smoothers import Bandwidths, LocalFit, Smoother
from borrowfit._kernel.tuning.candidates import SCAN_STEP, Bounds, Scores, Trials, sum_of_squares
from borrowfit._kernel.tuning.search import minimise
from borrowfit._kernel.tuning.selector import Selector
from borrowfit._kernel.tuning.splits import FOLDS

type Pair = tuple[Bandwidths, Bandwidths]  # l and b

_SHARED_VALUES, _SHARED_FOLDS = 4_000_000, 20  # the most first-step values to hold for all folds at once, and folds
_FIRSTS_AT_ONCE = 2**23  # the most values to hold for one fold
_PILOT_FOLDS = 5
_FULL_SCAN_ROWS = 3000  # with more, the criterion is smooth enough to walk down
# Distances from the plain estimator's bandwidths, in SCAN_STEP. The first all but smooths the covariates away.
_FULL_SCAN, _SHORT_SCAN = (10, 3, 2, 1, 0, -1, -2, -3), (10, 1, 0, -1)
_WIDEST_RATIO = 4  # beside a step this much wider the narrower hardly matters, and it would need a far finer grid


class PairCriterion:
    """Tries every l with every b, since all first steps of a fold go through one second step, as columns."""

    def __init__(self, selector: Selector, constraint: Constraint | None, degree: int) -> None:
        self.space, self.y, self.degree, self.scoring = selector.space, selector.y, degree, selector.scoring
        self.folds = selector.folds(selector.y, constraint)
        complementary = all(split.chosen is None for split in selector.splits)
        self._shares_points = selector.refitted is None and degree == 0 and complementary

    def __call__(self, pairs: list[Pair]) -> dict[Pair, float]:
        firsts = list(dict.fromkeys(l for l, _ in pairs))
        seconds = list(dict.fromkeys(b for _, b in pairs))
        most = max(2, _FIRSTS_AT_ONCE // len(self.y))
        table = np.vstack([self._table(firsts[i : i + most], seconds) for i in range(0, len(firsts), most)])
        return dict(zip(product(firsts, seconds), table.ravel().tolist(), strict=True))

    def _table(self, firsts: Sequence[Bandwidths], seconds: Sequence[Bandwidths]) -> np.ndarray:
        tol, losses = self.scoring.tol, np.zeros((len(firsts), len(seconds)))
        shared = self._first_steps_of_all_folds(firsts)
        for i, (train, test, fit, targets, weights, constraint) in enumerate(self.folds):
            if shared is None:
                plain = np.column_stack([fit.predict(Smoother(l, self.degree), fit.space.cloud, tol) for l in firsts])
            else:
                plain = shared[train, i]
            second = LocalFit(fit.space, plain if constraint is None else constraint.project(plain))
            held_out, mean = self.y[test], fit.space.mean(self.y[train])
            for j, b in enumerate(seconds):
                predictions = second.predict(Smoother(b, self.degree), targets, tol)
                losses[:, j] += sum_of_squares(self.scoring.residuals(predictions, held_out, mean), weights)
        return losses / self.folds.tested

    def _first_steps_of_all_folds(self, firsts: Sequence[Bandwidths]) -> np.ndarray | None:
        """(row, fold, l). A fold's sums are those of all rows with its test rows weighted 0, so they share each K."""
        n, count = len(self.y), len(self.folds.splits)
        if not self._shares_points or n * count * len(firsts) > _SHARED_VALUES or count > _SHARED_FOLDS:
            return None
        kept = np.ones((n, count))
        for i, split in enumerate(self.folds.splits):
            kept[split.test, i] = 0
        mean = self.y.mean()
        fit = LocalFit(self.space, np.hstack([kept, kept * (self.y - mean)[:, None]]))
        smooth = np.stack([fit.predict(Smoother(l, 0), self.space.cloud, self.scoring.tol) for l in firsts], axis=2)
        # Only a test row, which goes unused, can have no weight.
        with np.errstate(divide="ignore", invalid="ignore"):
            return mean + smooth[:, count:] / smooth[:, :count]


def best_pair(
    selector: Selector, given: list[Bandwidths | None], common: bool, degree: int, constraint: Constraint | None
) -> tuple[Pair, Trials]:
    """(l, b), searching for those of the two that are not `given`."""
    selector.announce(degree, FOLDS)
    space, scores = selector.space, Scores(PairCriterion(selector, constraint, degree))
    bounds = None if selector.grid else Bounds.of(space, common)
    if bounds is None:
        firsts, seconds = ([fixed] if fixed else selector.grid or [] for fixed in given)
        scores.of(list(product(firsts, seconds)))
    elif selector.pilot is None:
        _walk(scores, given, bounds, space.p, *_start(selector, degree, common))
    else:
        small = selector.on_pilot(_PILOT_FOLDS)
        few = constraint and constraint.subset(selector.pilot.groups[:, 0])
        rough = Scores(PairCriterion(small, few, degree))
        _walk(rough, given, bounds, space.p, *_start(small, degree, common))
        starts = np.log(rough.best)
        starts[:, : space.p] = np.maximum(starts, starts.max(axis=0) - np.log(_WIDEST_RATIO))[:, : space.p]
        # The criterion is all but flat here, and each candidate takes a pass over every fold.
        _walk(scores, given, bounds, space.p, starts, scan=(0, 0.5, -0.5), steps=())
    searched = [chosen for chosen, fixed in zip(scores.best, given, strict=True) if fixed is None]
    on_bound = np.any([selector.on_bound(chosen, bounds) for chosen in searched], axis=0)
    smoothers, errors = [Smoother(b, degree) for _, b in scores], selector.scoring.unscaled(scores.values())
    return scores.best, Trials(smoothers, errors, on_bound, first_bandwidths=[l for l, _ in scores])


def _start(selector: Selector, degree: int, common: bool) -> tuple[np.ndarray, Sequence[float]]:
    """Scan around the plain estimator's bandwidths, which also settle the ratios among covariates and each λ."""
    space, plain = selector.space, minimise(replace(selector, cv=None, refitted=None), degree, common)
    start = np.log(plain.scores.best.bandwidths)
    if not common or start[: space.p].min() < np.log(space.bulk.max()):
        return np.array([start, start]), _FULL_SCAN if len(space) < _FULL_SCAN_ROWS else _SHORT_SCAN
    # The plain estimator has smoothed everything away, but a narrower second step may show the external trend.
    start[: space.p] = np.log(space.bulk).mean()
    return np.array([start, start]), (*_FULL_SCAN, -4)


def _walk(
    scores: Scores[Pair],
    given: list[Bandwidths | None],
    bounds: Bounds,
    p: int,
    starts: np.ndarray,
    scan: Sequence[float],
    steps: Sequence[float] = (1, 0.5, 0.2),
) -> None:
    """Try the `scan` around the log bandwidths `starts`, walk downhill by the first of `steps`, and close in.

    Both count in SCAN_STEP, and move all continuous covariates together.
    """
    along = SCAN_STEP * (np.arange(starts.shape[1]) < p)

    def best_of(options: list[np.ndarray]) -> list[float]:
        firsts, seconds = (
            [fixed] if fixed else bounds.bandwidths(start + distances[:, None] * along)
            for fixed, start, distances in zip(given, starts, options, strict=True)
        )
        row, column = divmod(scores.of(list(product(firsts, seconds))).argmin(), len(seconds))
        return [options[0][row], options[1][column]]

    around = np.array([0, 1, -1])
    best = best_of([np.array(scan)] * 2)
    while steps and (moved := best_of([t + steps[0] * around for t in best])) != best:
        best = moved
    for step in steps[1:]:
        best = best_of([t + step * around for t in best])
