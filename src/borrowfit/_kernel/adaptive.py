"""The default estimator: an average of smoothers, of a response that external information has made less noisy."""

from typing import NamedTuple

import numpy as np

from borrowfit._borrowing.constraint import Constraint

from .borrowing import follower, trend_values
from .intervals.robust import Robust
from .smoothers.local_fit import LocalFit
from .smoothers.mixture import Component, Mixture
from .smoothers.space import Smoother
from .tuning.averaging import Average, Averager
from .tuning.selector import Selector, Trials

# A trend that explains less than this much of one row's variance is not worth a second response.
_NO_TREND = 1e-3


class Fitted(NamedTuple):
    model: Mixture
    trials: Trials | None
    robust: Robust


def fit_single(
    selector: Selector, y: np.ndarray, smoother: Smoother, trials: Trials | None, constraint: Constraint | None
) -> Fitted:
    """One smoother, of y or y*."""
    space = selector.space
    robust = Robust(space, y, {smoother: 1.0}, constraint, selector.tol)
    fit = LocalFit(space, y if robust.shifted is None else robust.shifted.response, lasting=True)
    return Fitted(_mixture(selector, y, [Component(fit, smoother, 1.0)]), trials, robust)


def fit_average(averager: Averager, y: np.ndarray, constraint: Constraint | None, columns: np.ndarray) -> Fitted:
    """`columns` marks those of the space that the sources use."""
    selector, space = averager.selector, averager.selector.space
    selector.announce(averager.degrees[len(averager.degrees) // 2], 1 if constraint is None else 2)
    plain = averager.average(y)
    weights = {candidate.smoother: weight for candidate, weight in plain.weights.items()}
    robust = Robust(space, y, weights, constraint, selector.tol, plain.noise)
    if constraint is None or robust.shifted is None:
        fit = LocalFit(space, y, lasting=True)
        return Fitted(
            _mixture(selector, y, [Component(fit, *item) for item in weights.items()]), _trials(averager, plain), robust
        )

    response, variance = robust.shifted.response, float(robust.noise.mean())
    trend, extension = trend_values(constraint, robust.shifted), None
    if len(y) * trend.values.var() > max(_NO_TREND * variance, 1e-24 * len(y) * np.square(y).mean()):
        fit = LocalFit(space, trend.values, lasting=True)
        extension = Component(fit, follower(selector, trend.values, columns, variance), 0)
        trend = trend._replace(values=fit.predict(extension.smoother, space.cloud, selector.tol / 20))
    found = averager.average(response, trend if extension else None, plain.seeds + averager.wide_seeds(columns, plain))
    used = {candidate.around_trend for candidate in found.weights}
    fits = {around: LocalFit(space, response - trend.values if around else response, lasting=True) for around in used}
    components = [Component(fits[c.around_trend], c.smoother, w, c.around_trend) for c, w in found.weights.items()]
    share = sum(component.weight for component in components if component.around_trend)
    extension = extension._replace(weight=share) if extension and share else None
    return Fitted(_mixture(selector, y, components, extension), _trials(averager, found), robust)


def _mixture(selector: Selector, y: np.ndarray, components: list[Component], trend: Component | None = None) -> Mixture:
    spans = sum(part.weight * part.fit.spans[0] for part in (*components, *([trend] if trend else [])))
    # The trend's own error at the rows takes the rest of tol.
    low, high, _ = selector.space.targets(y[:, None]).summary
    tol = selector.tol * min(1, (high[0] - low[0] or 1) / spans) / (2 if trend else 1)
    return Mixture(tuple(components), tol, selector.limits, trend)


def _trials(averager: Averager, found: Average) -> Trials:
    smoothers, around = zip(*found.trials, strict=True)
    bandwidths, degrees = map(np.array, zip(*smoothers, strict=True))
    errors = averager.selector.scoring.unscaled([trial.error for trial in found.trials.values()])
    return Trials(bandwidths, degrees, errors, np.zeros(0), around_trend=np.array(around) if any(around) else None)
