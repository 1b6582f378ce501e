"""From estimates to their limits, for averages and for comparisons of two."""

from typing import Any, NamedTuple

import numpy as np

from borrowfit._models.glm.families import LINKS

from .coefficients import standard_errors

_SPENT = 1e-12  # A risk this near to 0 or 1 has lost its error to rounding, and so could be anything.


class Averages(NamedTuple):
    """A mean for each setting."""

    means: np.ndarray
    covariance: np.ndarray
    shifts: Any = 0.0  # From each mean to its interval's centre, which the covariance describes.


def margins(shifts: Any, errors: Any, quantile: Any) -> np.ndarray:
    """From estimates to their lower and upper limits. However far an interval is shifted, it holds its estimate."""
    return np.array([np.minimum(shifts - quantile * errors, 0), np.maximum(shifts + quantile * errors, 0)])


def limits_of(averages: Averages, link: str, quantile: float) -> np.ndarray:
    """Set on the link's scale, so that they stay in range."""
    means, covariance, shifts = averages
    reach, slopes = margins(shifts, standard_errors(covariance), quantile), _slopes(means, link)
    if link == "identity" or (link == "log" and not slopes.all()):
        return means + reach
    inside = slopes > 0
    steps = (reach / np.where(inside, slopes, 1)).clip(-100, 100)
    if link == "log":
        return means * np.exp(steps)
    ends = LINKS[link].mean(LINKS[link].predictor(np.where(inside, means, 0.5)) + steps)
    return np.where(inside, ends, (means + reach).clip(0, 1))


def least_margins(averages: Averages, link: str, quantile: float, of_logarithms: bool) -> np.ndarray:
    """How far the interval for the first mean less the second must reach, if either is barely known.

    Beyond the data a model's risk can run to 0 or 1, where the link is flat and the δ method sees no error. So each
    mean's own limits are combined, by the method of variance estimates recovery (MOVER).
    """
    means, covariance, _ = averages
    errors, slopes = standard_errors(covariance), _slopes(means, link)
    if link == "identity" or (link == "log" and not slopes.all()):
        return np.zeros(2)
    spent = (slopes < _SPENT) & (link != "log")
    on_link = np.divide(errors, slopes, out=np.full(2, np.inf), where=~spent)
    # The δ method serves up to a standard error of 1 on the link's scale. Giving way gradually keeps a band smooth.
    if not (share := np.clip(on_link.max() - 1, 0, 1)):
        return np.zeros(2)
    ends = np.where(spent, [[0], [1]], limits_of(averages, link, quantile))
    reach = np.abs(np.log((ends / means).clip(1e-100)) if of_logarithms else ends - means).clip(max=1e100)
    first, second = reach[:, 0], reach[::-1, 1]
    correlation = covariance[0, 1] / errors.prod() if errors.prod() and not spent.any() else 0
    return share * np.sqrt((first**2 + second**2 - 2 * correlation * first * second).clip(0)) * [-1, 1]


def _slopes(means: np.ndarray, link: str) -> np.ndarray:
    """Of the means in the link, or 0 at an end of their range."""
    if link in ("identity", "log"):
        return means.clip(0) if link == "log" else np.ones(len(means))
    inside = (means > 0) & (means < 1)
    return inside * LINKS[link].slope(LINKS[link].predictor(np.where(inside, means, 0.5)))
