"""Intervals for chosen values along a curve, which are centred on a less smoothed fit.

The fit's own intervals cover on average over a curve. Between two given doses its bias may be anything, so they would
cover too seldom at a bend and too often elsewhere. The lighter fit has little bias, and is one step from the fit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from borrowfit._data import DesignSpec, Formula
from borrowfit._linalg import carried, pseudo_inverse, solve_symmetric
from borrowfit._models.penalty import Penalty
from borrowfit._sampling.penalties import smooths_among

# The lighter penalty is that of a prior with this many times the variance. More makes a curve's band lumpy, and adds
# little coverage. bench/studies/effects.py checks it.
_LOOSER = 10.0


@dataclass(frozen=True, eq=False)
class Undersmoothing:
    """`coef` and `cov` are those of the study alone."""

    variables: frozenset[str]  # Those that the curves read.
    smooths: tuple[bool, ...]  # Which of the penalty's terms are curves. A ridge keeps its penalty.
    penalty: Penalty
    coef: np.ndarray
    cov: np.ndarray

    def changes(self, with_coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In estimates that have this covariance with the coefficients, and in their own covariance.

        Estimates move by their regression on the study's own fit, so what a source has settled stays.
        """
        coef, cov = self._lighter
        slopes = solve_symmetric(self.cov, with_coef[:, : len(coef)].T).T
        return slopes @ (coef - self.coef), carried(slopes, cov - self.cov)

    @cached_property
    def _lighter(self) -> tuple[np.ndarray, np.ndarray]:
        penalty = self.penalty
        kept = (penalty.shapes > 0) @ np.where(self.smooths, 1 / (_LOOSER * penalty.room), 1)
        lifted = penalty.diagonal * (1 - kept)
        inverse = pseudo_inverse(pseudo_inverse(penalty.inverse) - np.diag(lifted))
        move = np.eye(len(kept)) + inverse * lifted
        noise = self.cov - penalty.bias(penalty.inverse)
        return move @ self.coef, carried(move, noise) + penalty.bias(inverse * kept)


def undersmoothing(
    formula: Formula, design: DesignSpec, penalty: Penalty | None, coef: np.ndarray, cov: np.ndarray
) -> Undersmoothing | None:
    """None for a model without s()."""
    if penalty is None or not any(smooths := smooths_among(design)):
        return None
    variables = frozenset(name for factor in formula.penalised if factor.penalty == "s" for name in factor.variables)
    return Undersmoothing(variables, smooths, penalty, coef, cov)
