"""How the adaptive method uses a constraint: to cancel part of the noise in y, and as a trend to smooth around."""

from typing import NamedTuple

import numpy as np

from borrowfit._borrowing.constraint import Constraint
from borrowfit._linalg import ROUNDING, clipped_ratio, whitening

from .smoothers.local_fit import LocalFit
from .smoothers.space import Smoother
from .tuning.averaging import Trend
from .tuning.ladder import Ladder, degrees_for
from .tuning.selector import Selector

# A trend is followed closely enough once its squared errors sum to this much of one row's variance.
_CLOSE = 0.5
# Nor is it followed into detail that would take more than this share of the rows as parameters, such as a step.
_MOST_FREEDOM = 0.1


class Shift(NamedTuple):
    """y* = y − G W gap, where gap = Gᵀy − Σc has covariance T, and W = A T⁻¹ regresses the noise Gᵀε on it."""

    response: np.ndarray  # y*
    basis: np.ndarray  # G
    gain: np.ndarray  # W
    gap_covariance: np.ndarray  # T
    exposure: np.ndarray  # the gap moves by this times Gᵀε: the identity, less what shared rows do to the source


def shift(constraint: Constraint, y: np.ndarray, noise: np.ndarray) -> Shift:
    """`noise` estimates each row's variance."""
    basis, total = constraint.basis, constraint.gap_covariance
    moved = constraint.exposed_basis
    cross = (basis.T * noise) @ moved
    # A direction in which y has no spread, such as a group without events, still has the sources' error.
    whole = whitening(total, noise.mean())
    # Both matrices are estimates, and the noise cannot be more than the whole.
    gain = clipped_ratio((cross + cross.T) / 2, whole, 0, 1)
    gap = y @ basis - constraint.target_total
    return Shift(y - basis @ (gain @ gap), basis, gain, total, moved.T @ basis)


def trend_values(constraint: Constraint, shifted: Shift) -> Trend:
    """The sources' own means, recalibrated to y*, and moved along G to agree with it."""
    y, basis = shifted.response, shifted.basis
    means = constraint.source_means
    means -= means.mean(axis=0)
    sizes = np.sqrt(np.einsum("ij,ij->j", means, means))
    means = means[:, sizes > 0] / sizes[sizes > 0]
    values = y.mean() + means @ np.linalg.lstsq(means.T @ means, (y - y.mean()) @ means, rcond=ROUNDING)[0]
    values += basis @ ((y - values) @ basis)
    # Every smoother fits a mean for itself, so that parameter is no extra.
    k = len(constraint.theta)
    return Trend(values, (k - np.trace(shifted.gain)) * (1 - 1 / k))


def follower(selector: Selector, values: np.ndarray, columns: np.ndarray, variance: float) -> Smoother:
    """The simplest smoother in these columns that reproduces a trend, and so extends it beyond the rows.

    The sources themselves need not be defined there, or be smooth.
    """
    pilot, space = selector.pilot, selector.space
    ladder, degrees = Ladder(space, ()), degrees_for(space)
    fit = LocalFit(space, values) if pilot is None else LocalFit(pilot.space, pilot.means(values))
    target = values if pilot is None else pilot.means(values)
    # Categories that the sources use are kept apart.
    nodes = [ladder.diagonal(degrees[:2][-1], columns, 99)[0], *ladder.diagonal(degrees[-1], columns, 99)]
    errors: dict[Smoother, float] = {}
    for smoother in map(ladder.smoother, dict.fromkeys(nodes)):
        fits, leverage = fit.left_out(smoother, selector.scoring.tol)
        if errors and leverage.mean() > _MOST_FREEDOM:
            break
        errors[smoother] = np.nan_to_num(np.mean(np.square((target - fits[:, 0]) * (1 - leverage))), nan=np.inf)
        if errors[smoother] * len(values) <= _CLOSE * variance:
            break
    return min(errors, key=errors.__getitem__)
