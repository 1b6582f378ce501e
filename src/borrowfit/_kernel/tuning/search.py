"""The rules "cv" and "cv-common": scan, then refine, on the log scale."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from borrowfit._kernel.smoothers import LocalFit, Smoother

from .candidates import SCAN_STEP, WIDEST, Bounds, Scores, Trials, sum_of_squares
from .ranking import ranked_columns
from .selector import Selector
from .splits import Fold

_START_LAMBDA = 0.2  # other levels' weight while the continuous columns are scanned
# A scan ends at an error that is rising and this many times the best: variance has taken over, and only grows.
_PAST_THE_BEST = 1.1
# One bandwidth's trial moves, in SCAN_STEP. The last reaches the bound, where its covariate is smoothed away.
_MOVES = np.array([-3, -1.5, 1.5, 3, 100])
_AFTER_PILOT = 0.1  # a coarse precision, since each step then takes passes over a large sample


def plain_criterion(selector: Selector) -> Callable[[list[Smoother]], dict[Smoother, float]]:
    """Cross-validated mean squared errors."""
    space, y, scoring, leave_out = selector.space, selector.y, selector.scoring, selector.leaves_one_out
    # Leaving each row out in turn takes one pass, as a single fold that holds them all.
    every, mean = slice(None), space.mean(y)
    folds = [Fold(every, every, LocalFit(space, y), space.cloud, space.weights)] if leave_out else selector.folds(y)

    def errors(smoothers: list[Smoother]) -> dict[Smoother, float]:
        losses, tested = np.zeros(len(smoothers)), 0.0
        for _, test, fit, targets, weights, _ in folds:
            fits = (fit.predict(smoother, targets, scoring.tol, leave_out) for smoother in smoothers)
            losses += [sum_of_squares(scoring.residuals(each, y[test], mean), weights) for each in fits]
            tested += len(targets) if weights is None else weights.sum()
        return dict(zip(smoothers, losses / tested, strict=True))

    return errors


class Search:
    """The candidates tried so far at one degree, and ways to find better ones."""

    def __init__(self, selector: Selector, degree: int, common: bool) -> None:
        space, criterion = selector.space, plain_criterion(selector)
        self.space, self.degree, self.bounds = space, degree, Bounds.of(space, common)
        p, d = space.p, len(space.units)
        # Each row moves the columns that share one bandwidth.
        # A scan takes them in turn, and where it ends depends on their order.
        alone = np.eye(d)[ranked_columns(space, selector.y)]
        self.moves = np.vstack([np.arange(d) < p, alone[p:]]) if common else alone
        self.shape = np.append(np.zeros(p) if common else np.log(space.bulk), [math.log(_START_LAMBDA)] * (d - p))
        # The last digits depend on the number of threads, and differences would carry them into the bandwidths.
        self.scores = Scores[Smoother](lambda new: {s: float(f"{error:.10e}") for s, error in criterion(new).items()})

    def score(self, logs: np.ndarray) -> np.ndarray:
        return self.scores.of([Smoother(bandwidths, self.degree) for bandwidths in self.bounds.bandwidths(logs)])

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
            if scores[-1] > scores[0] > _PAST_THE_BEST * min(self.scores.values()):
                break
        for move in self.moves if len(self.moves) > 1 else ():
            steps = _MOVES * SCAN_STEP * (1 if move[:p].any() else 1.5)
            self.score(np.log(self.scores.best.bandwidths) + steps[:, None] * move)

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


def minimise(selector: Selector, degree: int, common: bool) -> Search:
    search = Search(selector, degree, common)
    if selector.pilot is None:
        search.scan()
        search.refine(np.log(search.scores.best.bandwidths))
    else:
        rough = minimise(selector.on_pilot(), degree, common)
        search.refine(np.log(rough.scores.best.bandwidths), precision=_AFTER_PILOT)
    return search


def best_smoother(selector: Selector, degree: int, common: bool) -> tuple[Smoother, Trials]:
    selector.announce(degree, 1)
    if selector.grid is None:
        search = minimise(selector, degree, common)
        scores, bounds = search.scores, search.bounds
    else:
        scores, bounds = Scores(plain_criterion(selector)), None
        scores.of([Smoother(bandwidths, degree) for bandwidths in selector.grid])
    on_bound = selector.on_bound(scores.best.bandwidths, bounds)
    return scores.best, Trials(list(scores), selector.scoring.unscaled(scores.values()), on_bound)
