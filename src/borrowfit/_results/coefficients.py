"""Estimates by term, with their tests and intervals."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from borrowfit._data import listing
from borrowfit._estimator import interval_quantile
from borrowfit._linalg import scales_of
from borrowfit._models.glm import product
from borrowfit._wald import WaldTest, tail_chance, wald_test

from .shrunk import Shrunk, shrunk_test
from .undersmoothing import Undersmoothing


@dataclass(frozen=True, eq=False)
class Coefficients:
    """`to_terms` @ `coef`. Variances of combinations are found on the fit's own axes, where they do not cancel."""

    names: tuple[str, ...]
    to_terms: np.ndarray
    coef: np.ndarray
    cov: np.ndarray
    withheld: np.ndarray  # A mask of the terms that have no estimate.
    freedom: float = np.inf  # Of `cov`, for Student's t.
    shrunk: tuple[Shrunk, ...] = ()
    undersmoothing: Undersmoothing | None = None

    def by_term(self) -> tuple[np.ndarray, np.ndarray]:
        """The estimates and their covariance, with NaN for a term that is withheld."""
        shown, cov = np.where(self.withheld, np.nan, 1), self.to_terms @ self.cov @ self.to_terms.T
        return shown * (self.to_terms @ self.coef), np.outer(shown, shown) * (cov + cov.T) / 2

    def errors_of(self, x: np.ndarray) -> np.ndarray:
        """The standard error of each row of `x` times the coefficients."""
        columns = product(x, self.to_terms)
        return np.sqrt(np.einsum("ij,ij->i", product(columns, self.cov), columns).clip(0))

    def for_intervals(
        self, loadings: np.ndarray, varied: Iterable[str], cov: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For combinations of `coef` at chosen values of some covariates: their intervals' shifts, and covariance.

        `cov` is that of the coefficients and any further estimates, which the loadings then include.
        """
        with_coef = loadings @ (self.cov if cov is None else cov)
        if self.undersmoothing is None or self.undersmoothing.variables.isdisjoint(varied):
            return np.zeros(len(loadings)), with_coef @ loadings.T
        shifts, change = self.undersmoothing.changes(with_coef)
        return shifts, with_coef @ loadings.T + change

    def freedom_of(self, x: np.ndarray) -> np.ndarray:
        """The degrees of freedom of each of `errors_of`."""
        return np.full(len(x), self.freedom)

    def test(self, positions: list[int]) -> WaldTest:
        statistic = self.distance(self.coef, positions)
        if whole := self.shrunk_among(positions):
            held = [j for each in whole for j in each.term.columns[each.term.weights > 0].tolist()]
            own = self.distance(self.coef, held)
            return shrunk_test(statistic - own, len(positions) - len(held), own, whole, self.freedom)
        # Every term counts, even one that exact sources pin.
        return WaldTest(statistic, len(positions), tail_chance(statistic, len(positions), self.freedom))

    def shrunk_among(self, positions: list[int]) -> list[Shrunk]:
        """The smooths and ridges that have all their columns among these."""
        return [each for each in self.shrunk if np.isin(each.term.columns, positions).all()]

    def untestable(self, positions: list[int]) -> list[str]:
        return [self.names[j] for j in positions if self.withheld[j]]

    def distance(self, coef: np.ndarray, positions: list[int]) -> float:
        """Wald's statistic for these terms of `coef`, which is on the fit's axes."""
        scales = scales_of(self.cov)
        cov, size = self.cov / np.outer(scales, scales), np.abs(self.coef / scales).max()
        return wald_test(coef / scales, cov, self.to_terms[positions] * scales, size).statistic

    def positions(self, terms: list[Any]) -> list[int]:
        if not terms:
            raise ValueError(
                f"Give at least one term, with a weight that is not zero, among {listing(self.names, 30)}."
            )
        if unknown := [term for term in terms if term not in self.names]:
            raise ValueError(f"Unknown term {listing(unknown)}. The model has {listing(self.names, 30)}.")
        return [self.names.index(term) for term in terms]


def standard_errors(cov: np.ndarray) -> np.ndarray:
    # Exact external values can pin a coefficient, whose variance then rounds to either side of zero.
    return np.sqrt(np.maximum(cov.diagonal(), 0))


def quantiles(level: float, freedom: np.ndarray) -> np.ndarray:
    """`interval_quantile` for each of many degrees of freedom."""
    normal = interval_quantile(level)
    return np.where(freedom == np.inf, normal, -stdtrit(freedom, (1 - level) / 2))


def wald_columns(
    estimate: np.ndarray, se: np.ndarray, level: float, exponentiate: bool, freedom: np.ndarray
) -> dict[str, np.ndarray]:
    """Standard errors stay on the linear predictor's scale."""
    shown, quantile = np.exp if exponentiate else np.asarray, quantiles(level, freedom)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        z, lower, upper = estimate / se, shown(estimate - quantile * se), shown(estimate + quantile * se)
        pvalue = 2 * stdtr(freedom, -np.abs(z))
        return {"estimate": shown(estimate), "se": se, "z": z, "pvalue": pvalue, "lower": lower, "upper": upper}
