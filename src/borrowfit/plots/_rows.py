"""The rows behind a fit: where to evaluate it, and how to fit it again."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from borrowfit._borrowing import as_sources
from borrowfit._data import as_table
from borrowfit._errors import BandwidthWarning, ConflictWarning
from borrowfit._estimator import Estimator, KeptRows
from borrowfit._sources.external import External

_MOST_LEVELS = 2  # a numeric column with no more values than this is drawn as categories


class FittedRows:
    def __init__(self, model: Estimator, data: Any) -> None:
        require_fit(model)
        self.model, self.kept, scheme = model, model._kept_rows, model._scheme()
        if data is not None:
            if model._weighted_apart:
                raise ValueError(
                    "The model was fitted with sample_weight, which data= cannot carry. Put the weights in a column, "
                    "and fit with weights= instead."
                )
            table = as_table(data)
            table.require(scheme.columns)
            table.require((*model._formula.variables, *model._predict_columns(), *([] if model.formula else ["y"])))
            frame = table.frame(table.names)
            self.kept = KeptRows(frame, None) if model.formula else KeptRows(frame.drop(columns="y"), frame["y"])
        if self.kept is None:
            raise ValueError("A fit this large does not keep its rows. Pass a frame as data=, with the response.")
        self.names = list(dict.fromkeys((*model._formula.variables, *model._predict_columns())))
        weights = scheme.people(as_table(self.kept.frame), self.kept.sample_weight)
        counted = self.kept.frame[self.names].notna().all(axis=1).to_numpy() & (weights is None or weights > 0)
        self.covariates = self.kept.frame.loc[counted, self.names]
        self.weights = None if weights is None or not np.ptp(weights[counted]) else weights[counted]
        response = model._formula.response
        self.response = "y" if response is None else response.name

    def choose(self, given: tuple[str | None, ...]) -> list[str]:
        """These covariates, with the first continuous ones in place of None."""
        self.require([name for name in given if name is not None])
        others = sorted((name for name in self.names if name not in given), key=self.is_categorical)
        if given.count(None) > len(others):
            raise ValueError(f"This plot needs {len(given)} covariates, and the model has only {self.names}.")
        return [others.pop(0) if name is None else name for name in given]

    def is_categorical(self, name: str) -> bool:
        column, factors = self.covariates[name], self.model._formula.factors
        declared = any(factor.categorical and factor.tree == ("column", name) for factor in factors)
        return declared or column.dtype.kind not in "iuf" or column.nunique() <= _MOST_LEVELS

    def values(self, name: str, count: int) -> np.ndarray:
        """Its levels, or an even grid over all but its outer half per cent."""
        column = self.covariates[name]
        if self.is_categorical(name):
            return column.drop_duplicates().sort_values().to_numpy()
        return np.linspace(self._quantile(column, 0.005), self._quantile(column, 0.995), count)

    def _quantile(self, column: pd.Series, share: float) -> float:
        if self.weights is None:
            return column.quantile(share)
        totals = self._totals(column).cumsum()
        return float(totals.index[totals.searchsorted(share * totals.iloc[-1])])

    def _totals(self, column: pd.Series) -> pd.Series:
        """The weight on each of its values, in order."""
        weights = np.ones(len(column)) if self.weights is None else self.weights
        return pd.Series(weights).groupby(column.reset_index(drop=True), observed=True).sum()

    def mean(self, values: Any) -> pd.Series:
        """Of each column of values at the rows, over the people that they stand for. Empty windows are skipped."""
        frame = pd.DataFrame(values)
        if self.weights is None:
            return frame.mean()
        return frame.mul(self.weights, axis=0).sum() / frame.notna().mul(self.weights, axis=0).sum()

    def shown(self, most: int) -> tuple[pd.DataFrame, np.ndarray | float]:
        """Some of the rows at random, and their weights, scaled to a mean of 1."""
        rows = np.random.default_rng(0).permutation(len(self.covariates))[:most]
        return self.covariates.iloc[rows], 1.0 if self.weights is None else self.weights[rows] / self.weights.mean()

    def typical(self, at: Mapping[str, Any] | None) -> dict[str, Any]:
        """Each covariate's median or commonest level, unless `at` gives it."""
        self.require(list(at or ()))
        if several := [name for name, value in (at or {}).items() if np.ndim(value)]:
            raise ValueError(f"at must give one value for {several[0]!r}. Only curve takes a list.")
        return {
            name: self._totals(column).idxmax() if self.is_categorical(name) else self._quantile(column, 0.5)
            for name, column in self.covariates.items()
        } | dict(at or {})

    def require(self, names: list[str]) -> None:
        if unknown := [name for name in names if name not in self.names]:
            raise ValueError(f"The model has no covariate {unknown[0]!r}. Choose among {self.names}.")

    def refit(self, **changes: Any) -> Any:
        assert self.kept is not None
        model = clone(self.model).set_params(**changes)
        dropped = set(self.model._reserved_columns()) - {*model._reserved_columns(), *self.names}
        with warnings.catch_warnings():
            for repeated in (BandwidthWarning, ConflictWarning):
                warnings.simplefilter("ignore", repeated)
            return model._fitted_again(self.kept._replace(frame=self.kept.frame.drop(columns=list(dropped))))


def require_fit(model: Any, attribute: str = "fit", kind: str = "") -> None:
    if not isinstance(model, Estimator):
        raise TypeError(
            f"Pass a fitted borrowfit regressor, not {type(model).__name__}. For a search, its best_estimator_."
        )
    model._require_fit()
    if getattr(model, attribute, None) is None:
        raise ValueError(f"This plot needs {kind}.")


def freedom_of(model: Any) -> float:
    """For Student's t. Infinite without clusters."""
    return model._coefficients.freedom if hasattr(model, "params_") else model._freedom


def sources_of(model: Estimator) -> Sequence[External]:
    return as_sources(getattr(model, "external", None))
