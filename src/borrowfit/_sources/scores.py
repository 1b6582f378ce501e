"""The score of a GLM, which is the equations of most sources."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from borrowfit._models import glm

from .equations import CompiledEquations

# Balances truncation against rounding in a central second difference: about the fourth root of machine precision.
_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class ScoreEquations(CompiledEquations):
    """u_j = g_j (α_j μ_j − γ_j), with α = π′/V(π) and γ = α π at the linear predictor offset_j + g_jᵀθ.

    This covers least squares, group means, a GLM, and a predictor ĥ (Gaussian, with ĥ as the offset).
    """

    g: np.ndarray
    family: glm.Family
    root: np.ndarray
    offset: np.ndarray | None = None

    @classmethod
    def on(cls, g: np.ndarray, family: glm.Family, terms: tuple[str, ...], offset: np.ndarray | None = None) -> Self:
        basis = glm.stable_basis(g, terms)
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
    def score(self) -> glm.Score:
        return glm.Score(self.g, self.family, self.offset)

    def sums(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The total and the Jacobian, as the gradient and Hessian of a likelihood for the responses `mu`."""
        rows = glm.Observations(self.g, np.asarray(mu, float), self.family, self.offset, weights)
        sums = glm.row_sums(rows, np.ascontiguousarray(theta, float))
        return sums.gradient, sums.hessian

    @cached_property
    def _silent(self) -> np.ndarray:
        """The rows that have no equation."""
        rows = np.flatnonzero(self.g[:, 0] == 0)
        return rows[~self.g[rows].any(axis=1)]

    def means(self, theta: np.ndarray) -> np.ndarray:
        """`nearest_means`, without forming a and c."""
        means = glm.mean_of(self.g, theta, self.family, self.offset)
        means[self._silent] = np.nan
        return means

    def parts(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        alpha, gamma = self.scalars(theta)
        return self.g if self.linear else self.g * alpha[:, None], self.g * gamma[:, None]

    def residuals(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return glm.scores(glm.Observations(self.g, mu, self.family, self.offset, weights), theta)

    def gradients(self, theta: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        along, (alpha, gamma) = self.g @ direction, self.scalars(theta, 1)
        return self.g * (along * alpha)[:, None], self.g * (along * gamma)[:, None]

    def hessian(self, theta: np.ndarray, direction: np.ndarray, mu: np.ndarray, weights: np.ndarray) -> np.ndarray:
        alpha, gamma = self.scalars(theta, 2)
        return glm.gram_of(self.g, weights * (self.g @ direction) * (alpha * mu - gamma))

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
        total, jacobian = replace(self, family=glm.IDENTITY).sums(theta, level, None)
        theta[free] = np.linalg.lstsq(-jacobian[np.ix_(free, free)], total[free], rcond=1e-12)[0]
        return theta

    def silenced(self, rows: np.ndarray) -> Self:
        """With no equation at the rows of this mask."""
        g = np.asfortranarray(self.g * ~rows[:, None])
        if self.linear:
            return replace(self, g=g)
        # Not every link has a mean at a linear predictor of 0.
        offset = 0.0 if self.offset is None else self.offset
        return replace(self, g=g, offset=np.where(rows, self.family.link.predictor(np.array(0.5)), offset))

    def subset(self, rows: np.ndarray | slice) -> Self:
        if isinstance(rows, slice):
            g = self.g[rows]
        else:
            g = self.g.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T
        return replace(self, g=g, offset=None if self.offset is None else self.offset[rows])

    def rebased(self, basis: np.ndarray) -> Self:
        return replace(self, g=glm.product(self.g, basis), root=self.root @ basis)
