"""The external information as linear equations on a vector of means, and the projection onto them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from borrowfit._errors import ConvergenceError
from borrowfit._linalg import block_diagonal, whitening
from borrowfit._models.glm import gram_of, product
from borrowfit._models.influence import Influence
from borrowfit._sampling.sampling import Cohort, Sampling
from borrowfit._sampling.units import Units, totals_by

from .evidence import Evidence
from .gap import Shift

# Two sources' constraints count as one when they correlate above 0.99. Meeting both would multiply the variance of
# their disagreement by more than 100.
_REPEATED = 0.01
# Exact sources are reconciled as if each had this many times the internal rows.
_EXACT_SIZE = 1e10
_MAX_ROUNDS = 50


def weigh(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Each row times its weight, if it has one."""
    return values if weights is None else (values.T * weights).T


@dataclass(frozen=True, eq=False)
class Constraint:
    """Σ_i basis_i μ_i = target_total. Unreported terms are profiled out, to first order about their fit to `y`.

    Every sum over rows carries their sampling weights.
    """

    evidence: Evidence
    y: np.ndarray
    theta: np.ndarray
    coef_covariance: np.ndarray
    spread: np.ndarray  # The covariance of one row's u, which only several sources need.
    combination: np.ndarray  # (k, r): G = a @ combination.
    jacobian: np.ndarray
    sampling: Sampling
    shift: Shift | None = None  # Its mean has been added to the reported values.
    cohort: Cohort | None = None  # It marks the equations of a cohort that the rows were drawn from.

    @property
    def weights(self) -> np.ndarray | None:
        return self.sampling.weights

    @cached_property
    def basis(self) -> np.ndarray:
        """G, (n, r), with orthonormal columns. r may be 0."""
        return self._combined(self.combination)

    def _combined(self, combination: np.ndarray) -> np.ndarray:
        """a @ combination. For least squares a is the design, and c need not be formed."""
        moments = self.evidence.moments
        if moments.scores is None or not moments.linear:
            return product(moments.parts(self.theta)[0], combination)
        designs = [score.g for score in moments.scores]
        return product(designs[0] if len(designs) == 1 else np.hstack(designs), combination)

    @cached_property
    def target_total(self) -> np.ndarray:
        """Σ c_i."""
        zeros = np.broadcast_to(0.0, len(self.y))
        return -self.evidence.moments.total(self.theta, zeros, self.weights) @ self.combination

    @cached_property
    def _sensitivity(self) -> np.ndarray:
        """The derivative of Σ c_i in the reported values."""
        return -self.combination.T @ self.jacobian[:, self.evidence.reported]

    @property
    def covariance(self) -> np.ndarray:
        """The covariance of Σ c_i that comes from error in the reported values."""
        return self._sensitivity @ self.coef_covariance @ self._sensitivity.T

    @property
    def shift_covariance(self) -> np.ndarray:
        """The covariance of Σ c_i that comes from not knowing how far the populations differ."""
        if self.shift is None:
            return np.zeros((self.combination.shape[1],) * 2)
        return self._sensitivity @ self.shift.covariance @ self._sensitivity.T

    @cached_property
    def _shared_combination(self) -> np.ndarray:
        fitted = self.evidence.uncertainty.shared(len(self.y))[:, None] * np.linalg.pinv(-self.jacobian, 1e-13)
        return (self._sensitivity @ fitted[self.evidence.reported]).T

    @property
    def exposed_basis(self) -> np.ndarray:
        """(n, r): noise in a row's response moves the gap by this. It is G, less what a shared row does to Σ c_i."""
        if not self._shared_combination.any():
            return self.basis
        return self.basis - self._combined(self._shared_combination)

    @property
    def source_means(self) -> np.ndarray:
        """Each source's own mean at each row, and 0 at rows that it says nothing about."""
        return np.nan_to_num(np.column_stack([block.means(self.theta[at]) for block, at in self.evidence.moments]))

    @property
    def gap_covariance(self) -> np.ndarray:
        """The covariance of Σ (G_i y_i − c_i), from both studies' sampling and the rows they share."""
        moments = self.evidence.moments
        if not self.sampling.simple:
            influence = Influence(self._centred_terms().__getitem__, np.eye(len(self.theta)))
            own = self.sampling.covariance(influence, self.cohort)
            return self.combination.T @ own @ self.combination + self.covariance
        total = moments.total(self.theta, self.y)
        spread = (moments.sums(self.theta, self.y).outer - np.outer(total, total) / len(self.y)) @ self.combination
        cross = self._shared_combination.T @ spread
        return self.combination.T @ spread + self.covariance - cross - cross.T

    @property
    def companions(self) -> np.ndarray:
        """(n, r): the part of the gap that each row's noise can be correlated with: its own term, or its cluster's."""
        terms = together = self._centred_terms()
        if (clusters := self.sampling.clusters) is not None:
            together = totals_by(clusters, clusters.max() + 1, terms.__getitem__)[clusters]
        if self.cohort is not None:
            # Only the second phase moves the gap from the cohort's own values.
            together = np.where(self.cohort.known, weigh(terms, 1 - self.cohort.chances), together)
        return together @ self.combination

    def _centred_terms(self) -> np.ndarray:
        terms = self.evidence.moments.residuals(self.theta, self.y)(slice(None))
        return weigh(terms - np.average(terms, axis=0, weights=self.weights), self.weights)

    def subset(self, rows: np.ndarray) -> Constraint:
        """The constraint of a fold. It keeps the whole sample's estimate of the external covariance."""
        evidence, y, sampling = self.evidence.subset(rows), self.y[rows], self.sampling.take(rows)
        theta = evidence.completed(y, sampling.weights)
        return _linearise(evidence, y, sampling, theta, self.coef_covariance, self.spread)

    def project(self, means: np.ndarray) -> np.ndarray:
        """Return the nearest vector that meets the constraint exactly, for `means` of shape (n,) or (n, m)."""
        columns = means.reshape(len(means), -1)
        if self.evidence.moments.linear or self.evidence.reported.all() or not self.combination.shape[1]:
            return self._step(columns).reshape(means.shape)
        return np.column_stack([self._project_curved(column) for column in columns.T]).reshape(means.shape)

    def _step(self, columns: np.ndarray) -> np.ndarray:
        gap = self.target_total[:, None] - self.basis.T @ weigh(columns, self.weights)
        moved = self.basis @ np.linalg.solve(gram_of(self.basis, self.weights), gap)
        return np.add(moved, columns, out=moved)

    def _project_curved(self, mean: np.ndarray) -> np.ndarray:
        """A GLM's unreported terms bend the constraint, so refit them to the projection until it stops moving."""
        theta, projected = self.theta, self._step(mean[:, None])[:, 0]
        for _ in range(_MAX_ROUNDS):
            theta = self.evidence.completed(projected, self.weights, theta)
            rank = self.basis.shape[1]
            tangent = _linearise(self.evidence, self.y, self.sampling, theta, self.coef_covariance, self.spread, rank)
            last, projected = projected, tangent._step(mean[:, None])[:, 0]
            if np.abs(projected - last).max() <= 1e-11 * np.abs(projected).max():
                return projected
        raise ConvergenceError("No means near the fit meet the external model. Check its family, link and units.")


