"""What a fitted `CMLRegressor` reports: coefficients, tests and predictions."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from borrowfit._borrowing.moments import Moments
from borrowfit._data import DesignSpec, Table
from borrowfit._data.columns import as_numbers, listing
from borrowfit._estimator import normal_quantile
from borrowfit._models.glm.columns import mean_of, pieces_of, product
from borrowfit._models.glm.families import Family
from borrowfit._models.glm.fit import GLMFit
from borrowfit._models.glm.passes import IDENTITY
from borrowfit._results.borrower import Borrower
from borrowfit._results.inference import (
    WaldTest,
    bounded_mean,
    coefficient_table,
    mean_interval,
    standard_errors,
    wald_test,
)
from borrowfit._sources.arguments import read_number
from borrowfit._summary import Summary

from .options import read_names
from .problem import Estimate, Problem

_LEVEL = re.compile(r"\[.*?\](?=:|$)")
_UNIDENTIFIED = (
    "A case-control sample does not identify {}, and nothing else given does. Pass prevalence, or a population source "
    "that reports its intercept and, with strata, has terms for them."
)


class FittedModel(Borrower):
    """A subclass's `_fit` sets the family, design and offset, and ends with `_record`."""

    family: str
    _family: Family
    _design: DesignSpec
    _offset: str | None

    def _record(self, to_terms: np.ndarray, problem: Problem, moments: Moments | None, fit: Estimate | None) -> None:
        """`moments` and `fit` are None if nothing was borrowed."""
        internal, unseen, withheld = problem.internal, problem.withheld(None), problem.withheld(moments)
        final, terms = fit or internal, pd.Index(self._design.names)
        # Variances of combinations stay in the basis, where they do not cancel.
        self._to_terms, self._fit_in_basis = to_terms[:, : len(final.coef)], final
        self._withheld, self._internal = list(terms[withheld]), _in_terms(internal, to_terms, unseen)
        coef, cov = _in_terms(final, to_terms, withheld)
        self.params_, self.cov_ = pd.Series(coef, index=terms), pd.DataFrame(cov, index=terms, columns=terms)
        self.coef_ = coef[self._design.intercept :].copy()
        self.intercept_ = float(coef[0]) if self._design.intercept else 0.0
        self.dispersion_, self.n_iter_ = float(final.dispersion), final.n_iter
        self.multipliers_ = np.empty(0) if fit is None else fit.multipliers

    def _predict_columns(self) -> tuple[str, ...]:
        return () if self._offset is None else (self._offset,)

    def _offset_values(self, table: Table) -> np.ndarray | None:
        return None if self._offset is None else as_numbers(table.column(self._offset), self._offset)

    def _linear_predictor(self, table: Table, x: np.ndarray) -> np.ndarray:
        if self._withheld:
            raise ValueError(f"There are no absolute risks to predict. {_UNIDENTIFIED.format(listing(self._withheld))}")
        return mean_of(x, self.params_.to_numpy(), IDENTITY, self._offset_values(table))

    def _predict(self, table: Table) -> np.ndarray:
        eta = self._linear_predictor(table, self._design.matrix(table, "F"))
        for rows in pieces_of(len(eta)):
            eta[rows] = bounded_mean(self._family, eta[rows])
        return eta

    def _variances(self, x: np.ndarray) -> np.ndarray:
        """Of each row of `x` times the coefficients."""
        columns = product(x, self._to_terms)
        return np.einsum("ij,ij->i", product(columns, self._fit_in_basis.cov), columns).clip(0)

    @available_if(lambda self: self.family == "binomial")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of 0 and of 1, in two columns."""
        risk = self.predict(X)
        return np.column_stack([1 - risk, risk])

    def predict_ci(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """Return the mean at each row of X, with its standard error and confidence limits."""
        quantile = normal_quantile(level)

        def interval(table: Table) -> tuple[np.ndarray, ...]:
            x = self._design.matrix(table, "F")
            eta, columns = self._linear_predictor(table, x), np.empty((4, len(x)))
            for rows in pieces_of(len(x)):
                columns[:, rows] = mean_interval(self._family, eta[rows], np.sqrt(self._variances(x[rows])), quantile)
            return tuple(columns)

        return self._interval_frame(X, interval)

    def _quantile(self, level: float, exponentiate: bool) -> float:
        self._require_fit()
        link = self._family.link.name
        if exponentiate and link not in ("logit", "log", "cloglog"):
            raise ValueError(f"With the {link} link, coefficients are not logarithms of ratios. Omit exponentiate.")
        return normal_quantile(level)

    def summary(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """Return each term's estimate, Wald test and interval, beside the fit to the internal data alone.

        With `exponentiate`, estimates and limits are odds, risk or rate ratios; standard errors stay on the log scale.
        """
        quantile = self._quantile(level, exponentiate)
        columns = coefficient_table(
            self.params_.to_numpy(), self.cov_.to_numpy(), *self._internal, quantile, exponentiate
        )
        notes = [_UNIDENTIFIED.format(listing(self._withheld))] * bool(self._withheld)
        notes += ["Standard errors are on the log scale."] * bool(exponentiate)
        model = f"{self._family.name.capitalize()} model with the {self._family.link.name} link, on {self._rows_note}."
        return Summary.of(columns, self.params_.index, [model, *self._borrowing_notes(), *notes])

    def contrast(self, weights: Mapping[str, float], level: float = 0.95, exponentiate: bool = False) -> pd.Series:
        """Return `estimate, se, z, pvalue, lower, upper` for a weighted sum of coefficients, as in `{"age": 10}`."""
        quantile = self._quantile(level, exponentiate)
        if not isinstance(weights, Mapping | pd.Series):
            raise TypeError("weights must map terms to numbers, as in {'age': 10}.")
        values = {term: read_number(weight, f"weights[{term!r}]") for term, weight in weights.items()}
        row = np.zeros((1, len(self.params_)))
        row[0, self._positions([term for term, weight in values.items() if weight])] = list(
            filter(None, values.values())
        )
        estimate, variance = row @ self._to_terms @ self._fit_in_basis.coef, self._variances(row)[None]
        columns = coefficient_table(estimate, variance, estimate, variance, quantile, exponentiate)
        return pd.Series({name: columns[name][0] for name in ("estimate", "se", "z", "pvalue", "lower", "upper")})

    def wald_test(self, terms: str | Sequence[str]) -> WaldTest:
        """Return the χ² `statistic`, `df` and `pvalue` for these coefficients all being zero.

        A factor or interaction, such as `"race"`, stands for all its levels.
        """
        self._require_fit()
        names: list[str] = []
        for term in read_names(terms, "terms"):
            levels = [name for name in self._design.names if _factors(_LEVEL.sub("", name)) == _factors(term)]
            names += [term] if term in self._design.names else levels or [term]
        fit, loadings = self._fit_in_basis, self._to_terms[self._positions(list(dict.fromkeys(names)))]
        return wald_test(fit.coef, loadings, fit.cov, standard_errors(fit.cov))

    def _positions(self, terms: list[Any]) -> list[int]:
        names = self._design.names
        if not terms:
            raise ValueError(f"Give at least one term, with a weight that is not zero, among {listing(names, 30)}.")
        if unknown := [term for term in terms if term not in names]:
            raise ValueError(f"Unknown term {listing(unknown)}. The model has {listing(names, 30)}.")
        if withheld := [term for term in terms if term in self._withheld]:
            raise ValueError(_UNIDENTIFIED.format(listing(withheld)))
        return [names.index(term) for term in terms]


def _factors(term: str) -> list[str]:
    """The sorted factors of a term, without `C()`."""
    return sorted(re.sub(r"^C\(`?([^,`]+)`?(,.*)?\)$", r"\1", part) for part in term.split(":"))


def _in_terms(fit: GLMFit, to_terms: np.ndarray, withheld: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    loadings = np.where(withheld[:, None], np.nan, to_terms[:, : len(fit.coef)])
    cov = loadings @ fit.cov @ loadings.T
    return loadings @ fit.coef, (cov + cov.T) / 2
