"""The response that is smoothed: y, less the part of its noise that a constraint reveals."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from borrowfit._borrowing import Constraint
from borrowfit._linalg import clipped_ratio, whitening

from .smoothers import LocalFit, Narrow, Smoother, row_variances

VARIANCE_TOL = 100  # times tol: the relative error allowed in a variance
_MOST_CANCELLED = 0.99  # of a fit's variance, so that some is always left


class Denoised(NamedTuple):
    """y* = y − G W gap, where gap = Gᵀy − Σc has covariance T, and W = A T⁻¹ regresses the noise Gᵀε on it."""

    response: np.ndarray  # y*
    basis: np.ndarray  # G
    gain: np.ndarray  # W
    gap_covariance: np.ndarray  # T, and the doubt that is left about how far the populations differ
    exposure: np.ndarray  # the gap moves by this times Gᵀε: the identity, less what shared rows do to the source
    replaced: float  # how many of the response's degrees of freedom the sources take over


@dataclass(frozen=True, eq=False)
class Response:
    """From y to its noise, and so to y*. Each waits until it is needed: without a source, that is by an interval."""

    y: np.ndarray
    constraint: Constraint | None
    narrow: Narrow
    tol: float
    searched_noise: np.ndarray | None = None  # the estimate that a search left, if any

    @cached_property
    def noise(self) -> np.ndarray:
        """An estimate of each row's variance."""
        if self.searched_noise is not None:
            return self.searched_noise
        bandwidths, degree = self.narrow.smoother()
        line = Smoother(bandwidths, min(1, degree))
        fits, leverage = LocalFit(self.narrow.space, self.y).left_out(line, VARIANCE_TOL * self.tol)
        predictions = np.where(np.isnan(fits[:, 0]), self.y.mean(), fits[:, 0])
        return row_variances(self.y - predictions, np.nan_to_num(leverage))

    @cached_property
    def shifted(self) -> Denoised | None:
        constraint = self.constraint
        if constraint is None or not constraint.basis.shape[1]:
            return None
        basis, total, moved = constraint.basis, constraint.gap_covariance, constraint.exposed_basis
        cross = (basis.T * self.noise) @ moved
        # A direction in which y has no spread, such as a group without events, still has the sources' error.
        whole = whitening(total, self.noise.mean())
        # Both matrices are estimates, and the noise cannot be more than the whole.
        gain = clipped_ratio((cross + cross.T) / 2, whole, 0, 1)
        gap = self.y @ basis - constraint.target_total
        doubt = constraint.shift_covariance
        replaced = max(0, np.trace(gain - gain @ doubt @ whole.whiten @ whole.whiten.T))
        return Denoised(self.y - basis @ (gain @ gap), basis, gain, total + doubt, moved.T @ basis, replaced)

    def variance(self, noise: np.ndarray, weights: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Of ℓᵀy* = ℓᵀy − bᵀW gap, at each target, where `weights` is Σ ℓ² and `basis` is b = Gᵀℓ."""
        if (shifted := self.shifted) is None:
            return noise * weights
        gain = shifted.gain
        cancelled = 2 * noise * np.einsum("ji,ji->i", basis, gain @ shifted.exposure @ basis)
        borrowed = np.einsum("ji,ji->i", basis, gain @ shifted.gap_covariance @ gain.T @ basis)
        # `noise` is local and W is not, so bound the gain by cancelling all the noise along G.
        most = noise * np.minimum(np.einsum("ji,ji->i", basis, basis), _MOST_CANCELLED * weights)
        return noise * weights - np.minimum(cancelled - borrowed, most)

    @property
    def least_variance(self) -> float:
        """That of the mean of y*."""
        basis = np.zeros(0) if self.shifted is None else self.shifted.basis.mean(axis=0)
        return float(self.variance(np.full(1, self.noise.mean()), np.full(1, 1 / len(self.y)), basis[:, None])[0])
