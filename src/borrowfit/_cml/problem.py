"""The study, fitted alone, and its gap from the sources. Every way of borrowing starts from these."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from borrowfit._borrowing import Binding, Evidence, Gap, gap_of_means, gap_of_responses
from borrowfit._models import glm
from borrowfit._sampling.sampling import Sampling

from .nuisance import Nuisance
from .population import Population


@dataclass(frozen=True, eq=False)
class Problem:
    """A random sample. The sources' equations hold on `population`."""

    rows: glm.Observations  # On the columns of `basis`.
    basis: glm.Basis
    terms: tuple[str, ...]  # Those of the basis.
    to_terms: np.ndarray  # From the parameters ψ to the population's coefficients.
    population: Population
    sampling: Sampling
    sandwich: bool

    def imposed_on(self, x: np.ndarray, offset: np.ndarray | None) -> Self:
        """With reference rows, which have this design, as the population."""
        rows = glm.Observations(glm.product(x, self._to_reference), None, self.rows.family, offset)
        return replace(self, population=Population(rows))

    @property
    def _to_reference(self) -> np.ndarray:
        return self.to_terms

    @cached_property
    def internal(self) -> glm.GLMFit:
        return glm.fit_sample(self.rows, self.basis, self.terms, self.sandwich)

    @cached_property
    def _curves(self) -> np.ndarray:
        """The internal fit's mean, slope and variance at the population's rows."""
        rows = self.population.rows
        return glm.curves_of(rows.x, self.internal.coef, rows.family, rows.offset, self.internal.dispersion)

    def at_start(self, psi: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """`state` at the internal fit."""
        return self._curves[0], self._curves[2], None

    def state(self, psi: np.ndarray, dispersion: float) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The mean, the response's variance and the weight at each of the population's rows."""
        mean, weights = self.population.means(psi)
        return mean, dispersion * self.rows.family.variance(mean), weights

    def independent(self, evidence: Evidence) -> Evidence:
        assert self.rows.y is not None
        return evidence.independent(self.rows.y)

    def nuisance(self, evidence: Evidence) -> Nuisance:
        return Nuisance.none()

    def withheld(self, binding: Binding | None) -> np.ndarray:
        """A mask of the terms that the design hides and the sources do not restore."""
        return np.zeros(len(self.to_terms), bool)

    def tested_gap(self, evidence: Evidence) -> Gap:
        """As the compatibility test sees it."""
        self._refuse_exact_fit()
        evidence, family, dispersion = self.independent(evidence), self.rows.family, self.internal.dispersion
        if self.population.observed:
            return gap_of_responses(evidence, self.population.means(self.internal.coef)[0], self.sampling)
        x = self.population.rows.x
        return gap_of_means(
            evidence, x, self._curves, lambda mean: dispersion * family.variance(mean), self._tested_cov
        )

    def joint_gap(self, evidence: Evidence) -> tuple[np.ndarray, Gap]:
        """The gap of the responses, after its covariance with the coefficients, as `combine` takes them."""
        coef = self.internal.coef
        refit = self.population.refit(self.independent(evidence), coef)
        joint = self.sampling.covariance(glm.influence_of(self.rows, coef), refit.influence)
        return joint, refit.gap(joint[len(coef) :, len(coef) :])

    @cached_property
    def _tested_cov(self) -> np.ndarray:
        """Of the coefficients."""
        rows, fit = self.rows, self.internal
        if not self.sandwich:
            return fit.cov
        # On axes that make the information the identity, so that no unit is lost in rounding.
        axes = np.linalg.inv(np.linalg.cholesky(-glm.row_sums(rows, fit.coef, curvature="expected").hessian)).T
        own = axes.T @ glm.row_sums(rows, fit.coef, curvature="outer").hessian @ axes

        def terms(part: slice) -> np.ndarray:
            return glm.product(glm.scores(rows.part(part), fit.coef), axes)

        return axes @ self.sampling.cautious_covariance(terms, own, fit.dispersion * np.eye(len(axes))) @ axes.T

    def _refuse_exact_fit(self) -> None:
        """Raise if the residuals are only rounding: under 1e-6 of the response's spread, or 1e-13 of its size."""
        rows, internal = self.rows, self.internal
        assert rows.y is not None
        if not rows.family.has_dispersion:
            return
        centre, constant = rows.y.mean(), np.broadcast_to(1.0, (len(rows.y), 1))
        mean_only = glm.Observations(constant, rows.y, glm.IDENTITY)
        spread = glm.row_sums(mean_only, np.array([centre])).pearson / len(rows.y)
        if internal.dispersion * rows.family.variance(centre) <= 1e-12 * spread + 1e-26 * centre**2:
            raise ValueError(
                "The residual variance is zero: the model fits the response exactly, so there is nothing to borrow. "
                "Remove any covariate that copies the response, or pass external=None."
            )
