"""The external information as linear equations on a vector of means, and the projection (2.6) onto them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, null_space

from borrowfit._errors import ConvergenceError
from borrowfit._models.glm.columns import gram_of, product

from .moments import Moments

# Two sources' constraints count as one when they correlate above 0.99. Meeting both would multiply the variance of
# their disagreement by more than 100.
_REPEATED = 0.01
# On standardized axes a smaller eigenvalue is rounding, left by a level that a fold lacks.
_EMPTY = 1e-11
# Exact sources are reconciled as if each had this many times the internal rows.
_EXACT_SIZE = 1e10
_MAX_ROUNDS = 50


@dataclass(frozen=True, eq=False)
class Constraint:
    """Σ_i basis_i μ_i = target_total. Unreported terms are profiled out, to first order about their fit to `y`."""

    moments: Moments
    y: np.ndarray
    theta: np.ndarray
    coef_covariance: np.ndarray
    spread: np.ndarray  # The covariance of one row's u, which only several sources need.
    combination: np.ndarray  # (k, r): G = a @ combination.
    jacobian: np.ndarray

    @cached_property
    def basis(self) -> np.ndarray:
        """G, (n, r), with orthonormal columns. r may be 0."""
        return product(self.moments.factors(self.theta), self.combination)

    @cached_property
    def target_total(self) -> np.ndarray:
        """Σ c_i."""
        return -self.moments.total(self.theta, np.broadcast_to(0.0, len(self.y))) @ self.combination

    @cached_property
    def _sensitivity(self) -> np.ndarray:
        """The derivative of Σ c_i in the reported values."""
        return -self.combination.T @ self.jacobian[:, self.moments.reported]

    @property
    def covariance(self) -> np.ndarray:
        """The covariance of Σ c_i that comes from error in the reported values."""
        return self._sensitivity @ self.coef_covariance @ self._sensitivity.T

    @cached_property
    def _shared_combination(self) -> np.ndarray:
        fitted = self.moments.shared[:, None] * np.linalg.pinv(-self.jacobian, 1e-13)
        return (self._sensitivity @ fitted[self.moments.reported]).T

    @property
    def exposed_basis(self) -> np.ndarray:
        """(n, r): noise in a row's response moves the gap by this. It is G, less what a shared row does to Σ c_i."""
        if not self.moments.shared.any():
            return self.basis
        return self.basis - product(self.moments.factors(self.theta), self._shared_combination)

    @property
    def source_means(self) -> np.ndarray:
        """Each source's own mean at each row, and 0 at rows that it says nothing about."""
        return self.moments.means(self.theta)

    @property
    def gap_covariance(self) -> np.ndarray:
        """The covariance of Σ (G_i y_i − c_i), from both studies' sampling and the rows they share."""
        total = self.moments.total(self.theta, self.y)
        spread = (self.moments.sums(self.theta, self.y).outer - np.outer(total, total) / len(self.y)) @ self.combination
        cross = self._shared_combination.T @ spread
        return self.combination.T @ spread + self.covariance - cross - cross.T

    def subset(self, rows: np.ndarray) -> "Constraint":
        """The constraint of a fold. It keeps the whole sample's estimate of the external covariance."""
        moments, y = self.moments.subset(rows), self.y[rows]
        return _linearise(moments, y, moments.solve(y), self.coef_covariance, self.spread)

    def project(self, means: np.ndarray) -> np.ndarray:
        """Return the nearest vector that meets the constraint exactly, for `means` of shape (n,) or (n, m)."""
        columns = means.reshape(len(means), -1)
        if self.moments.linear or self.moments.reported.all() or not self.combination.shape[1]:
            return self._step(columns).reshape(means.shape)
        return np.column_stack([self._project_curved(column) for column in columns.T]).reshape(means.shape)

    def _step(self, columns: np.ndarray) -> np.ndarray:
        gap = self.target_total[:, None] - self.basis.T @ columns
        moved = self.basis @ np.linalg.solve(gram_of(self.basis), gap)
        return np.add(moved, columns, out=moved)

    def _project_curved(self, mean: np.ndarray) -> np.ndarray:
        """A GLM's unreported terms bend the constraint, so refit them to the projection until it stops moving."""
        theta, projected = self.theta, self._step(mean[:, None])[:, 0]
        for _ in range(_MAX_ROUNDS):
            theta = self.moments.solve(projected, start=theta)
            tangent = _linearise(self.moments, self.y, theta, self.coef_covariance, self.spread, self.basis.shape[1])
            last, projected = projected, tangent._step(mean[:, None])[:, 0]
            if np.abs(projected - last).max() <= 1e-11 * np.abs(projected).max():
                return projected
        raise ConvergenceError("No means near the fit meet the external model. Check its family, link and units.")


def constrain(moments: Moments, y: np.ndarray) -> Constraint:
    if moments.reference is not None:
        raise ValueError("A reference sample applies to CML only. For another population, give CK a predictor instead.")
    moments = moments.standardized
    theta = moments.solve(y)
    spread = np.zeros((len(theta),) * 2)
    if len(moments.blocks) > 1:
        # At the rows' own fit, so that it vanishes between two reports of one model.
        spread = moments.sums(moments.solve(y, free=np.ones_like(moments.reported)), y).outer / len(y)
    return _linearise(moments, y, theta, moments.covariance(theta, y), spread)


def _linearise(
    moments: Moments,
    y: np.ndarray,
    theta: np.ndarray,
    coef_covariance: np.ndarray,
    spread: np.ndarray,
    rank: int | None = None,
) -> Constraint:
    jacobian, _, gram, _ = moments.sums(theta, y, variance=1.0)
    pieces = []
    for block in moments.blocks:
        own, free = (block.columns, block.columns), ~moments.reported[block.columns]
        pieces.append(_profile(gram[own], jacobian[own][:, free]))
    combination = block_diag(*pieces)
    values, vectors = np.linalg.eigh(combination.T @ gram @ combination)
    n_repeated = np.count_nonzero(values < _REPEATED) if rank is None else len(values) - rank
    repeated, kept = vectors[:, :n_repeated], vectors[:, n_repeated:]
    if n_repeated:
        # The repeated directions measure only the sources' disagreement. Regressing on them weighs by inverse variance.
        # Different models also disagree by chance in these rows' covariates, often by more than by their own error.
        slope = combination.T @ jacobian[:, moments.reported]
        error = slope @ coef_covariance @ slope.T + np.eye(len(values)) * (y.var() or 1) / _EXACT_SIZE
        error += len(y) * combination.T @ spread @ combination
        kept = kept - repeated @ np.linalg.solve(repeated.T @ error @ repeated, repeated.T @ error @ kept)
    combination = combination @ kept
    combination = combination @ np.linalg.inv(np.linalg.cholesky(combination.T @ gram @ combination)).T
    return Constraint(moments, y, theta, coef_covariance, spread, combination, jacobian)


def _profile(gram: np.ndarray, free_jacobian: np.ndarray) -> np.ndarray:
    """Orthonormal combinations of one source's equations that its unreported terms cannot change."""
    unmoved = null_space(free_jacobian.T, 1e-13) if free_jacobian.size else np.eye(len(gram))
    values, vectors = np.linalg.eigh(unmoved.T @ gram @ unmoved)
    present = values > _EMPTY * gram.diagonal().max()
    return unmoved @ vectors[:, present] / np.sqrt(values[present])
