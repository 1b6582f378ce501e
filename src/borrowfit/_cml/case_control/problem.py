"""A case-control study, fitted alone, and its gap from the sources."""

from dataclasses import dataclass, field

import numpy as np

from borrowfit._borrowing import Binding, Evidence, Gap, Refit, Unknowns
from borrowfit._cml.nuisance import Nuisance
from borrowfit._cml.problem import Problem
from borrowfit._models.glm import influence_of
from borrowfit._sampling.case_control import Selection
from borrowfit._sampling.sampling import Sampling

from .identification import unknown_shifts
from .locate import locate


@dataclass(frozen=True, eq=False)
class CaseControlProblem(Problem):
    selection: Selection
    _located: dict[Evidence, Nuisance] = field(default_factory=dict, init=False)

    @property
    def _to_reference(self) -> np.ndarray:
        """Reference rows need no weights, and so no strata's shares."""
        return self.to_terms[:, : self.selection.hidden.stop]

    def at_start(self, psi: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        return self.state(psi, 1.0)

    def nuisance(self, evidence: Evidence) -> Nuisance:
        if evidence not in self._located:
            self._located[evidence] = locate(self.selection, self.population, self.internal, evidence)
        return self._located[evidence]

    def withheld(self, binding: Binding | None) -> np.ndarray:
        unknown = np.eye(len(self.selection.centre))
        if binding is not None and len(unknown):
            nuisance = self.nuisance(binding.evidence)
            n_informative = len(nuisance.z) - nuisance.n_vague
            unknown = unknown_shifts(self.population, self.selection.hidden, binding, n_informative)
        return self.selection.moved_by(unknown)

    def tested_gap(self, evidence: Evidence) -> Gap:
        if self.population.observed:
            return self.joint_gap(evidence)[1]
        refit, slope, unknowns = self._refit(evidence)
        rows = self.population.rows
        # Reference rows were drawn apart from the study's.
        sampling = self.sampling if rows is self.rows else Sampling(len(rows.x))
        return refit.gap(sampling.covariance(refit.influence) + slope @ self._tested_cov @ slope.T, unknowns)

    def joint_gap(self, evidence: Evidence) -> tuple[np.ndarray, Gap]:
        refit, slope, unknowns = self._refit(evidence)
        q, k = slope.shape
        # The rows' weights move with the coefficients.
        carry = np.block([[np.eye(k, k + q)], [slope, np.eye(q)]])
        joint = carry @ self.sampling.covariance(influence_of(self.rows, self.internal.coef), refit.influence) @ carry.T
        return joint, refit.gap(joint[k:, k:], unknowns)

    def _refit(self, evidence: Evidence) -> tuple[Refit, np.ndarray, Unknowns]:
        """At the selection that suits the reported values best, with the gap's slope in the coefficients."""
        nuisance, k = self.nuisance(evidence), len(self.internal.coef)
        psi = nuisance.psi(self.internal.coef)
        refit = self.population.refit(evidence, psi, nuisance.theta)
        slope = self.population.slope(refit, psi)
        return refit, slope[:, :k], nuisance.unknowns(slope[:, k:])
