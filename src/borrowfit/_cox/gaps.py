"""The gap between a Cox model's study and the sources, and its covariance with the study's own estimates."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from borrowfit._borrowing import PLENTY, Binding, Gap, Refit, Shift, combine, sources_columns, unforeseen
from borrowfit._linalg import at_least, carried, pseudo_inverse
from borrowfit._models.glm import MomentSums
from borrowfit._models.influence import Influence
from borrowfit._sources.equations import Equations

from .errors import CoxErrors

# Half as much again as the jackknife's allowance, since the variance that borrowing leaves is itself unsteady in a
# small study. bench/studies/cox_sources.py checks it with 100 people.
_OVERFITTING = 1.5


class Found(NamedTuple):
    gap: Gap
    influence: Influence


@dataclass(frozen=True, eq=False)
class CoxGaps:
    """Each source is refitted to the study's own times, which needs no assumption about the study's model."""

    errors: CoxErrors
    discounts: bool  # Whether a source outlasted the study.
    _found: dict[Binding, Found] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, Any]:
        """What was found holds closures, and is found again when a prediction needs it."""
        return vars(self) | {"_found": {}}

    def used(self, binding: Binding) -> Gap:
        return self.as_used(binding).gap

    def tested(self, binding: Binding) -> Gap:
        return self.find(binding).gap

    def find(self, binding: Binding) -> Found:
        if binding not in self._found:
            self._found[binding] = self._find(binding)
        return self._found[binding]

    def as_used(self, binding: Binding, beside: Gap | None = None) -> Found:
        """Without the part that any penalty foretells. `beside` is the gap with more estimates in its `joint`."""
        study, fit, found = self.errors.study, self.errors.study.fit, self.find(binding)
        found = found if beside is None else found._replace(gap=beside)
        if fit.penalty is None:
            return found
        columns = sources_columns(binding.evidence, fit.x, study.sampling.weights, fit.penalty)
        gap, slope = unforeseen(found.gap, fit.coef, fit.penalty, columns)
        both = Influence.joined(study.influence, found.influence)
        return Found(gap, Influence(both.terms, np.hstack([-slope, np.eye(len(slope))]) @ both.bread))

    def alone(self, binding: Binding | None) -> np.ndarray:
        """The covariance of the study's own coefficients. For independent rows, that beside the gap holds it."""
        study = self.errors.study
        if binding is None or binding.cohort.any() or study.sampling.units is not None:
            return self.errors.covariance()
        joint, k = self.find(binding).gap.joint, len(study.fit.coef)
        assert joint is not None
        return joint[:k, :k]

    def combined(
        self,
        own: np.ndarray,
        binding: Binding,
        shift: Shift | None,
        *first: Influence,
        modelled: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The corrected estimates and their covariance. `own` are the study's coefficients, and then any `first`."""
        found, k = self.find(binding), len(own)
        beside = self.beside(found, binding, k, *first, modelled=modelled) if first else None
        gap, influence = self.as_used(binding, beside)
        assert gap.joint is not None
        estimates, cov = combine(own, gap, shift)
        if not k or not self.errors.small_sample:
            return estimates, cov
        precision = pseudo_inverse(gap.covariance)
        if shift is not None:
            precision -= carried(precision, shift.covariance)
        gain, cohort = gap.joint[:k, k:] @ precision, self.errors.cohort(binding, k)
        extra = self.errors.overfitting(*first, influence, gain=gain, precision=precision, cohort=cohort)
        # The study's own errors are already enlarged, so this takes back no more than the sources gave.
        widened, ceiling = cov + _OVERFITTING * extra, at_least(gap.joint[:k, :k], cov)
        return estimates, widened + ceiling - at_least(widened, ceiling)

    def _find(self, binding: Binding) -> Found:
        study = self.errors.study
        y, weights, k = study.fit.times.event, study.sampling.weights, len(study.fit.coef)
        evidence = binding.evidence.independent(y)
        theta, unused = evidence.refitted(y, weights), np.empty((0, 0))
        # The sums of squares take a pass over the rows, which only a source without stated errors needs.
        sums = MomentSums(evidence.moments.jacobian(theta, y, weights), unused, unused, unused)
        refit = Refit(evidence, theta, y, weights, sums, evidence.covariance(theta, y, weights=weights))
        factors = tuple(partial(_factors, block, theta[at], weights) for block, at in evidence.moments)
        influence = refit.influence._replace(factors=factors)
        gap = refit.gap(np.zeros((len(refit.bread),) * 2))._replace(freedom=study.sampling.freedom)
        if binding.unsure is not None:
            unsure = np.linalg.solve(evidence.to_terms, binding.unsure)[binding.reported]
            gap = gap._replace(allowance=np.outer(unsure, unsure))
        return Found(self.beside(Found(gap, influence), binding, k), influence)

    def beside(
        self, found: Found, binding: Binding, k: int, *first: Influence, modelled: np.ndarray | None = None
    ) -> Gap:
        """The gap with its joint covariance, in which k estimates come before it: the coefficients, and any `first`."""
        cohort = self.errors.cohort(binding, k)
        covariance = partial(self.errors.covariance, *first, found.influence, modelled=modelled, cohort=cohort)
        joint, by_rows = covariance(), covariance(by_rows=True) if found.gap.freedom < PLENTY else None
        return found.gap._replace(own=joint[k:, k:], joint=joint, by_rows=by_rows)


def _factors(block: Equations, theta: np.ndarray, weights: np.ndarray | None, rows: slice) -> np.ndarray:
    factors = block.subset(rows).design(theta)
    return factors if weights is None else factors * np.sqrt(weights[rows, None])
