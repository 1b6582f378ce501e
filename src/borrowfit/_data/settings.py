"""Rows to average over, with some of their covariates set to chosen values."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from borrowfit._native import stacked

from .columns import Column, Labels, as_labels, listing
from .formula import Formula
from .intervals import as_level
from .options import read_number
from .table import Table

type Setting = Mapping[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldTable(Table):
    """`source` maps each name to a column that has been read already."""

    size: int

    @classmethod
    def of(cls, table: Table, names: Iterable[str]) -> Self:
        columns = {name: table.column(name) for name in names}
        return cls(columns, tuple(columns), True, size=len(table))

    def __len__(self) -> int:
        return self.size

    def column(self, name: str) -> Column:
        self.require([name])
        return self.source[name]

    def take(self, rows: np.ndarray | slice) -> Self:
        """By position these are copies, and by a slice views."""
        size = len(np.broadcast_to(0, self.size)[rows])
        return replace(self, source={name: column[rows] for name, column in self.source.items()}, size=size)

    def copy(self) -> Self:
        """Floats are copied together, which reads an array that is stored by row only once."""
        floats = {name: c for name, c in self.source.items() if not isinstance(c, Labels) and c.dtype == np.float64}
        others = {name: _copy_of(column) for name, column in self.source.items() if name not in floats}
        return replace(self, source=dict(zip(floats, stacked(floats.values(), self.size, "F").T, strict=True)) | others)

    def under(self, constants: Mapping[str, Column]) -> Self:
        """With each of these columns of one row repeated in every row."""
        first = np.zeros(self.size, np.intp)
        columns = self.source | {name: column[first] for name, column in constants.items()}
        return replace(self, source=columns, names=tuple(columns))


def _copy_of(column: Column) -> Column:
    return replace(column, codes=column.codes.copy()) if isinstance(column, Labels) else column.copy()


def read_setting(setting: Any, study: Table, formula: Formula) -> dict[str, Column]:
    """Each value as a column of one row, of the kind that the `study`'s own column is."""
    if not isinstance(setting, Mapping | pd.Series):
        raise TypeError(f"A setting maps covariates to values, as in {{'age': 60}}, and cannot be {setting!r}.")
    if unknown := [name for name, _ in setting.items() if name not in study.names]:
        raise ValueError(
            f"The model has no covariate {listing(unknown)}. Choose among its columns: {listing(study.names, 30)}."
        )
    factors = [*(factor for factor in formula.factors if factor.categorical), *formula.strata]
    grouping = {factor.variables[0] for factor in factors if factor.tree and factor.tree[0] == "column"}
    return {str(name): _constant(str(name), value, study, grouping) for name, value in setting.items()}


def varied_in(settings: Sequence[Mapping[str, Column]]) -> list[str]:
    """The covariates that these settings, once read, do not all hold at one value."""

    def value(column: Column | None) -> Any:
        return None if column is None else (column.codes if isinstance(column, Labels) else column)[0]

    names = dict.fromkeys(name for setting in settings for name in setting)
    return [name for name in names if len({value(setting.get(name)) for setting in settings}) > 1]


def _constant(name: str, value: Any, study: Table, grouping: Collection[str]) -> Column:
    if not pd.api.types.is_scalar(value) or pd.isna(value):
        raise ValueError(f"A setting gives {name!r} one value, and not {value!r}. To keep each row's own, omit it.")
    column = study.column(name)
    if isinstance(column, Labels) or name in grouping:
        seen = as_labels(column).observed()
        if (value := as_level(value, seen)) not in seen:
            raise ValueError(f"No row of the study has {name} = {value!r}. Choose among {listing(seen)}.")
        if isinstance(column, Labels):
            return replace(column, codes=np.array([column.levels.index(value)]))
        return np.array([value], column.dtype)
    return np.array(
        [read_number(int(value) if isinstance(value, bool | np.bool_) else value, f"The value of {name!r}")]
    )
