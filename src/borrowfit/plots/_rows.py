"""The rows behind a fit: where to evaluate it, and how to fit it again."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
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
        self.model, self.kept = model, model._kept_rows
        if data is not None:
            table = as_table(data)
            table.require((*model._formula.variables, *model._predict_columns(), *([] if model.formula else ["y"])))
            frame = table.frame(table.names)
            self.kept = KeptRows(frame, None) if model.formula else KeptRows(frame.drop(columns="y"), frame["y"])
        if self.kept is None:
            raise ValueError("A fit this large does not keep its rows. Pass a frame as data=, with the response.")
        self.names = list(dict.fromkeys((*model._formula.variables, *model._predict_columns())))
        self.covariates = self.kept.frame[self.names].dropna()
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
        return np.linspace(column.quantile(0.005), column.quantile(0.995), count)

    def typical(self, at: Mapping[str, Any] | None) -> dict[str, Any]:
        """Each covariate's median or commonest level, unless `at` gives it."""
        self.require(list(at or ()))
        if several := [name for name, value in (at or {}).items() if np.ndim(value)]:
            raise ValueError(f"at must give one value for {several[0]!r}. Only curve takes a list.")
        columns = self.covariates.items()
        return {name: c.mode()[0] if self.is_categorical(name) else c.median() for name, c in columns} | dict(at or {})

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
            return model.fit(self.kept.frame.drop(columns=list(dropped)), self.kept.y)


def require_fit(model: Any, attribute: str = "fit", kind: str = "") -> None:
    if not isinstance(model, Estimator):
        raise TypeError(
            f"Pass a fitted borrowfit regressor, not {type(model).__name__}. For a search, its best_estimator_."
        )
    model._require_fit()
    if getattr(model, attribute, None) is None:
        raise ValueError(f"This plot needs {kind}.")


def sources_of(model: Estimator) -> Sequence[External]:
    return as_sources(getattr(model, "external", None))
