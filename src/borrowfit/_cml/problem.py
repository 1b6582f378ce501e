"""The internal study, fitted alone, as every way of borrowing starts from it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from borrowfit._borrowing.moments import Moments
from borrowfit._models.glm.columns import curves_of, product
from borrowfit._models.glm.fit import GLMFit
from borrowfit._models.glm.row_sums import Observations, row_sums
from borrowfit._sampling.case_control import Selection

from .case_control.identification import unknown_shifts
from .case_control.nuisance import Nuisance, locate
from .population import Population, scores


@dataclass(frozen=True)
class Estimate(GLMFit):
    """For ψ. `multipliers` have the slides' sign."""

    multipliers: np.ndarray


@dataclass(frozen=True)
class Problem:
    """The external moments lie on `population`, whose rows are `rows` unless the sources bring reference rows."""

    rows: Observations
    population: Population
    selection: Selection | None
    internal: GLMFit
    sandwich: bool
    _located: dict[Moments, Nuisance] = field(default_factory=dict)

    def prepared(self, moments: Moments) -> Moments:
        """Without the rows that the studies share, and standardized."""
        assert self.rows.y is not None
        return moments.independent(self.rows.y).standardized

    def nuisance(self, prepared: Moments) -> Nuisance:
        if self.selection is None:
            return Nuisance.none()
        if prepared not in self._located:
            self._located[prepared] = locate(self.selection, self.population, self.internal, prepared)
        return self._located[prepared]

    def withheld(self, moments: Moments | None) -> np.ndarray:
        """A mask of the terms that the design hides and `moments` do not restore."""
        if self.selection is None:
            return np.zeros(len(self.internal.coef), bool)
        unknown = np.eye(len(self.selection.centre))
        if moments is not None and len(unknown):
            nuisance = self.nuisance(self.prepared(moments))
            n_informative = len(nuisance.z) - nuisance.n_vague
            unknown = unknown_shifts(self.population, self.selection.hidden, moments, n_informative)
        return self.selection.moved_by(unknown)

    @cached_property
    def curves(self) -> np.ndarray:
        """The internal fit's mean, slope and variance at the rows of a population that needs no selection."""
        rows = self.population.rows
        return curves_of(rows.x, self.internal.coef, rows.family, rows.offset, self.internal.dispersion)

    @cached_property
    def influence(self) -> np.ndarray:
        """Each row's part in the internal coefficients."""
        hessian = row_sums(self.rows, self.internal.coef).hessian
        return product(scores(self.rows, self.internal.coef), np.linalg.inv(-hessian))
