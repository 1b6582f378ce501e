"""The gap between a GLM's study and the sources, and its covariance with the study's coefficients."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from borrowfit._borrowing import (
    Binding,
    Evidence,
    Gap,
    Moments,
    Refit,
    Shift,
    gap_of_means,
    gap_of_responses,
    variance_at_reported,
)
from borrowfit._linalg import at_least, block_diagonal, solve_symmetric, whitening
from borrowfit._models import glm
from borrowfit._sources.scores import ScoreEquations

from .problem import Problem
from .proxies import weak_proxy_allowance

# Populations are taken to differ in a level without events as if it had four, and not the half that it was given.
_UNSEEN_SCALE = 1 / 8
# In squared standard errors: what is left by the solvers' tolerances.
_ROUNDING = 1e-8


class _Found(NamedTuple):
    gap: Gap
    refit: Refit  # To the model's means.
    modelled: np.ndarray  # The part of S that the family's variance would give.


@dataclass(frozen=True, eq=False)
class GLMGaps:
    """With `proxies` the gap is that of the model's means, which gives their gain.

    Otherwise it is that of the responses, which needs no assumption about the study's model.
    """

    problem: Problem
    proxies: tuple[str, ...]
    discounts: bool  # Whether weak proxies count for less.
    _found: dict[Binding, _Found] = field(default_factory=dict, init=False)

    def used(self, binding: Binding) -> Gap:
        return self._find(binding).gap

    def tested(self, binding: Binding) -> Gap:
        """With errors that are cautious enough for a test at a small level."""
        problem = self.problem
        problem.refuse_exact_fit()
        if problem.cov_type != "auto":
            return self._classical(problem.independent(binding.evidence))
        gap, refit, modelled = self._find(binding)
        if refit.weights is None:
            modelled = modelled * variance_at_reported(refit, self._variance_at(refit.mean), self._variance_at)
        misfit, sampling = refit.influence, replace(problem.sampling, n_rows=len(refit.mean))
        own = at_least(gap.own, modelled + refit.spread)
        own += sampling.unseen_tails(lambda rows: glm.product(misfit.terms(rows), misfit.bread.T), gap.own)
        return gap._replace(own=own, allowance=0.0)

    def misfits(self, binding: Binding) -> bool:
        """Whether the sources see the responses otherwise than the model's means, as they do not if it has their terms.

        The saddle point would then take the model's shape at its word.
        """
        gap, refit, _ = self._find(binding)
        moved = gap.refitted - refit.theta[refit.evidence.reported]
        return bool(moved @ solve_symmetric(gap.own, moved) > _ROUNDING)

    def multipliers(self, binding: Binding, shift: Shift | None) -> np.ndarray:
        """Those of the saddle point, to first order."""
        gap, refit, _ = self._find(binding)
        difference = gap.difference if shift is None else gap.difference - shift.mean
        difference = difference + gap.unknowns.slope @ gap.unknowns.step(difference, gap.covariance)[0]
        return -binding.evidence.to_terms @ refit.bread.T @ solve_symmetric(gap.covariance, difference)

    def _variance_at(self, mean: np.ndarray) -> np.ndarray:
        return self.problem.noise_dispersion * self.problem.rows.family.variance(mean)

    def _find(self, binding: Binding) -> _Found:
        if binding not in self._found:
            problem, evidence = self.problem, self.problem.independent(binding.evidence)
            by_responses = problem.represents_population and not self.proxies
            found = (
                self._of_responses(evidence) if by_responses else self._of_population(evidence, problem.internal.cov)
            )
            self._found[binding] = found._replace(gap=self._discounted(self._scaled(found.gap), binding))
        return self._found[binding]

    def _of_responses(self, evidence: Evidence) -> _Found:
        problem, rows, k = self.problem, self.problem.rows, len(self.problem.internal.coef)
        (mean, _, variance), moments = problem.curves, evidence.moments
        assert rows.y is not None
        refit = Refit.to(evidence, mean, variance=variance)
        if problem.population.observed:
            theta = evidence.refitted(rows.y)
        else:
            # The model has the sources' variables, so the responses' refit is near. One step keeps it finite.
            theta = refit.theta - moments.inverse(refit.sums.jacobian) @ moments.total(refit.theta, rows.y)
        at = theta if problem.population.observed else refit.theta
        response, added = self._noise(refit)
        stacked = Moments((ScoreEquations(rows.x, rows.family, np.eye(k), rows.offset), *moments.blocks))
        sums = stacked.sums(np.concatenate([problem.internal.coef, at]), response, None, added)
        theirs = glm.MomentSums(*(part[k:, k:] for part in sums))
        used = Refit(evidence, theta, response, None, theirs, evidence.covariance(at, response, added, sums=theirs))
        bread = block_diagonal(-np.linalg.inv(sums.jacobian[:k, :k]), used.bread)
        joint = bread @ (sums.outer + sums.noise) @ bread.T
        gap = used.gap(joint[k:, k:])._replace(joint=joint)
        return _Found(gap, refit, refit.bread @ refit.sums.noise @ refit.bread.T)

    def _noise(self, refit: Refit) -> glm.Noise:
        problem, (mean, _, variance) = self.problem, self.problem.curves
        if problem.cov_type == "auto":
            whiten, pieces = whitening(refit.sums.noise).whiten, refit.evidence.moments.pieces()
            lengths = [glm.squared_lengths(piece.parts(refit.theta)[0], whiten) for _, piece in pieces]
            return problem.residuals.noise(variance * np.concatenate(lengths))
        assert problem.rows.y is not None
        if problem.cov_type == "sandwich" or problem.population.observed:
            return glm.Noise(problem.rows.y, 0.0)
        return glm.Noise(mean, variance)

    def _of_population(self, evidence: Evidence, coef_cov: np.ndarray) -> _Found:
        """On the population's rows, whose means and weights move with the coefficients."""
        problem, population = self.problem, self.problem.population
        nuisance, coef, k = problem.nuisance(evidence), problem.internal.coef, len(coef_cov)
        psi = nuisance.psi(coef)
        refit = population.refit(evidence, psi, nuisance.theta, problem.noise_dispersion)
        slope = population.slope(refit, psi)
        if population.observed:
            direct = problem.sampling.covariance(glm.influence_of(problem.rows, coef), refit.influence)
            if problem.cov_type == "auto":
                axes, root = self._axes
                direct[:k, :k] = axes @ at_least(root.T @ direct[:k, :k] @ root, root.T @ coef_cov @ root) @ axes.T
        else:
            direct = block_diagonal(coef_cov, refit.spread)
        carry = np.block([[np.eye(k, len(direct))], [slope[:, :k], np.eye(len(slope))]])
        joint, carried = carry @ direct @ carry.T, slope[:, :k] @ self._axes[0]
        gap = refit.gap(joint[k:, k:], nuisance.unknowns(slope[:, k:]))._replace(joint=joint)
        return _Found(gap, refit, problem.noise_dispersion * carried @ carried.T * (not population.observed))

    @cached_property
    def _axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients on which the information is the identity, so that no unit is lost in rounding, and back."""
        problem = self.problem
        root = np.linalg.cholesky(-glm.row_sums(problem.rows, problem.internal.coef, curvature="expected").hessian)
        return np.linalg.inv(root).T, root

    def _classical(self, evidence: Evidence) -> Gap:
        """For the test under `cov_type="model"` or `"sandwich"`."""
        problem = self.problem
        if problem.represents_population and problem.population.observed:
            return gap_of_responses(evidence, problem.population.means(problem.internal.coef)[0], problem.sampling)
        cov = self._cautious_sandwich if problem.cov_type == "sandwich" else problem.internal.cov
        if problem.has_unknowns:
            return self._of_population(evidence, cov).gap
        return gap_of_means(evidence, problem.population.rows.x, problem.curves, self._variance_at, cov)

    @cached_property
    def _cautious_sandwich(self) -> np.ndarray:
        rows, fit, (axes, _) = self.problem.rows, self.problem.internal, self._axes
        own = axes.T @ glm.row_sums(rows, fit.coef, curvature="outer").hessian @ axes

        def terms(part: slice) -> np.ndarray:
            return glm.product(glm.scores(rows.part(part), fit.coef), axes)

        return axes @ self.problem.sampling.cautious_covariance(terms, own, fit.dispersion * np.eye(len(axes))) @ axes.T

    def _discounted(self, gap: Gap, binding: Binding) -> Gap:
        if not self.discounts:
            return gap
        return gap._replace(allowance=weak_proxy_allowance(gap, binding, self.problem.population.rows.x, self.proxies))

    def _scaled(self, gap: Gap) -> Gap:
        if self.problem.separation is None:
            return gap
        assert gap.joint is not None
        unseen = self.problem.separation.directions
        k = len(unseen)
        precise = solve_symmetric(gap.joint[:k, :k], unseen)
        moved = gap.joint[k:, :k] @ precise
        return gap._replace(scale=gap.own - (1 - _UNSEEN_SCALE) * moved @ solve_symmetric(unseen.T @ precise, moved.T))
