"""A frame as rows of text, with its index and column names written out as a page would show them."""

import re
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._data import is_polars

from .cells import Stored
from .printout import recut

MAX_ROWS = 2000
MAX_COLUMNS = 50
MAX_CELL_LENGTH = 2000


def as_grid(table: Any) -> list[list[str]]:
    if not isinstance(table, pd.DataFrame) and not (is_polars(table) and hasattr(table, "to_series")):
        raise TypeError(
            f"table must be a pandas or polars DataFrame, not {type(table).__name__}. Read a file with pandas first."
        )
    if not 0 < table.shape[0] <= MAX_ROWS or not 0 < table.shape[1] <= MAX_COLUMNS:
        raise ValueError(
            f"A table may have 1 to {MAX_ROWS} rows and 1 to {MAX_COLUMNS} columns; this one has shape {table.shape}. "
            "For individual rows use External.from_data."
        )
    if is_polars(table):
        columns = [[column.name, *column.to_numpy()] for column in table.iter_columns()]
    else:
        above = [None] * (table.columns.nlevels - 1)
        index = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
        columns = [[*above, level.name, *level] for level in index if level.dtype.kind not in "iu"]
        for name, column in table.items():
            names = name if isinstance(table.columns, pd.MultiIndex) else [name]
            columns.append([*names, *column.array])
    rows = [[_as_text(value) for value in row] for row in zip(*columns, strict=True)]
    rows = [[_without_rules(text) for text in row] for row in rows]
    if (cut := recut(rows)) is rows:
        cut = [[text.removesuffix("|").rstrip() if text.endswith("|") else text for text in row] for row in rows]
    return [row for row in cut if any(row)]


def _as_text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        # Fifteen digits drop the noise of arithmetic, and str() that of single precision.
        return Stored(float(f"{float(str(value)):.15g}"))
    if isinstance(value, Integral):
        return Stored(value)
    text = str(value)
    if len(text) > MAX_CELL_LENGTH:
        raise ValueError(f"A cell may have {MAX_CELL_LENGTH} characters; {text[:40]!r}... has {len(text)}. Delete it.")
    return text.rstrip()


def _without_rules(text: str) -> str:
    """Blank the rules drawn in text, and the names that pandas and polars give to columns without one."""
    return "" if re.fullmatch(r"[-=+_|]{4,}|Unnamed: \d+(_level_\d+)?|_duplicated_\d+", text.strip()) else text
