"""Intervals for an additive fit: a sandwich whose meat includes the penalty, which stands for the smoothing's bias."""

from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np
from scipy import sparse

from borrowfit._borrowing.constraint import weigh
from borrowfit._kernel.additive import Additive, Fit
from borrowfit._kernel.smoothers import Space
from borrowfit._linalg import at_least, solve_symmetric
from borrowfit._models.influence import Influence
from borrowfit._results.limits import Averages
from borrowfit._sampling.sampling import Sampling

from .limits import Interval, student_quantile, widened

_PRIOR_ROWS = 8.0  # degrees of freedom that the overall noise lends to each local estimate of it


class AdditiveIntervals:
    """Made when an interval is first asked for, as many fits never need one."""

    def __init__(self, additive: Additive, space: Space, sampling: Sampling) -> None:
        fit = additive.fit
        self.additive, self.space = additive, space
        inverse, prior = fit.solution.inverse, fit.dispersion * fit.rows.design_effect * np.diag(fit.solution.penalty)
        meats = [_meat(fit, joint) + prior for joint in _score_covariances(fit, sampling)]
        smoothness = fit.smoothness_covariance()
        self.covariances = [inverse @ meat @ inverse + smoothness for meat in meats]
        self.row_information = fit.last.information[0, 0] / len(space)
        self.values = {j: np.unique(space.cloud.points[:, j]) for j in additive.sizes if j < space.p}
        self.freedom = min(sampling.freedom, max(space.effective_size - additive.freedom, 1))

    def at(self, points: np.ndarray, quantile: float, binary: bool) -> Interval:
        additive, fit = self.additive, self.additive.fit
        predictor = fit.model.at(points, fit.solution.coef)
        # A few clusters can agree by chance, so they are never taken to be better than independent rows.
        variance = np.max([fit.model.forms(points, covariance) for covariance in self.covariances], axis=0)
        error = np.sqrt(variance.clip(0) + sum(stray**2 for _, stray in self._strays(points)))
        freedom = np.full(len(points), self.freedom)
        if not binary:
            # The noise near a point is known only from the rows that bear on it.
            rows = 1 / (fit.model.forms(points, fit.solution.inverse) * self.row_information).clip(1e-300)
            freedom = np.minimum(freedom, _PRIOR_ROWS + 2 * rows)
        reach = student_quantile(quantile, freedom) if not binary or self.space.n_clusters else quantile
        lower, upper = additive.mean_at(predictor - reach * error), additive.mean_at(predictor + reach * error)
        se = additive.steepness(predictor) * error
        interval = additive.mean_at(predictor), se, lower, upper
        if not binary:
            return interval
        # In a tail the log odds are extrapolated, and an event for each degree of freedom would not show.
        unseen = max(quantile, additive.freedom) / (self.space.effective_size + quantile**2)
        estimate, se, lower, upper = widened(interval, np.full(1, unseen**2), quantile)
        return estimate, np.minimum(se, 0.5), lower, upper

    def over(self, settings: Iterable[np.ndarray], shares: np.ndarray) -> Averages:
        """Each setting has a point for each share."""
        additive, fit, means, slopes, strays = self.additive, self.additive.fit, [], [], []
        for points in settings:
            predictor = fit.model.at(points, fit.solution.coef)
            weights = shares * additive.steepness(predictor)
            means.append(shares @ additive.mean_at(predictor))
            slopes.append(fit.model.totals(points, weights[:, None])[:, 0])
            # Points that are nearest to the same value stray together.
            totals = [np.bincount(at, weights * stray, len(self.space)) for at, stray in self._strays(points)]
            strays.append(sparse.csr_array(np.concatenate([[0.0], *totals])[None]))
        loadings, unseen = np.array(slopes), sparse.vstack(strays)
        covariance = reduce(at_least, [loadings @ each @ loadings.T for each in self.covariances])
        return Averages(np.array(means), covariance + (unseen @ unseen.T).toarray())

    def _strays(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each number, the place of its nearest value in the rows, and how far its effect may stray from there.

        That is one standard deviation of the effect for each of the number's, which allows for targets beyond the data
        and between a few doses.
        """
        space = self.space
        for column, values in self.values.items():
            x = points[:, column]
            above = np.searchsorted(values, x).clip(1, len(values) - 1)
            nearest = above - (x - values[above - 1] < values[above] - x)
            distance = (x - values[nearest]) / (space.bulk[column] * space.units[column])
            yield nearest, np.sqrt(max(self.additive.sizes[column], 0)) * distance.clip(-1e50, 1e50)


def _score_covariances(fit: Fit, sampling: Sampling) -> Iterator[np.ndarray]:
    """Of the noise's sums with the model's columns and then with G: in independent rows, and in any clusters."""
    rows = fit.rows
    basis = np.empty((len(rows.y), 0)) if rows.known is None else (rows.known.basis.T * rows.spread).T
    # A residual shows only the part of a row's noise that the fit did not follow.
    followed = fit.leverages() * fit.dispersion * fit.variances * rows.spread
    noise = weigh(weigh((fit.residuals + rows.excess) ** 2 + followed, rows.weights), rows.weights)
    cross, own = fit.model.sums(rows.points, weigh(basis, noise), noise)
    yield np.block([[own, cross], [cross.T, basis.T @ weigh(basis, noise)]])
    if sampling.clusters is not None:
        yield _clustered(fit, basis, sampling)


def _meat(fit: Fit, joint: np.ndarray) -> np.ndarray:
    """The covariance of the equations that the coefficients solve, with any sources' part in them."""
    known, width = fit.rows.known, fit.model.width
    own, cross, along = joint[:width, :width], joint[:width, width:], joint[width:, width:]
    if known is None:
        return own
    # The noise along G is what the sources remove, what they leave, and nothing else is touched.
    carried = solve_symmetric(along, cross.T).T
    removed = carried - fit.last.slopes @ fit.last.whiten
    left = removed + fit.last.slopes @ (np.eye(len(along)) + known.surplus) @ fit.last.whiten
    remaining = known.kept @ along @ known.kept.T
    saved = at_least(along - remaining, 0 * along)
    return own - carried @ cross.T + left @ remaining @ left.T + removed @ saved @ removed.T


def _clustered(fit: Fit, basis: np.ndarray, sampling: Sampling) -> np.ndarray:
    rows, model = fit.rows, fit.model
    scores, roots = weigh(fit.residuals + rows.excess, rows.weights), np.sqrt(weigh(fit.variances, rows.weights))
    identity = np.eye(model.width)

    def terms(part: slice) -> np.ndarray:
        return weigh(np.hstack([model.at(rows.points[part], identity), basis[part]]), scores[part])

    def factor(part: slice) -> np.ndarray:
        # The penalty is information that no cluster holds.
        design = weigh(model.at(rows.points[part], identity), roots[part])
        return np.vstack([design, np.diag(np.sqrt(fit.solution.penalty * len(design) / len(scores)))])

    return sampling.covariance(Influence(terms, np.eye(model.width + basis.shape[1]), factors=(factor,)))
