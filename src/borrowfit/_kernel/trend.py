"""The sources' means as a trend to smooth around, and the smoother that carries it to new rows."""

from dataclasses import replace

import numpy as np

from borrowfit._borrowing import Constraint
from borrowfit._borrowing.constraint import weigh
from borrowfit._linalg import ROUNDING

from .response import Denoised
from .smoothers import MAX_INFLATION, LocalFit, Smoother, Space
from .tuning.averaging import Trend
from .tuning.ladder import Ladder, degrees_for
from .tuning.selector import Selector

# A trend that explains less than this much of one row's variance is not worth a second response.
_NO_TREND = 1e-3
# A trend is followed closely enough once its squared errors sum to this much of one row's variance.
_CLOSE = 0.5
# Nor is it followed into detail that would take more than this share of the rows as parameters, such as a step.
_MOST_FREEDOM = 0.1


def followed_trend(
    selector: Selector, constraint: Constraint, shifted: Denoised, columns: np.ndarray, variance: float
) -> Trend | None:
    """None if the sources' means are all but flat beside `variance`, which is one row's."""
    y, space, values = selector.y, selector.space, _recalibrated(selector.space, constraint, shifted)
    rounding = 1e-24 * len(y) * np.square(y).mean()
    if len(y) * values.var() <= max(_NO_TREND * variance, rounding):
        return None
    fit, smoother = _unweighted(space, values, lasting=True), _follower(selector, values, columns, variance)
    # These are smoothed again, which can multiply their error by the sum of the weights' sizes.
    followed = fit.predict(smoother, space.cloud, selector.tol / MAX_INFLATION**0.5)
    # Every smoother fits a mean for itself, so that parameter is no extra.
    k = len(constraint.theta)
    return Trend(followed, (k - shifted.replaced) * (1 - 1 / k), fit, smoother)


def _unweighted(space: Space, values: np.ndarray, lasting: bool = False) -> LocalFit:
    """A trend is a known function of the covariates. Weights would remove no bias, and would cost the sums digits."""
    return LocalFit(replace(space, weights=None), values, lasting)


def _recalibrated(space: Space, constraint: Constraint, shifted: Denoised) -> np.ndarray:
    """The sources' own means, recalibrated to y*, and moved along G to agree with it."""
    y, basis = shifted.response, shifted.basis
    means = constraint.source_means
    means -= space.mean(means)
    sizes = np.sqrt(np.einsum("ij,ij->j", means, means))
    means = means[:, sizes > 0] / sizes[sizes > 0]
    level, weighted = space.mean(y), weigh(means, space.weights)
    values = level + means @ np.linalg.lstsq(weighted.T @ means, (y - level) @ weighted, rcond=ROUNDING)[0]
    return values + basis @ (weigh(y - values, space.weights) @ basis)


def _follower(selector: Selector, values: np.ndarray, columns: np.ndarray, variance: float) -> Smoother:
    """The simplest smoother in these columns that reproduces a trend, and so extends it beyond the rows.

    The sources themselves need not be defined there, or be smooth.
    """
    pilot, ladder = selector.pilot, Ladder(selector.space, ())
    space, target = (selector.space, values) if pilot is None else (pilot.space, pilot.means(values))
    fit, highest = _unweighted(space, target), max(degrees_for(selector.space))
    # First one plane through all the rows, then ever narrower windows. Categories that the sources use are kept apart.
    plane = ladder.diagonal(min(1, highest), columns, apart=True)[0]
    nodes = [plane, *ladder.diagonal(highest, columns, apart=True)]
    errors: dict[Smoother, float] = {}
    for smoother in map(ladder.smoother, dict.fromkeys(nodes)):
        fits, leverage = fit.left_out(smoother, selector.scoring.tol)
        if errors and leverage.mean() > _MOST_FREEDOM:
            break
        missed = space.mean(np.square((target - fits[:, 0]) * (1 - leverage)))
        errors[smoother] = float(np.nan_to_num(missed, nan=np.inf))
        if errors[smoother] * len(values) <= _CLOSE * variance:
            break
    return min(errors, key=errors.__getitem__)
