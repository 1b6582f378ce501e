"""The external models refitted to the internal study, to first order in ψ and in each row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from borrowfit._borrowing.moments import Moments, added
from borrowfit._models.glm.columns import gram_of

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
    outer: np.ndarray  # The sum of squares of each row's part in θ, at fixed ψ.
    cross: np.ndarray | None  # Its products with the row's part in the coefficients, by coefficient.
    external: np.ndarray  # V.
    bread: np.ndarray

    @classmethod
    def at(
        cls,
        psi: np.ndarray,
        population: Population,
        moments: Moments,
        start: np.ndarray | None = None,
        coef_influence: np.ndarray | None = None,
    ) -> Self:
        """A refit to the responses moves with the coefficients, and needs their rows' influence."""
        (mean, weights), reported = population.means(psi), moments.reported
        theta = moments.solve(mean, weights, free=np.ones_like(reported), start=start)
        variance = 0.0 if population.observed else population.rows.family.variance(mean)
        sums = moments.sums(theta, mean, weights, variance)
        bread, totals = -moments.inverse(sums.jacobian)[reported], []
        for rows, piece in moments.pieces():
            a, c = piece.parts(theta)
            u = a * mean[rows, None] - c
            if weights is not None:
                u *= weights[rows, None]
            cross = 0 if coef_influence is None else coef_influence[rows].T @ u
            totals.append((population.part(rows).sensitivity(psi, a, c), gram_of(u), cross))
        sensitivity, outer, cross = added(totals)
        return cls(
            theta,
            (theta - moments.coef)[reported],
            bread @ sensitivity.T,
            bread @ outer @ bread.T,
            None if coef_influence is None else cross @ bread.T,
            moments.covariance(theta, mean, variance, weights, sums),
            bread,
        )

    def covariance(self, coef_cov: np.ndarray) -> np.ndarray:
        """Of `difference`. If the refit had the coefficients' influence, `coef_cov` is its sum of squares."""
        slope = self.slope[:, : len(coef_cov)]
        total = self.outer + slope @ coef_cov @ slope.T + self.external
        return total if self.cross is None else total + slope @ self.cross + (slope @ self.cross).T
