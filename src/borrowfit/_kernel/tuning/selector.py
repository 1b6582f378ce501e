"""From a rule for the bandwidths to the bandwidths themselves, with the record of what was tried."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import LeaveOneOut, PredefinedSplit
from sklearn.utils import check_random_state

from borrowfit._borrowing.constraint import Constraint
from borrowfit._kernel.embedding import Training
from borrowfit._kernel.smoothers.local_fit import LocalFit
from borrowfit._kernel.smoothers.space import Smoother, Space
from borrowfit._kernel.two_step import Bandwidths, PairCriterion, PairSearch
from borrowfit._sums.forecast import work_per_target

from .copies import originals
from .criteria import Criterion, Scoring, leave_one_out, over_splits
from .pilot import LARGE_SAMPLE, Pilot, condense
from .search import Bounds, minimise
from .splits import Split, canonical_order, draw_splits

_FOLDS = 10
_PASSES_PER_COLUMN = 20  # in a typical search
_PILOT_FOLDS = 5
_FULL_SCAN_ROWS = 3000  # with more, the criterion is smooth enough to walk down
# On large samples a search compares errors far larger than this, and gains much speed from it.
_LARGE_SAMPLE_TOL = 1e-4


class Trials(NamedTuple):
    """Each candidate's bandwidths by column of the space, and its cross-validated mean squared error."""

    bandwidths: np.ndarray
    degrees: np.ndarray
    errors: np.ndarray
    on_bound: np.ndarray  # for each continuous column, whether the best lies at an end of the range searched
    first_bandwidths: np.ndarray | None = None
    around_trend: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Selector:
    training: Training
    space: Space
    cv: Any
    grid: list[Bandwidths] | None
    random_state: Any
    tol: float
    limits: tuple[float, float] | None

    @cached_property
    def scoring(self) -> Scoring:
        tol = max(self.tol, _LARGE_SAMPLE_TOL) if self.tol and len(self.space) > LARGE_SAMPLE else self.tol
        return Scoring(tol, self.limits, float(np.ptp(self.training.y)) or 1.0)

    @cached_property
    def pilot(self) -> Pilot | None:
        return condense(self.space, self.training.y)

    @cached_property
    def splits(self) -> list[Split]:
        cv = min(_FOLDS, len(self.space)) if self.cv is None else self.cv
        return draw_splits(cv, self.space, self.training.y, self.random_state)

    def keeping_copies_together(self) -> "Selector":
        if self.cv is not None or (numbers := originals(self.space.cloud.points, self.training.y)) is None:
            return self
        in_order = pd.unique(numbers[canonical_order(self.space, self.training.y)])
        folds = np.empty_like(in_order)
        folds[in_order] = check_random_state(self.random_state).permutation(len(in_order)) % _FOLDS
        return replace(self, cv=PredefinedSplit(folds[numbers]))

    @property
    def leaves_one_out(self) -> bool:
        """Whether one pass gives the criterion. A transformer has to be refitted, so by default it gets folds."""
        n = len(self.space)
        each_row = self.cv is None or isinstance(self.cv, LeaveOneOut) or (isinstance(self.cv, int) and self.cv == n)
        return each_row and self.training.transformer is None

    def announce(self, degree: int, searches: float) -> None:
        """Give notice of work like that of this many searches, judged by a typical smoother."""
        space, p = self.space, self.space.p
        typical = Smoother((*(space.bulk * 2 * len(space) ** (-1 / (p + 4))), *[0.5] * len(space.levels)), degree)
        passes = searches * (len(self.grid) if self.grid else _PASSES_PER_COLUMN * (len(space.units) + 1))
        if self.pilot is not None and not self.grid:
            window = space.window(typical.bandwidths)
            rough, full = (len(s) * work_per_target(s.cloud, window, self.tol) for s in (self.pilot.space, space))
            passes = passes * rough / full + 2 * searches
        LocalFit(space, self.training.y).announce(typical, space.cloud, self.scoring.tol, passes)

    def criterion(self) -> Criterion:
        if self.leaves_one_out:
            return leave_one_out(self.space, self.training.y, self.scoring)
        return over_splits(self.training, self.space, self.splits, self.scoring)

    def single(self, rule: str, degree: int) -> tuple[Smoother, Trials]:
        self.announce(degree, 1)
        criterion, bounds = self.criterion(), None
        if self.grid is None:
            search = minimise(criterion, self.space, self.training.y, self.scoring, degree, rule == "cv-common")
            scores, bounds = search.scores, search.bounds
        else:
            candidates = [Smoother(bandwidths, degree) for bandwidths in self.grid]
            scores = dict(zip(candidates, criterion(candidates), strict=True))
        best = min(scores, key=scores.__getitem__)
        tried = np.array([smoother.bandwidths for smoother in scores])
        errors = self.scoring.unscaled(list(scores.values()))
        return best, Trials(tried, np.full(len(scores), degree), errors, self._on_bound(best.bandwidths, bounds))

    def pair(
        self, given: list[Bandwidths | None], per_covariate: bool, degree: int, constraint: Constraint | None
    ) -> tuple[tuple[Bandwidths, Bandwidths], Trials]:
        """(l, b) by (2.12), for those of the two that are not `given`."""
        self.announce(degree, _FOLDS)
        space, y, scoring = self.space, self.training.y, self.scoring
        split = None if self.training.transformer is None else partial(self.training.split, space)
        search = PairSearch(PairCriterion(split, y, space, constraint, self.splits, degree, scoring))
        bounds = None if self.grid else Bounds.of(space, common=not per_covariate)
        if bounds is None:
            search.score(*([fixed] if fixed else self.grid or [] for fixed in given))
        elif (pilot := self.pilot) is None:
            self._scan_pairs(search, given, per_covariate, bounds)
        else:
            splits = draw_splits(_PILOT_FOLDS, pilot.space, pilot.y, 0)
            few = constraint and constraint.subset(pilot.groups[:, 0])
            rough = PairSearch(PairCriterion(None, pilot.y, pilot.space, few, splits, degree, scoring))
            self._scan_pairs(rough, given, per_covariate, bounds)
            # The criterion is all but flat here, and each candidate takes a pass over every fold.
            starts = np.log(rough.best)
            # Beside a much wider step the narrower hardly matters, and it would need a far finer grid.
            starts[:, : space.p] = np.maximum(starts, starts.max(axis=0) - np.log(4))[:, : space.p]
            search.run(given, starts, bounds, np.array([0, 0.5, -0.5]), [])
        firsts, seconds = (np.array(part) for part in zip(*search.scores, strict=True))
        searched = [chosen for chosen, fixed in zip(search.best, given, strict=True) if fixed is None]
        on_bound = np.any([self._on_bound(chosen, bounds) for chosen in searched], axis=0)
        errors = scoring.unscaled(list(search.scores.values()))
        return search.best, Trials(seconds, np.full(len(errors), degree), errors, on_bound, firsts)

    def _scan_pairs(
        self, search: PairSearch, given: list[Bandwidths | None], per_covariate: bool, bounds: Bounds
    ) -> None:
        """Scan around the plain estimator's bandwidths, which also settle the ratios among covariates and each λ."""
        space, y, degree = search.criterion.space, search.criterion.y, search.criterion.degree
        plain = minimise(leave_one_out(space, y, self.scoring), space, y, self.scoring, degree, not per_covariate)
        start = np.log(plain.best.bandwidths)
        if per_covariate or (start - np.log(space.bulk.max()))[: space.p].min() < 0:
            scan = np.array([10, *range(3, -4, -1)]) if len(y) < _FULL_SCAN_ROWS else np.array([10, 1, 0, -1])
        else:
            # The plain estimator has smoothed everything away, but a narrower second step may show the external trend.
            start[: space.p], scan = np.log(space.bulk).mean(), np.array([10, *range(3, -5, -1)])
        search.run(given, np.array([start, start]), bounds, scan, [1, 0.5, 0.2])

    def _on_bound(self, bandwidths: Bandwidths, bounds: Bounds | None) -> np.ndarray:
        p = self.space.p
        if bounds is not None:
            return bounds.reached(bandwidths, p)
        tried = np.array(self.grid)[:, :p]
        below, above = (tried < bandwidths[:p]).any(axis=0), (tried > bandwidths[:p]).any(axis=0)
        return below != above
