"""A case-control sample's rows, weighted to stand for the population. ψ holds the parameters of its `Selection`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from borrowfit._borrowing import Moments
from borrowfit._cml.constraint_term import RowFunction
from borrowfit._cml.population import Population
from borrowfit._linalg import block_diagonal
from borrowfit._models.glm import Observations, RowSums, gram_of, product, row_sums
from borrowfit._native import stacked
from borrowfit._sampling.case_control import Selection


@dataclass(frozen=True, kw_only=True)
class CaseControlPopulation(Population):
    """With p the risk on the sample's scale, a row stands for exp(κ + r) p cases and exp(κ) (1 − p) controls.

    Row s of `cases` and `controls` maps ψ to κ + r and to κ in stratum s.
    """

    strata: np.ndarray
    cases: np.ndarray
    controls: np.ndarray

    @classmethod
    def of(cls, rows: Observations, selection: Selection, observed: bool = False) -> Self:
        count, width = selection.log_ratios.shape
        controls = np.eye(count, width, selection.hidden.stop)
        return cls(rows, observed, strata=selection.strata, cases=controls + selection.log_ratios, controls=controls)

    @property
    def width(self) -> int:
        return self.cases.shape[1]

    def thinned(self, step: int) -> Self:
        return replace(self, rows=self.rows.thinned(step), strata=self.strata[::step])

    def part(self, part: slice) -> Self:
        return replace(self, rows=self.rows.part(part), strata=self.strata[part])

    @cached_property
    def _members(self) -> np.ndarray:
        n, count = len(self.strata), len(self.cases)
        if count == 1:
            return np.broadcast_to(1.0, (n, 1))
        return stacked([self.strata == stratum for stratum in range(count)], n, "F")

    def _fused_sums(self, point: np.ndarray, moments: Moments, **options: Any) -> RowSums | None:
        if moments.scores is None:
            return None
        own = np.vstack([np.eye(self.rows.x.shape[1], self.width), self.cases, self.controls])
        axes = block_diagonal(own, np.eye(len(point) - self.width))
        return row_sums(self.rows, axes @ point, moments.scores, strata=self._members, **options).along(axes)

    def _counts(self, psi: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """p, and the cases and controls that each row stands for."""
        p, _ = super().means(psi)
        return p, self._by_row(np.exp(self.cases @ psi)) * p, self._by_row(np.exp(self.controls @ psi)) * (1 - p)

    def _by_row(self, by_stratum: np.ndarray) -> np.ndarray:
        return by_stratum if len(by_stratum) == 1 else by_stratum.T[..., self.strata].T

    def _log_gradient(self, by_stratum: np.ndarray, slope: np.ndarray) -> np.ndarray:
        x, gradient = self.rows.x, np.empty((len(slope), self.width), order="F")
        gradient[:] = self._by_row(by_stratum)
        if not self.observed:
            gradient[:, : x.shape[1]] += x * slope[:, None]
        return gradient

    def _functions(self, psi: np.ndarray) -> tuple[RowFunction, RowFunction]:
        """w μ, which is the cases, and w, which is the cases and the controls."""
        (p, cases, controls), x = self._counts(psi), self.rows.x
        of_cases, of_controls = self._log_gradient(self.cases, 1 - p), self._log_gradient(self.controls, -p)
        case_gradient, control_gradient = of_cases * cases[:, None], of_controls * controls[:, None]

        def curvature(v: np.ndarray, count: np.ndarray, *pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            total = np.sum([(logs.T * v) @ gradient for logs, gradient in pairs], axis=0)
            total[: x.shape[1], : x.shape[1]] -= gram_of(x, v * count * p * (1 - p))
            return total

        both, pairs = cases + controls, ((of_cases, case_gradient), (of_controls, control_gradient))
        return (
            RowFunction(cases, case_gradient, lambda v: curvature(v, cases, pairs[0])),
            RowFunction(both, case_gradient + control_gradient, lambda v: curvature(v, both, *pairs)),
        )

    def means(self, psi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, cases, controls = self._counts(psi)
        people = np.add(controls, cases, out=controls)
        return np.divide(cases, people, out=cases), people

    def _slope(self, psi: np.ndarray, a: np.ndarray, c: np.ndarray) -> np.ndarray:
        weighted_mean, weight = self._functions(psi)
        return a.T @ weighted_mean.gradient - c.T @ weight.gradient

    def shifts(self, columns: slice) -> np.ndarray:
        return product(self._members, (self.cases - self.controls)[:, columns])

    def tells_strata_apart(self, columns: np.ndarray, rows: np.ndarray | slice) -> bool:
        """Whether every two have disjoint ranges in some column. If not, a source mixes them in unknown shares."""
        columns, strata = columns[rows], self.strata[rows]
        if not strata.any():
            return True
        groups = [columns[strata == stratum] for stratum in np.flatnonzero(np.bincount(strata))]
        low, high = np.array([g.min(axis=0) for g in groups]), np.array([g.max(axis=0) for g in groups])
        below = (high[:, None] < low).any(axis=2)
        return bool((below | below.T | np.eye(len(groups), dtype=bool)).all())
