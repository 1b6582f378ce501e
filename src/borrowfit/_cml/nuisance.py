"""Parameters besides the coefficients, which only the sources can inform."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from borrowfit._borrowing import Unknowns


@dataclass(frozen=True)
class Nuisance:
    """The entries of ψ after the coefficients are `centre + axes @ z`. The first `n_vague` of z are standard normal."""

    centre: np.ndarray
    axes: np.ndarray
    n_vague: int
    z: np.ndarray
    theta: np.ndarray | None = None  # The external models refitted near z, on standardized axes.
    slope: np.ndarray | None = None  # Of its reported entries in z.

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0), np.empty((0, 0)), 0, np.empty(0))

    def psi(self, coef: np.ndarray) -> np.ndarray:
        return np.concatenate([coef, self.centre + self.axes @ self.z])

    def unknowns(self, slope: np.ndarray) -> Unknowns:
        """For a gap with this slope in those entries of ψ."""
        return Unknowns(slope @ self.axes, self.z, np.arange(len(self.z)) < self.n_vague)
