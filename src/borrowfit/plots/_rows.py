"""The rows behind a fit: where to evaluate it, and how to fit it again."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from borrowfit._borrowing import as_sources
from borrowfit._data import as_level, as_table
from borrowfit._errors import BandwidthWarning, ConflictWarning
from borrowfit._estimator import Estimator, KeptRows
from borrowfit._sources.external import External

from ._axes import describe

_MOST_LEVELS = 2  # a numeric column with no more values than this is drawn as categories
_MOST_NAMED = 6  # covariates in a title


class FittedRows:
    def __init__(self, model: Estimator, data: Any) -> None:
        require_fit(model)
        self.model, self.kept, scheme = model, model._kept_rows, model._scheme()
        if data is not None:
            self.kept = _given_rows(model, data)
        if self.kept is None:
            raise ValueError("A fit this large does not keep its rows. Pass a frame as data=, with the response.")
        self.names = list(dict.fromkeys((*model._formula.variables, *model._predict_columns())))
        weights = scheme.people(as_table(self.kept.frame), self.kept.sample_weight)
        counted = self.kept.frame[self.names].notna().all(axis=1).to_numpy() & (weights is None or weights > 0)
        self.frame = self.kept.frame.loc[counted]
        self.covariates, self.given = self.frame[self.names], None if data is None else self.frame
        self.stratifiers = [name for name in self.names if ("column", name) in (f.tree for f in model._formula.strata)]
        self.weights = None if weights is None or not np.ptp(weights[counted]) else weights[counted]
        response, times = model._formula.response, model._formula.times
        self.response = model._y_names[-1] if response is None else response.name
        self.clock = times[-1].name if times else "".join(model._y_names[-2:-1])  # Empty without times.

    def choose(self, given: tuple[str | None, ...]) -> list[str]:
        """These covariates, with the first continuous ones in place of None."""
        self.require([name for name in given if name is not None])
        others = sorted((name for name in self.names if name not in given), key=self.is_categorical)
        if given.count(None) > len(others):
            raise ValueError(f"This plot needs {len(given)} covariates, and the model has only {self.names}.")
        return [others.pop(0) if name is None else name for name in given]

    def is_categorical(self, name: str) -> bool:
        column, factors = self.covariates[name], self.model._formula.factors
        declared = name in self.stratifiers
        declared |= any(factor.categorical and factor.tree == ("column", name) for factor in factors)
        return declared or column.dtype.kind not in "iuf" or column.nunique() <= _MOST_LEVELS

    def values(self, name: str, count: int, log: bool = False) -> np.ndarray:
        """Its levels, or points over all but its outer half per cent: half at its quantiles, and half evenly spaced."""
        column = self.covariates[name]
        if self.is_categorical(name):
            return column.drop_duplicates().sort_values().to_numpy()
        dense = [self._quantile(column, share) for share in np.linspace(0.005, 0.995, count // 2)]
        ends = dense[0], dense[-1], count // 2
        return np.union1d(dense, np.geomspace(*ends) if log else np.linspace(*ends))

    def level(self, name: str, value: Any) -> Any:
        """The value, or each of several, with the text of an interval read as that level."""
        if not self.is_categorical(name):
            return value
        levels = tuple(self.values(name, 0))
        return [as_level(each, levels) for each in value] if np.ndim(value) else as_level(value, levels)

    def read_at(self, at: Mapping[str, Any] | None) -> dict[str, Any]:
        self.require(list(at := dict(at or {})))
        return {name: self.level(name, value) for name, value in at.items()}

    def _quantile(self, column: pd.Series, share: float) -> float:
        if self.weights is None:
            return column.quantile(share)
        totals = self._totals(column).cumsum()
        return float(totals.index[totals.searchsorted(share * totals.iloc[-1])])

    def _totals(self, column: pd.Series) -> pd.Series:
        """The weight on each of its values, in order."""
        weights = np.ones(len(column)) if self.weights is None else self.weights
        return pd.Series(weights).groupby(column.reset_index(drop=True), observed=True).sum()

    def mean(self, values: Any, among: np.ndarray | slice = slice(None)) -> pd.Series:
        """Of each column of values at these rows, over the people that they stand for. Empty windows are skipped."""
        frame = pd.DataFrame(values)
        if self.weights is None:
            return frame.mean()
        weights = self.weights[among]
        return frame.mul(weights, axis=0).sum() / frame.notna().mul(weights, axis=0).sum()

    def require_population(self) -> None:
        """Before an average over the rows."""
        model: Any = self.model
        if getattr(model, "design", "random") != "random":
            raise ValueError("A case-control sample's rows do not represent the population. Use at=, not average=True.")
        if is_cox(model) and model._study.people is not None:
            raise ValueError("Some people have several rows, and would count several times. Use at=, not average=True.")

    def shown(self, most: int) -> tuple[pd.DataFrame, np.ndarray | float]:
        """Some of the rows at random, and their weights, scaled to a mean of 1."""
        rows = np.random.default_rng(0).permutation(len(self.covariates))[:most]
        return self.covariates.iloc[rows], 1.0 if self.weights is None else self.weights[rows] / self.weights.mean()

    def typical(self, at: Mapping[str, Any] | None) -> dict[str, Any]:
        """Each covariate's median or commonest level, unless `at` gives it."""
        at = self.read_at(at)
        if several := [name for name, value in at.items() if np.ndim(value)]:
            raise ValueError(f"at must give one value for {several[0]!r}. Only curve and survival take a list.")
        usual = {
            name: self._totals(column).idxmax() if self.is_categorical(name) else self._quantile(column, 0.5)
            for name, column in self.covariates.items()
        }
        # The commonest levels of two columns need not make a stratum together.
        return usual | self.strata(at)[0] | at

    def person(self, at: Mapping[str, Any] | None) -> pd.DataFrame:
        """One row with the typical values, to predict from even if the model has no covariate."""
        return pd.DataFrame([self.typical(at)]) if self.names else self.frame.iloc[:1]

    def strata(self, at: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The values of a Cox model's `strata` columns that occur with those in `at`, the commonest first."""
        fits = np.ones(len(self.frame), bool)
        for name in at.keys() & self.stratifiers:
            fits &= self.frame[name].isin([at[name]]).to_numpy()
        if not (free := [name for name in self.stratifiers if name not in at]) or not fits.any():
            return [{}]
        weights = pd.Series(1.0 if self.weights is None else self.weights[fits], range(fits.sum()))
        totals = weights.groupby([self.frame[name].to_numpy()[fits] for name in free]).sum()
        cells = totals.sort_values(ascending=False, kind="stable").index.to_frame()
        return cells.set_axis(free, axis=1).to_dict("records")

    def title(self, at: Mapping[str, Any], varied: Sequence[str], average: bool) -> str:
        """What all of a picture's curves hold fixed."""
        single = {name: value for name, value in at.items() if np.ndim(value) == 0}
        moving = {*varied, *at.keys() - single}
        held = {name: value for name, value in self.typical(single).items() if name not in moving}
        if not average and len(held) <= _MOST_NAMED:
            return describe(held)
        rest = "averaged over the rest" if at or varied else "averaged over the study's rows"
        return ", ".join(filter(None, [describe(single), rest if average else "the rest at typical values"]))

    def require(self, names: list[str]) -> None:
        if unknown := [name for name in names if name not in self.names]:
            raise ValueError(f"The model has no covariate {unknown[0]!r}. Choose among {self.names}.")

    def alone(self) -> Any:
        """The fit without the sources, or None if there are none or it predicts nothing."""
        changes = self.model._without_external()
        return self.refit(**changes) if changes and sources_of(self.model) else None

    def refit(self, **changes: Any) -> Any:
        assert self.kept is not None
        model = clone(self.model).set_params(**changes)
        dropped = set(self.model._reserved_columns()) - {*model._reserved_columns(), *self.names}
        with warnings.catch_warnings():
            for repeated in (BandwidthWarning, ConflictWarning):
                warnings.simplefilter("ignore", repeated)
            return model._fitted_again(self.kept._replace(frame=self.kept.frame.drop(columns=list(dropped))))


def _given_rows(model: Estimator, data: Any) -> KeptRows:
    if model._weighted_apart:
        raise ValueError(
            "The model was fitted with sample_weight, which data= cannot carry. Put the weights in a column, "
            "and fit with weights= instead."
        )
    table, apart = as_table(data), list(model._y_names) if model._formula.response is None else []
    table.require(model._scheme().columns)
    table.require((*model._formula.variables, *model._predict_columns(), *apart))
    # Without a formula, a refit would take any further column for a covariate.
    frame = table.frame(name for name in table.names if model.formula or name in model._input_names)
    return KeptRows(frame, table.frame(apart).squeeze(axis=1) if apart else None)


def settings(at: Mapping[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each combination of the values in `at`, and the part of it in which the combinations differ."""
    choices = {name: list(value) if np.ndim(value) else [value] for name, value in at.items()}
    if empty := [name for name, values in choices.items() if not values]:
        raise ValueError(f"at has no value for {empty[0]!r}. Give one, or leave it out.")
    combinations = [dict(zip(choices, chosen, strict=True)) for chosen in itertools.product(*choices.values())]
    return [(fixed, {name: fixed[name] for name in fixed if len(choices[name]) > 1}) for fixed in combinations]


def fits_of(model: Any) -> Sequence[Any]:
    """Those in a pool, or else the model itself."""
    return model._fits if hasattr(model, "n_imputations_") else [model]


def risk_name(response: str, labels: tuple[Any, ...] | None) -> str:
    """With the event's label, unless that goes without saying."""
    if not labels or labels[1] == 1 or str(labels[1]).casefold() in ("yes", response.casefold()):
        return f"risk of {response}"
    return f"risk of {response} = {labels[1]}"


def is_cox(model: Any) -> bool:
    return hasattr(model, "predict_risk")


def require_fit(model: Any, attribute: str = "fit", kind: str = "") -> None:
    if fits_of(model)[0] is not model:
        raise TypeError("A pool can be drawn by curve and forest. For this plot, pass one of its fits.")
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
