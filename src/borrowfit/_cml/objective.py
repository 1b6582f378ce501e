"""CML's log pseudo-likelihood, with uncertain and unreported external coefficients."""

from typing import Any, NamedTuple

import numpy as np

from borrowfit._borrowing import Evidence
from borrowfit._linalg import consecutive, multiplied
from borrowfit._models.glm import Curvature, row_sums

from .constraint_term import places_of
from .nuisance import Nuisance
from .problem import Problem
from .saddle import Local


class Places(NamedTuple):
    """Where each part lies in a point of the search. Those up to `free` have information of their own."""

    beta: slice
    delta: slice  # The errors in the reported values, standardized.
    vague: slice  # The nuisance parameters with a prior,
    free: slice  # and those without.
    unreported: slice
    multipliers: slice

    @classmethod
    def of(cls, k: int, reported: np.ndarray, nuisance: Nuisance) -> Places:
        n_free = len(nuisance.z) - nuisance.n_vague
        return cls(*consecutive([k, reported.sum(), nuisance.n_vague, n_free, (~reported).sum(), len(reported)]))

    def point(self, beta: np.ndarray, nuisance: Nuisance) -> np.ndarray:
        """With the other parts at zero."""
        point = np.zeros(self.multipliers.stop)
        point[self.beta] = beta
        point[self.vague], point[self.free] = np.split(nuisance.z, [nuisance.n_vague])
        return point


class Affine(NamedTuple):
    origin: np.ndarray
    axes: np.ndarray

    def __call__(self, point: np.ndarray) -> np.ndarray:
        return self.origin + self.axes @ point


class Objective:
    """Σ log f(y | x; β) − Σ log(1 − λᵀu) − |δ|²/2 − |z_vague|²/2.

    θ = `centre` + `root` δ + ν, where `root` is a square root of V, so that exact values and a singular V need no
    inverse. ν holds the unreported coefficients, which carry no penalty.

    Rows keep the weights that the starting z_vague gives them, and its effect reaches θ to first order. Otherwise the
    search would chase weights that merely make the constraints noisy. `psi`, `theta` and `multipliers` map a point to
    what the rows see, and `estimate` to ψ with that effect.
    """

    def __init__(
        self,
        problem: Problem,
        evidence: Evidence,
        nuisance: Nuisance,
        centre: np.ndarray,
        root: np.ndarray,
        dispersion: float,
    ) -> None:
        k, reported = problem.rows.x.shape[1], evidence.reported
        self.problem, self.moments, self.dispersion = problem, evidence.moments, dispersion
        self.at = at = Places.of(k, reported, nuisance)
        pick = np.eye(at.multipliers.stop)
        self.penalised = np.vstack([pick[at.delta], pick[at.vague]])
        of_nuisance = nuisance.axes @ np.vstack([pick[at.vague], pick[at.free]])
        self.estimate = Affine(np.concatenate([np.zeros(k), nuisance.centre]), np.vstack([pick[at.beta], of_nuisance]))

        start, held = nuisance.z[: nuisance.n_vague], self.estimate.axes[:, at.vague]
        self.psi = Affine(self.estimate.origin + held @ start, self.estimate.axes - held @ pick[at.vague])
        self.theta = Affine(centre.copy(), np.empty((len(centre), len(pick))))
        self.theta.axes[reported], self.theta.axes[~reported] = root @ pick[at.delta], pick[at.unreported]
        if nuisance.slope is not None:
            self.theta.origin[reported] += nuisance.slope[:, : nuisance.n_vague] @ start
            self.theta.axes[reported, at.vague] = -nuisance.slope[:, : nuisance.n_vague]
        self.multipliers = Affine(np.zeros(len(centre)), pick[at.multipliers])
        self._for_pass = self._interleaved()

    def _interleaved(self) -> Affine:
        """To (ψ, λ₁, θ₁, λ₂, θ₂, ...), which the pass takes."""
        width, size = self.psi.axes.shape
        whole = Affine(np.empty(size), np.empty((size, size)))
        whole.origin[:width], whole.axes[:width] = self.psi
        for (_, own), (dual, primal) in zip(self.moments, places_of(self.moments, width), strict=True):
            for place, part in ((dual, self.multipliers), (primal, self.theta)):
                whole.origin[place], whole.axes[place] = part.origin[own], part.axes[own]
        return whole

    def __call__(self, point: np.ndarray, curvature: Curvature = "observed") -> Local:
        rows, population, deviations = self.problem.rows, self.problem.population, self.penalised @ point
        options: dict[str, Any] = {"dispersion": self.dispersion, "curvature": curvature}
        sums = population.sums(self._for_pass(point), self.moments, **options).along(self._for_pass.axes)
        value = sums.value - deviations @ deviations / 2
        gradient = sums.gradient - deviations @ self.penalised
        hessian = sums.hessian + (1 if curvature == "outer" else -1) * multiplied(self.penalised.T, self.penalised)
        if population.rows is not rows:
            # Reference rows add no likelihood.
            beta = self.at.beta
            own = row_sums(rows, point[beta], **options)
            value += own.value
            gradient[beta] += own.gradient
            hessian[beta, beta] += own.hessian
        return Local(point, value, gradient, hessian)
