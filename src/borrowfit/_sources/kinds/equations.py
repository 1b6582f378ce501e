"""One source's estimating equations on given rows: u_j = a_j(θ) μ_j − c_j(θ), as many equations as parameters.

A new kind of source supplies a `Kind`, and its own `Equations` if they are not the score of a GLM.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from borrowfit._data import Formula, Table
from borrowfit._data.design import offset_of
from borrowfit._models.glm.basis import stable_basis
from borrowfit._models.glm.columns import gram_of, mean_of, product
from borrowfit._models.glm.families import Family
from borrowfit._models.glm.passes import IDENTITY
from borrowfit._models.glm.row_sums import Observations, Score, row_sums
from borrowfit._sources.terms.matching import match_terms

# Balances truncation against rounding in a central second difference: about the fourth root of machine precision.
_STEP = 1e-4


class Equations(Protocol):
    """`mu` and `weights` hold one value per row; `direction` is λ, with one value per equation."""

    @property
    def root(self) -> np.ndarray:
        """A square matrix that makes `root @ θ` free of units and well conditioned."""

    @property
    def linear(self) -> bool:
        """Whether a is free of θ and c is affine in it."""

    def __len__(self) -> int: ...

    def parts(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """a and c, each (n, k). Do not write to them."""

    def total(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Σ w_j u_j."""

    def jacobian(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Σ w_j ∂u_j/∂θᵀ."""

    def gradients(self, theta: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """∂(λᵀa_j)/∂θ and ∂(λᵀc_j)/∂θ, each (n, k)."""

    def hessian(self, theta: np.ndarray, direction: np.ndarray, mu: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Σ w_j ∂²(λᵀu_j)/∂θ∂θᵀ."""

    def guess(self, mu: np.ndarray, theta: np.ndarray, free: np.ndarray) -> np.ndarray:
        """θ with its free entries moved to where Newton's method can start."""

    def subset(self, rows: np.ndarray) -> Self: ...

    def rebased(self, basis: np.ndarray) -> Self:
        """The equations basisᵀu, in the parameters φ with θ = basis @ φ."""


def nearest_means(a: np.ndarray, c: np.ndarray) -> np.ndarray:
    """The mean that comes nearest to solving each row's equations: a GLM's own, or NaN where there are none."""
    size = np.einsum("ij,ij->i", a, a)
    return np.divide(np.einsum("ij,ij->i", a, c), size, out=np.full(len(a), np.nan), where=size > 0)


@dataclass(frozen=True, eq=False)
class ScoreEquations:
    """u_j = g_j (α_j μ_j − γ_j), with α = π′/V(π) and γ = α π at the linear predictor offset_j + g_jᵀθ.

    This covers least squares, group means, a GLM, and a predictor ĥ (Gaussian, with ĥ as the offset).
    """

    g: np.ndarray
    family: Family
    root: np.ndarray
    offset: np.ndarray | None = None

    @classmethod
    def on(cls, g: np.ndarray, family: Family, terms: tuple[str, ...], offset: np.ndarray | None = None) -> Self:
        basis = stable_basis(g, terms)
        return cls(g, family, np.linalg.cholesky(basis.gram / len(g)).T @ np.linalg.inv(basis.to_terms), offset)

    @property
    def linear(self) -> bool:
        return self.family.link.name == "identity"

    def __len__(self) -> int:
        return len(self.g)

    def scalars(self, theta: np.ndarray, order: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """α and γ, or their first or second derivatives in the linear predictor."""
        eta = self.g @ theta if self.offset is None else self.g @ theta + self.offset
        link, weigh = self.family.link, self.family.score_weight
        weight = weigh(eta)
        if order == 0:
            return weight, weight * link.mean(eta)
        if self.family.is_canonical:
            return np.zeros_like(eta), weight * (link.slope if order == 1 else link.bend)(eta)
        above, below = weigh(eta + _STEP), weigh(eta - _STEP)
        first = (above - below) / (2 * _STEP)
        if order == 1:
            return first, first * link.mean(eta) + weight * link.slope(eta)
        second = (above - 2 * weight + below) / _STEP**2
        return second, second * link.mean(eta) + 2 * first * link.slope(eta) + weight * link.bend(eta)

    @property
    def constraint(self) -> Score:
        return Score(self.g, self.family, self.offset)

    def sums(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The total and the Jacobian, as the gradient and Hessian of a likelihood for the responses `mu`."""
        rows = Observations(self.g, np.asarray(mu, float), self.family, self.offset, weights)
        sums = row_sums(rows, np.ascontiguousarray(theta, float))
        return sums.gradient, sums.hessian

    @cached_property
    def _silent(self) -> np.ndarray:
        """The rows that have no equation."""
        rows = np.flatnonzero(self.g[:, 0] == 0)
        return rows[~self.g[rows].any(axis=1)]

    def means(self, theta: np.ndarray) -> np.ndarray:
        """`nearest_means`, without forming a and c."""
        means = mean_of(self.g, theta, self.family, self.offset)
        means[self._silent] = np.nan
        return means

    def parts(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        alpha, gamma = self.scalars(theta)
        return self.g if self.linear else self.g * alpha[:, None], self.g * gamma[:, None]

    def total(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return self.sums(theta, mu, weights)[0]

    def jacobian(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return self.sums(theta, mu, weights)[1]

    def gradients(self, theta: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        along, (alpha, gamma) = self.g @ direction, self.scalars(theta, 1)
        return self.g * (along * alpha)[:, None], self.g * (along * gamma)[:, None]

    def hessian(self, theta: np.ndarray, direction: np.ndarray, mu: np.ndarray, weights: np.ndarray) -> np.ndarray:
        alpha, gamma = self.scalars(theta, 2)
        return gram_of(self.g, weights * (self.g @ direction) * (alpha * mu - gamma))

    def guess(self, mu: np.ndarray, theta: np.ndarray, free: np.ndarray) -> np.ndarray:
        theta = np.where(free, 0, theta)
        if self.linear:
            return theta
        (low, high), mean = self.family.bounds, mu.mean()
        if not low <= mean <= high:
            raise ValueError(
                f"The response averages {mean:g}, which a {self.family.name} external model cannot give. "
                "Check the source's family and how the response is coded."
            )
        # A sample without events has its root at infinity, and Newton's method needs a finite start.
        mean += ((mean == low) * 0.5 - (mean == high) * 0.5) / len(mu)
        level = np.broadcast_to(self.family.link.predictor(mean), len(self))
        total, jacobian = replace(self, family=IDENTITY).sums(theta, level, None)
        theta[free] = np.linalg.lstsq(-jacobian[np.ix_(free, free)], total[free], rcond=1e-12)[0]
        return theta

    def subset(self, rows: np.ndarray | slice) -> Self:
        if isinstance(rows, slice):
            g = self.g[rows]
        else:
            g = self.g.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T
        return replace(self, g=g, offset=None if self.offset is None else self.offset[rows])

    def rebased(self, basis: np.ndarray) -> Self:
        return replace(self, g=product(self.g, basis), root=self.root @ basis)


def own_means(equations: Equations, theta: np.ndarray) -> np.ndarray:
    """`nearest_means` of one source."""
    return equations.means(theta) if isinstance(equations, ScoreEquations) else nearest_means(*equations.parts(theta))


@dataclass(frozen=True, eq=False)
class Bound:
    """`positions` gives each reported value's parameter, or −1 where these rows cannot speak to it.

    `weight` is how many times more of the study's people these equations had than the rows' proportions would imply.
    """

    equations: Equations
    terms: tuple[str, ...]
    positions: np.ndarray
    weight: float = 1.0


class Kind(Protocol):
    """How a source turns rows into equations. `str` of it describes the source in a few words."""

    def bind(self, table: Table) -> Bound: ...


@dataclass(frozen=True)
class GLMKind:
    formula: Formula
    reported: tuple[str, ...]
    family: Family
    baseline: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.family.name} with {self.family.link.name} link"

    def bind(self, table: Table) -> Bound:
        spec, columns = match_terms(self.formula, self.reported, table, self.baseline)
        g, given = spec.matrix(table, "F"), dict(zip(columns, self.reported, strict=True))
        # A level or cell that no row has gives the equation 0 = 0.
        used = np.array(["[" not in name or g[:, j].any() for j, name in enumerate(spec.names)])
        terms = tuple(given.get(j, name) for j, name in enumerate(spec.names) if used[j])
        positions = np.where(used, np.cumsum(used) - 1, -1)[columns]
        equations = ScoreEquations.on(
            g if used.all() else g[:, used], self.family, terms, offset_of(self.formula, table)
        )
        return Bound(equations, terms, positions)
