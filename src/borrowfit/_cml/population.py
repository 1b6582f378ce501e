"""Rows that stand for the population, as functions of the internal parameters ψ.

Under random sampling ψ is the coefficients. A case-control design appends the parameters of its `Selection`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from borrowfit._borrowing.moments import Moments
from borrowfit._models.glm.columns import curves_of, gram_of, mean_of, product
from borrowfit._models.glm.passes import IDENTITY
from borrowfit._models.glm.row_sums import Curvature, Observations, RowSums, row_sums
from borrowfit._native.arrays import stacked
from borrowfit._sampling.case_control import Selection
from borrowfit._sources.kinds.case_control import CaseControlEquations, selected_row_sums
from borrowfit._sources.kinds.equations import ScoreEquations

from .constraint_term import RowFunction, constraint_term


def linear_predictor(rows: Observations, psi: np.ndarray) -> np.ndarray:
    return mean_of(rows.x, psi[: rows.x.shape[1]], IDENTITY, rows.offset)


def scores(rows: Observations, psi: np.ndarray) -> np.ndarray:
    """Each row's likelihood score, at unit dispersion."""
    eta, family = linear_predictor(rows, psi), rows.family
    return rows.x * (family.score_weight(eta) * (rows.y - family.link.mean(eta)))[:, None]


@dataclass(frozen=True)
class Population:
    """A random sample, or reference rows. With `observed`, the responses stand in for the model's means."""

    rows: Observations
    observed: bool = False

    @property
    def width(self) -> int:
        """How many leading entries of ψ the rows depend on."""
        return self.rows.x.shape[1]

    def thinned(self, step: int) -> Self:
        return replace(self, rows=self.rows.thinned(step))

    def means(self, psi: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The population's mean response at each row, and the row's weight w."""
        if self.observed and self.rows.y is not None:
            return self.rows.y, None
        return mean_of(self.rows.x, psi[: self.rows.x.shape[1]], self.rows.family, self.rows.offset), None

    def sensitivity(self, psi: np.ndarray, a: np.ndarray, c: np.ndarray) -> np.ndarray:
        """Σ ∂[w (a μ − c)]/∂ψ, with a row for each entry of ψ."""
        if self.observed:
            return np.zeros((self.width, a.shape[1]))
        rows = self.rows
        return (rows.x.T * curves_of(rows.x, psi[: self.width], rows.family, rows.offset, 1.0)[1]) @ a

    def shifts(self, columns: slice) -> np.ndarray:
        """How the population's linear predictor moves with these parameters of the selection."""
        return self.rows.x[:, columns]

    def sums(
        self, point: np.ndarray, moments: Moments | None, *, dispersion: float = 1.0, curvature: Curvature = "observed"
    ) -> RowSums:
        """The pseudo-likelihood at (ψ, λ₁, θ₁, ...): by the fused pass, if it knows every block."""
        blocks = [] if moments is None else [block.equations for block in moments.blocks]
        fused = self._fused_sums(point, blocks, dispersion=dispersion, curvature=curvature)
        if fused is not None:
            return fused
        assert moments is not None
        return self.general_sums(point, moments, dispersion, curvature)

    def _fused_sums(self, point: np.ndarray, blocks: list[Any], **options: Any) -> RowSums | None:
        others = [type(equations) for equations in blocks if not isinstance(equations, ScoreEquations)]
        if others == [CaseControlEquations]:
            return selected_row_sums(self.rows, point, blocks, **options)
        return None if others else row_sums(self.rows, point, [e.constraint for e in blocks], **options)

    def general_sums(self, point: np.ndarray, moments: Moments, dispersion: float, curvature: Curvature) -> RowSums:
        """`sums` for any equations. The "expected" curvature changes the likelihood's part alone."""
        (n, k), psi = self.rows.x.shape, point[: self.width]
        own = row_sums(self.rows, point[:k], dispersion=dispersion, curvature=curvature)
        value, gradient, hessian = own.value, np.pad(own.gradient, (0, len(point) - k)), np.zeros((len(point),) * 2)
        if curvature != "outer":
            hessian[:k, :k] = own.hessian
        # A far trial point gives a value that is not finite, and is turned down for that.
        with np.errstate(all="ignore"):
            for rows, piece in moments.pieces():
                part, equations, outer = self.part(rows), [block.equations for block in piece.blocks], None
                if curvature == "outer":
                    outer = np.zeros((len(piece), self.width))
                    outer[:, :k] = 0 if part.rows.y is None else scores(part.rows, psi) / dispersion
                term = constraint_term(equations, point, *part._functions(psi), outer_with=outer, n_rows=n)
                value, gradient, hessian = value + term[0], gradient + term[1], hessian + term[2]
        return RowSums(value, own.pearson, gradient, hessian)

    def part(self, part: slice) -> Self:
        return replace(self, rows=self.rows.part(part))

    def _functions(self, psi: np.ndarray) -> tuple[RowFunction, RowFunction | None]:
        """w μ and w, which is None where it is 1."""
        x, link, eta = self.rows.x, self.rows.family.link, linear_predictor(self.rows, psi)
        gradient = x * link.slope(eta)[:, None]
        return RowFunction(link.mean(eta), gradient, lambda v: gram_of(x, v * link.bend(eta))), None


@dataclass(frozen=True, kw_only=True)
class CaseControlPopulation(Population):
    """With p the risk on the sample's scale, a row stands for exp(κ + r) p cases and exp(κ) (1 − p) controls.

    Row s of `cases` and `controls` maps ψ to κ + r and to κ in stratum s.
    """

    strata: np.ndarray
    cases: np.ndarray
    controls: np.ndarray

    @classmethod
    def of(cls, rows: Observations, selection: Selection) -> Self:
        count, width = selection.log_ratios.shape
        controls = np.eye(count, width, selection.hidden.stop)
        return cls(rows, strata=selection.strata, cases=controls + selection.log_ratios, controls=controls)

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

    def _fused_sums(self, point: np.ndarray, blocks: list[Any], **options: Any) -> RowSums | None:
        if not all(isinstance(equations, ScoreEquations) for equations in blocks):
            return None
        own = np.vstack([np.eye(self.rows.x.shape[1], self.width), self.cases, self.controls])
        axes = block_diag(own, np.eye(len(point) - self.width))
        constraints = [equations.constraint for equations in blocks]
        return row_sums(self.rows, axes @ point, constraints, strata=self._members, **options).along(axes)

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

    def sensitivity(self, psi: np.ndarray, a: np.ndarray, c: np.ndarray) -> np.ndarray:
        weighted_mean, weight = self._functions(psi)
        return weighted_mean.gradient.T @ a - weight.gradient.T @ c

    def shifts(self, columns: slice) -> np.ndarray:
        return product(self._members, (self.cases - self.controls)[:, columns])
