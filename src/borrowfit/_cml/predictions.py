"""What a fitted GLM offers beyond its coefficients: means, and their intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._data import Sample, Table, as_numbers, listing, offset_of
from borrowfit._data.columns import Column
from borrowfit._data.settings import varied_in
from borrowfit._models.glm import IDENTITY, Family, mean_of, pieces_of
from borrowfit._results.effects import Averaging, People, Period
from borrowfit._results.limits import Averages
from borrowfit._results.results import Results


class FittedGLM(Results, Averaging):
    family: str
    _family: Family
    _offset: str | None
    _unseen: list[str]  # The terms of levels without events.

    def _describe(self) -> str:
        return f"{self._family.name.capitalize()} model with the {self._family.link.name} link"

    def _borrowing_notes(self) -> list[str]:
        return super()._borrowing_notes() + self._term_notes()

    def _term_notes(self) -> list[str]:
        notes = []
        if self._unseen:
            notes.append(
                f"The value of {listing(self._unseen)} is mainly the source's, since the response never varies in such "
                "rows of yours. For the study's own estimate, half an event (or non-event) was added to them."
            )
        restored = [term for term, hidden in zip(self.params_.index, self._internal.withheld, strict=True) if hidden]
        if restored := [term for term in restored if term not in self._withheld and self._doubted]:
            notes.append(
                f"The value of {listing(restored)} is the source's, and so are absolute risks: a case-control sample "
                "cannot check them."
            )
        return notes

    def _check_ratios(self) -> None:
        if (link := self._family.link.name) not in ("logit", "log", "cloglog"):
            raise ValueError(f"With the {link} link, coefficients are not logarithms of ratios. Omit exponentiate.")

    def _ratio_name(self) -> str:
        if self._family.name == "binomial":
            return {"logit": "odds ratio", "cloglog": "hazard ratio"}.get(self._family.link.name, "risk ratio")
        return "rate ratio" if self._family.name == "poisson" else "mean ratio"

    def _has_events(self, sample: Sample) -> bool:
        return super()._has_events(sample) or (self.family == "poisson" and sample.counts)

    def _why_withheld(self, terms: list[str]) -> str:
        return (
            f"A case-control sample does not identify {listing(terms)}, and nothing else given does. Pass prevalence, "
            "or a population source that reports its intercept and, with strata, has terms for them."
        )

    def _predict_columns(self) -> tuple[str, ...]:
        return () if self._offset is None else (self._offset,)

    def _offset_values(self, table: Table) -> np.ndarray | None:
        """The sum of the formula's offsets and the option's."""
        written = offset_of(self._formula, table)
        if self._offset is None:
            return written
        named = as_numbers(table.column(self._offset), self._offset)
        return named if written is None else named + written

    def _linear_predictor(self, table: Table, x: np.ndarray) -> np.ndarray:
        if self._withheld:
            raise ValueError(f"There are no absolute risks to predict. {self._why_withheld(self._withheld)}")
        return mean_of(x, self.params_.to_numpy(), IDENTITY, self._offset_values(table))

    def _predict(self, table: Table) -> np.ndarray:
        eta = self._linear_predictor(table, self._design.matrix(table, "F"))
        for rows in pieces_of(len(eta)):
            eta[rows] = _bounded_mean(self._family, eta[rows])
        return eta

    def _linear_predictors(self, X: Any) -> np.ndarray:
        return self._by_row(X, lambda table: self._linear_predictor(table, self._design.matrix(table, "F")))

    def predict_ci(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """Return the mean at each row of X, with its standard error and confidence limits at `level`."""
        quantile = self._quantile(level, exponentiate=False)

        def interval(table: Table) -> tuple[np.ndarray, ...]:
            x = self._design.matrix(table, "F")
            eta, columns = self._linear_predictor(table, x), np.empty((4, len(x)))
            for rows in pieces_of(len(x)):
                se = self._coefficients.errors_of(x[rows])
                columns[:, rows] = mean_interval(self._family, eta[rows], se, quantile)
            return tuple(columns)

        return self._interval_frame(X, interval)

    def _predicts_risk(self) -> bool:
        return self._family.name == "binomial"

    def _average(self, people: People, settings: Sequence[Mapping[str, Column]], period: Period) -> Averages:
        fit = self._coefficients
        means, slopes = np.zeros(len(settings)), np.zeros((len(settings), len(fit.names)))
        for i, setting in enumerate(settings):
            for table, shares in people.under(setting):
                x = self._design.matrix(table, "F")
                eta = self._linear_predictor(table, x)
                means[i] += shares @ _bounded_mean(self._family, eta)
                slopes[i] += (shares * self._family.link.slope(eta)) @ x
        shifts, covariance = fit.for_intervals(slopes @ fit.to_terms, varied_in(settings))
        return Averages(means, covariance, shifts)


def _bounded_mean(family: Family, eta: np.ndarray) -> np.ndarray:
    """The mean, held in its range: beyond the fitted rows, a log risk can pass 0 and an inverse mean fall below it."""
    if family.link.name == "inverse":
        with np.errstate(divide="ignore"):
            return 1 / np.maximum(eta, 0)
    return np.clip(family.link.mean(eta), *family.bounds)


def mean_interval(family: Family, eta: np.ndarray, se: np.ndarray, quantile: Any) -> tuple[np.ndarray, ...]:
    """The mean, its standard error and its limits, which are set on the linear predictor's scale."""
    ends = _bounded_mean(family, eta - quantile * se), _bounded_mean(family, eta + quantile * se)
    return _bounded_mean(family, eta), np.abs(family.link.slope(eta)) * se, np.minimum(*ends), np.maximum(*ends)
