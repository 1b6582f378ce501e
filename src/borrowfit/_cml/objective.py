"""The slides' log pseudo-likelihood, with uncertain and unreported external coefficients."""

import numpy as np

from borrowfit._borrowing.moments import Moments
from borrowfit._models.glm.row_sums import Curvature

from .case_control.nuisance import Nuisance
from .population import Population
from .problem import Problem
from .saddle import Local


class Objective:
    """Σ log f(y | x; β) − Σ log(1 − λᵀu) − |δ|²/2 − |z_vague|²/2 as a function of (β, δ, z, ν, λ).

    θ = centre + `root` δ + ν, where `root` is a square root of V, so that exact values and a singular V need no
    inverse. ν holds the unreported coefficients, which carry no penalty, and z the selection's parameters.

    Rows keep the weights that the starting z_vague gives them, and its effect reaches θ to first order. Otherwise the
    search would chase weights that merely make the constraints noisy.
    """

    def __init__(
        self,
        problem: Problem,
        moments: Moments,
        nuisance: Nuisance,
        centre: np.ndarray,
        root: np.ndarray,
        dispersion: float,
    ) -> None:
        k, q, width = problem.rows.x.shape[1], len(centre), problem.population.width
        self.dispersion, self.pearson = dispersion, np.nan
        self.delta = slice(k, k + len(root))
        self.z = slice(self.delta.stop, self.delta.stop + len(nuisance.z))
        self.n_informed, self.n_parameters, self.width = self.z.start + nuisance.n_vague, width + q, width
        self.penalised = np.arange(k, self.n_informed)
        self.origin = np.concatenate([np.zeros(k), nuisance.centre, centre, np.zeros(q)])
        self.axes, identity = np.eye(width + 2 * q), np.eye(q)
        self.axes[k : width + q] = 0
        self.axes[k:width, self.z] = nuisance.axes
        self.axes[width : width + q, self.delta] = identity[:, moments.reported] @ root
        self.axes[width : width + q, self.z.stop : width + q] = identity[:, ~moments.reported]
        self.to_psi, self.psi_origin = self.axes[:width].copy(), self.origin[:width].copy()
        if nuisance.slope is not None:
            vague, start = slice(self.z.start, self.n_informed), nuisance.z[: nuisance.n_vague]
            moved = -identity[:, moments.reported] @ nuisance.slope[:, : nuisance.n_vague]
            self.origin[: width + q] += np.concatenate([self.to_psi[:, vague] @ start, -moved @ start])
            self.axes[:width, vague], self.axes[width : width + q, vague] = 0, moved
        # The pass takes (ψ, λ₁, θ₁, λ₂, θ₂, ...).
        places = (start + np.arange(q)[b.columns] for b in moments.blocks for start in (width + q, width))
        order = np.concatenate([np.arange(width), *places])
        self.parts: list[tuple[Population, Moments | None, np.ndarray]] = [(problem.population, moments, order)]
        if problem.population.rows is not problem.rows:
            self.parts.append((Population(problem.rows), None, np.arange(k)))

    def natural(self, point: np.ndarray) -> list[np.ndarray]:
        """ψ, θ and λ, as the rows see them."""
        return np.split(self.origin + self.axes @ point, [self.width, self.n_parameters])

    def __call__(self, point: np.ndarray, curvature: Curvature = "observed") -> Local:
        """Also sets `pearson`, the internal rows' statistic at this point."""
        delta, natural = point[self.penalised], self.origin + self.axes @ point
        value, gradient, hessian = -delta @ delta / 2, np.zeros(len(point)), np.zeros((len(point), len(point)))
        gradient[self.penalised] = -delta
        hessian[self.penalised, self.penalised] = 1 if curvature == "outer" else -1
        for population, moments, order in self.parts:
            sums = population.sums(natural[order], moments, dispersion=self.dispersion, curvature=curvature)
            axes = self.axes[order]
            value += sums.value
            gradient += sums.gradient @ axes
            hessian += axes.T @ sums.hessian @ axes
            if population.rows.y is not None:
                self.pearson = sums.pearson
        return Local(point, value, gradient, hessian)
