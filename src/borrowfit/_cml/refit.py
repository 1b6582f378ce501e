"""The external models refitted to the internal study, to first order in ψ and in each row."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from .._external import Moments
from .population import Population


def solve_symmetric(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By the pseudo-inverse on a unit diagonal, since exact sources can repeat each other."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale = np.outer(*[np.where(scale > 0, scale, 1)] * 2)
    return np.linalg.pinv(matrix / scale, 1e-12, hermitian=True) / scale @ right


@dataclass(frozen=True)
class Refit:
    """On standardized axes. All but `theta` are for the reported parameters alone."""

    theta: np.ndarray
    difference: np.ndarray  # Refitted less reported.
    slope: np.ndarray  # ∂θ/∂ψ.
    influence: np.ndarray  # Each row's part in θ, at fixed ψ.
    external: np.ndarray  # V.
    bread: np.ndarray

    @classmethod
    def at(cls, psi: np.ndarray, population: Population, moments: Moments, start: np.ndarray | None = None) -> Self:
        (mean, weights), reported = population.means(psi), moments.reported
        theta = moments.solve(mean, weights, free=np.ones_like(reported), start=start)
        (a, c), jacobian = moments.parts(theta), moments.jacobian(theta, mean, weights)
        bread = -block_diag(*(np.linalg.pinv(jacobian[b.columns, b.columns], 1e-13) for b in moments.blocks))[reported]
        influence = bread @ (a * mean[:, None] - c).T
        if weights is not None:
            influence *= weights
        variance = 0.0 if population.observed else population.rows.family.variance(mean)
        slope = bread @ population.sensitivity(psi, a, c).T
        external = moments.covariance(theta, mean, variance, weights)
        return cls(theta, (theta - moments.coef)[reported], slope, influence.T, external, bread)

    def covariance(self, coef_cov: np.ndarray, coef_influence: np.ndarray | None = None) -> np.ndarray:
        """Of `difference`. A refit to the responses moves with the coefficients, and needs their rows' influence."""
        slope = self.slope[:, : len(coef_cov)]
        if coef_influence is None:
            return self.influence.T @ self.influence + slope @ coef_cov @ slope.T + self.external
        rows = self.influence + coef_influence @ slope.T
        return rows.T @ rows + self.external
