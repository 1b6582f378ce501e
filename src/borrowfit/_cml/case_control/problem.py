"""A case-control study, fitted alone, and its selection."""

from dataclasses import dataclass, field

import numpy as np

from borrowfit._borrowing import Binding, Evidence
from borrowfit._cml.nuisance import Nuisance
from borrowfit._cml.problem import Problem
from borrowfit._sampling.case_control import Selection

from .identification import unknown_shifts
from .locate import locate


@dataclass(frozen=True, eq=False)
class CaseControlProblem(Problem):
    selection: Selection
    _located: dict[Evidence, Nuisance] = field(default_factory=dict, init=False)
    has_unknowns = True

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
