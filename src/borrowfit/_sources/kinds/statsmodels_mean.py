"""The mean that a statsmodels fit predicts. On new rows, its own `predict` silently leaves out any offset."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from borrowfit._data import Table, as_numbers, parse_formula


class Offset(NamedTuple):
    argument: str  # "offset" or "exposure"
    column: str
    logged: bool  # Whether the linear predictor gets the column's logarithm.

    def of(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(values) if self.logged else values


def is_statsmodels_fit(value: Any) -> bool:
    return hasattr(value, "params") and hasattr(value, "model")


def offset_arguments(result: Any) -> list[str]:
    return [name for name in ("offset", "exposure") if np.any(getattr(result.model, name, None))]


@dataclass(frozen=True, eq=False)
class StatsmodelsMean:
    result: Any
    offsets: tuple[Offset, ...]

    @classmethod
    def read(cls, result: Any) -> Self:
        model = result.model
        if not isinstance(getattr(model, "formula", None), str):
            raise ValueError(
                "The model was fitted without a formula, so its columns have no meaning here. Pass a function of the "
                "frame that calls its predict, with any offset= or exposure= that the fit had."
            )
        if not isinstance(model.endog_names, str):
            raise ValueError(
                f"The response became the columns {model.endog_names}, and statsmodels modelled the first. Refit with "
                "one row for each person and a numeric 0/1 response."
            )
        return cls(result, tuple(_find_offset(model, argument) for argument in offset_arguments(result)))

    @property
    def offset_columns(self) -> tuple[str, ...]:
        return tuple(offset.column for offset in self.offsets)

    @property
    def covariates(self) -> tuple[str, ...]:
        return parse_formula(self.result.model.formula).variables

    def total_offset(self, table: Table) -> np.ndarray:
        return np.sum([offset.of(as_numbers(table.column(offset.column), offset.column)) for offset in self.offsets], 0)

    def predict(self, frame: pd.DataFrame) -> Any:
        arguments = {}
        for offset in self.offsets:
            values = frame[offset.column].to_numpy(dtype=float)
            # statsmodels takes the logarithm of an exposure itself.
            arguments[offset.argument] = values if offset.argument == "exposure" else offset.of(values)
        return self.result.predict(frame, **arguments)


def _find_offset(model: Any, argument: str) -> Offset:
    """statsmodels keeps the values and not their name, so look for them among the columns that it was fitted to."""
    wanted, columns = np.asarray(getattr(model, argument), dtype=float), _fitted_columns(model)
    # An exposure is kept as its logarithm. A constant would match a column only by accident.
    for logged in ((True,) if argument == "exposure" else (False, True)) if np.ptp(wanted) else ():
        options = [Offset(argument, name, logged) for name in columns]
        found = [offset for offset in options if np.allclose(offset.of(columns[offset.column]), wanted, 1e-6, 1e-9)]
        if len(found) == 1:
            return found[0]
    example = "frame['time']" if argument == "exposure" else "np.log(frame['time'])"
    raise ValueError(
        f"The model has an {argument} that cannot be traced to one column of its data, and its predict leaves it out "
        f"unless told. Pass a function that supplies it, as in lambda frame: fit.predict(frame, {argument}={example}), "
        "and list all that it reads in columns=."
    )


def _fitted_columns(model: Any) -> dict[str, np.ndarray]:
    """The numeric columns, on the rows that the fit used."""
    frame = getattr(model.data, "frame", None)
    if not isinstance(frame, pd.DataFrame) or model.endog is None:
        return {}
    if len(frame) != len(model.endog):
        if not frame.index.is_unique:
            return {}
        frame = frame.loc[model.data.row_labels]
    numbers = frame.select_dtypes("number", exclude="timedelta")
    return {str(name): column.to_numpy(dtype=float, na_value=np.nan) for name, column in numbers.items()}