def constrain(
    evidence: Evidence,
    y: np.ndarray,
    shift: Shift | None = None,
    sampling: Sampling | None = None,
    cohort: Cohort | None = None,
) -> Constraint:
    sampling = _unstratified(sampling or Sampling(len(y)))
    weights = sampling.weights
    if sampling.clusters is not None:
        # A source's covariance need not allow for the clusters, so it cannot be offset against that of shared rows.
        evidence = evidence.independent(y)
    evidence = evidence if shift is None else evidence.moved(shift.mean)
    theta = evidence.completed(y, weights)
    spread = np.zeros((len(theta),) * 2)
    if len(evidence.moments.blocks) > 1:
        # At the rows' own fit, so that it vanishes between two reports of one model.
        spread = evidence.moments.sums(evidence.refitted(y, weights), y, weights).outer / len(y)
    covariance = evidence.covariance(theta, y, weights=weights)
    return replace(_linearise(evidence, y, sampling, theta, covariance, spread), shift=shift, cohort=cohort)


def _unstratified(sampling: Sampling) -> Sampling:
    """A local fit's variance takes no credit for strata, and the gap's must be measured as that is."""
    units = sampling.units
    if units is None or units.clusters is None:
        return sampling.by_rows
    pooled = Units(units.counts.sum(keepdims=True), None, units.clusters, np.zeros_like(units.cluster_strata))
    return replace(sampling, units=pooled)


def _linearise(
    evidence: Evidence,
    y: np.ndarray,
    sampling: Sampling,
    theta: np.ndarray,
    coef_covariance: np.ndarray,
    spread: np.ndarray,
    rank: int | None = None,
) -> Constraint:
    jacobian, _, gram, _ = evidence.moments.sums(theta, y, sampling.weights, variance=1.0)
    pieces = (_profile(gram[at, at], jacobian[at, at][:, ~evidence.reported[at]]) for _, at in evidence.moments)
    combination = block_diagonal(*pieces)
    values, vectors = np.linalg.eigh(combination.T @ gram @ combination)
    n_repeated = np.count_nonzero(values < _REPEATED) if rank is None else len(values) - rank
    repeated, kept = vectors[:, :n_repeated], vectors[:, n_repeated:]
    if n_repeated:
        # The repeated directions measure only the sources' disagreement. Regressing on them weighs by inverse variance.
        # Different models also disagree by chance in these rows' covariates, often by more than by their own error.
        slope = combination.T @ jacobian[:, evidence.reported]
        error = slope @ coef_covariance @ slope.T + np.eye(len(values)) * (y.var() or 1) / _EXACT_SIZE
        error += len(y) * combination.T @ spread @ combination
        kept = kept - repeated @ np.linalg.solve(repeated.T @ error @ repeated, repeated.T @ error @ kept)
    combination = combination @ kept
    combination = combination @ np.linalg.inv(np.linalg.cholesky(combination.T @ gram @ combination)).T
    return Constraint(evidence, y, theta, coef_covariance, spread, combination, jacobian, sampling)


def _profile(gram: np.ndarray, free_jacobian: np.ndarray) -> np.ndarray:
    """Orthonormal combinations of one source's equations that its unreported terms cannot change."""
    unmoved = null_space(free_jacobian.T, 1e-13) if free_jacobian.size else np.eye(len(gram))
    # A level that a fold lacks leaves a direction that is rounding.
    return unmoved @ whitening(unmoved.T @ gram @ unmoved, gram.diagonal().max()).whiten
