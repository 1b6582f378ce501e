"""The slides' log pseudo-likelihood for a random sample, with uncertain and unreported external coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._external.equations import Equations, ScoreEquations
from .._glm.row_sums import Constraint, Curvature, Observations, RowSums, row_sums
from .constraint_term import general_row_sums
from .saddle import Local


@dataclass(frozen=True)
class Population:
    """Rows that share one set of masses, and the constraints on them. `places` locates each one's θ in the stack."""

    rows: Observations
    blocks: list[Equations]
    places: list[np.ndarray]

    def sums(self, point: np.ndarray, **options: Any) -> RowSums:
        """By the fused pass, if it knows every block."""
        fused = [Constraint(b.g, b.family, b.offset) for b in self.blocks if isinstance(b, ScoreEquations)]
        if len(fused) == len(self.blocks):
            return row_sums(self.rows, point, fused, **options)
        return general_row_sums(self.rows, point, self.blocks, **options)


class Objective:
    """Σ log f(y | x; β) − Σ log(1 − λᵀu(β, θ)) − |δ|²/2 as a function of (β, δ, ν, λ), where θ = centre + axes (δ, ν).

    The axes of δ are a square root of V, so that exact values and a singular V need no inverse. Those of ν span the
    unreported coefficients, which carry no penalty.
    """

    def __init__(
        self,
        populations: Sequence[Population],
        centre: np.ndarray,
        uncertain_axes: np.ndarray,
        free_axes: np.ndarray,
        dispersion: float,
        n_threads: int,
    ) -> None:
        k, q = populations[0].rows.x.shape[1], len(centre)
        self.populations, self.dispersion, self.n_threads = populations, dispersion, n_threads
        self.n_informed, self.n_parameters = k + uncertain_axes.shape[1], k + q
        self.n_multipliers = q
        self.penalised = np.arange(k, self.n_informed)
        self.origin = np.concatenate([np.zeros(k), centre, np.zeros(q)])
        self.axes = np.eye(k + 2 * q)
        self.axes[k : k + q, k : k + q] = np.hstack([uncertain_axes, free_axes])
        # The pass takes (β, λ₁, θ₁, λ₂, θ₂, ...).
        orders = [
            np.concatenate([np.arange(k), *(start + place for place in p.places for start in (k + q, k))])
            for p in populations
        ]
        self.maps = [(self.origin[order], self.axes[order]) for order in orders]
        self.pearson = np.nan

    def natural(self, point: np.ndarray) -> list[np.ndarray]:
        """β, θ and λ."""
        return np.split(self.origin + self.axes @ point, [len(point) - 2 * self.n_multipliers, self.n_parameters])

    def __call__(self, point: np.ndarray, curvature: Curvature = "observed") -> Local:
        """Also sets `pearson`, the internal rows' statistic at this point."""
        delta = point[self.penalised]
        value, gradient, hessian = -delta @ delta / 2, np.zeros(len(point)), np.zeros((len(point), len(point)))
        gradient[self.penalised] = -delta
        hessian[self.penalised, self.penalised] = 1 if curvature == "outer" else -1
        for population, (origin, axes) in zip(self.populations, self.maps, strict=True):
            sums = population.sums(
                origin + axes @ point, dispersion=self.dispersion, curvature=curvature, n_threads=self.n_threads
            )
            value += sums.value
            gradient += sums.gradient @ axes
            hessian += axes.T @ sums.hessian @ axes
            if population.rows.y is not None:
                self.pearson = sums.pearson
        return Local(point, value, gradient, hessian)
