"""Dai and Shao's estimator: smooth at l, project onto the constraint (2.6), and smooth again at b (2.7)."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from borrowfit._borrowing.constraint import Constraint
from borrowfit._sums.cloud import Cloud

from .smoothers.local_fit import MAX_INFLATION, LocalFit
from .smoothers.mixture import Component, Mixture
from .smoothers.space import Smoother, Space
from .tuning.criteria import Scoring
from .tuning.search import SCAN_STEP, Bounds
from .tuning.splits import Folds, Split

Bandwidths = tuple[float, ...]
Projection = Callable[[np.ndarray], np.ndarray]

_SHARED_VALUES = 4_000_000  # the most first-step values to hold for all folds at once
_FIRSTS_AT_ONCE = 2**23  # and for one fold


def first_step(
    space: Space, y: np.ndarray, constraint: Constraint | None, smoother: Smoother, tol: float
) -> np.ndarray:
    """(2.6), so accurately that its error stays within half of `tol` through the second step."""
    if smoother.degree or space.kernel.name == "gaussian4":
        tol /= math.sqrt(MAX_INFLATION)
    if constraint is None:
        return LocalFit(space, y).predict(smoother, space.cloud, tol / 2)
    # The projection moves a row by at most the norm of its row of the basis times the norm of the errors.
    amplification = 1 + math.sqrt(len(y) * np.einsum("ij,ij->i", constraint.basis, constraint.basis).max())
    return constraint.project(LocalFit(space, y).predict(smoother, space.cloud, tol / 2 / amplification))


def fit(
    space: Space,
    y: np.ndarray,
    constraint: Constraint | None,
    first: Smoother,
    second: Smoother,
    tol: float,
    limits: tuple[float, float] | None,
) -> tuple[np.ndarray, Mixture]:
    """The first step's values, and the model (2.7) that smooths them."""
    values = first_step(space, y, constraint, first, tol)
    smoothed = LocalFit(space, values, lasting=True)
    return values, Mixture((Component(smoothed, second, 1.0),), tol / 2 * min(1, np.ptp(y) / smoothed.spans[0]), limits)


def objective(space: Space, y: np.ndarray, bandwidths: Bandwidths, mu: np.ndarray, tol: float) -> float:
    """(2.4), which at each row is the local variance of y plus the squared distance from its local mean."""
    centred = y - y.mean()
    fit = LocalFit(space, np.column_stack([centred, centred**2]))
    mean, square = fit.predict(Smoother(bandwidths, 0), space.cloud, tol / 100).T
    return float((square - mean**2 + (mu - y.mean() - mean) ** 2).sum())


class _Fold(NamedTuple):
    train: np.ndarray
    plain: LocalFit
    project: Projection
    targets: Cloud
    held_out: np.ndarray
    mean: np.ndarray


class PairCriterion:
    """(2.12) for every l with every b. All first steps of a fold go through one second step, as columns."""

    def __init__(
        self,
        split: Callable[[np.ndarray, np.ndarray], tuple[Space, Cloud]] | None,
        y: np.ndarray,
        space: Space,
        constraint: Constraint | None,
        splits: list[Split],
        degree: int,
        scoring: Scoring,
    ) -> None:
        """`split` gives a fold's training space and test points, where those are not simply rows of `space`."""
        self.space, self.y, self.degree, self.scoring = space, y, degree, scoring

        def prepare(train: np.ndarray, test: np.ndarray) -> _Fold:
            fold, targets = (split or space.split)(train, test)
            project = (lambda mu: mu) if constraint is None else constraint.subset(train).project
            return _Fold(train, LocalFit(fold, y[train]), project, targets, y[test], y[train].mean(keepdims=True))

        self.folds = Folds(splits, len(y), prepare)
        self._shares_points = split is None and degree == 0 and all(s.chosen is None for s in splits)

    def __call__(self, firsts: Sequence[Bandwidths], seconds: Sequence[Bandwidths]) -> np.ndarray:
        most = max(2, _FIRSTS_AT_ONCE // len(self.y))
        return np.vstack([self._table(firsts[i : i + most], seconds) for i in range(0, len(firsts), most)])

    def _table(self, firsts: Sequence[Bandwidths], seconds: Sequence[Bandwidths]) -> np.ndarray:
        tol, losses = self.scoring.tol, np.zeros((len(firsts), len(seconds)))
        shared = self._first_steps_of_all_folds(firsts)
        for i, fold in enumerate(self.folds):
            space = fold.plain.space
            if shared is None:
                plain = np.column_stack(
                    [fold.plain.predict(Smoother(l, self.degree), space.cloud, tol) for l in firsts]
                )
            else:
                plain = shared[fold.train, i]
            second = LocalFit(space, fold.project(plain))
            for j, b in enumerate(seconds):
                predictions = second.predict(Smoother(b, self.degree), fold.targets, tol)
                losses[:, j] += self.scoring.loss(predictions, fold.held_out, fold.mean)
        return losses / self.folds.tested

    def _first_steps_of_all_folds(self, firsts: Sequence[Bandwidths]) -> np.ndarray | None:
        """(row, fold, l). A fold's sums are those of all rows with its test rows weighted 0, so they share each K."""
        n, count = len(self.y), len(self.folds.splits)
        if not self._shares_points or n * count * len(firsts) > _SHARED_VALUES or count > 20:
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


class PairSearch:
    """The pairs (l, b) tried so far."""

    def __init__(self, criterion: PairCriterion) -> None:
        self.criterion = criterion
        self.scores: dict[tuple[Bandwidths, Bandwidths], float] = {}

    @property
    def best(self) -> tuple[Bandwidths, Bandwidths]:
        return min(self.scores, key=self.scores.__getitem__)

    def score(self, firsts: Sequence[Bandwidths], seconds: Sequence[Bandwidths]) -> np.ndarray:
        new = [(l, b) for l in firsts for b in seconds if (l, b) not in self.scores]
        if new:
            rows, columns = (list(dict.fromkeys(part)) for part in zip(*new, strict=True))
            for l, scores in zip(rows, self.criterion(rows, columns).tolist(), strict=True):
                self.scores.update(zip([(l, b) for b in columns], scores, strict=True))
        return np.array([[self.scores[l, b] for b in seconds] for l in firsts])

    def run(
        self,
        given: Sequence[Bandwidths | None],
        starts: np.ndarray,
        bounds: Bounds,
        scan: np.ndarray,
        steps: list[float],
    ) -> None:
        """Try the `scan` around the log bandwidths `starts`, walk downhill by the first of `steps`, and close in.

        Both count in SCAN_STEP, and move all continuous covariates together.
        """
        along = SCAN_STEP * (np.arange(starts.shape[1]) < self.criterion.space.p)

        def best_of(options: list[np.ndarray]) -> list[float]:
            pools = [
                [fixed] if fixed else list(map(tuple, np.exp(np.clip(start + t[:, None] * along, *bounds)).tolist()))
                for fixed, start, t in zip(given, starts, options, strict=True)
            ]
            scores = self.score(*pools)
            return [t[i] for t, i in zip(options, np.unravel_index(scores.argmin(), scores.shape), strict=True)]

        around = np.array([0, 1, -1])
        best = best_of([scan, scan])
        while steps and (moved := best_of([t + steps[0] * around for t in best])) != best:
            best = moved
        for step in steps[1:]:
            best = best_of([t + step * around for t in best])
