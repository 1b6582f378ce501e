"""One column, from any container, as either numbers or labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._native import all_finite

from .storage import is_polars as is_polars
from .storage import plain

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
NO_LEVEL = sentinel("NO_LEVEL")


@dataclass(frozen=True, eq=False)
class Labels:
    """A text, boolean or categorical column. `codes` index `levels`, which may hold unused ones; −1 is missing."""

    codes: np.ndarray
    levels: tuple[Any, ...]
    ordered: bool = False
    declared: bool = False  # The user chose a categorical type, so the levels are meant as labels.

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> Labels:
        return replace(self, codes=self.codes[rows])

    @property
    def boolean(self) -> bool:
        return not self.declared and all(isinstance(level, bool) for level in self.levels)

    def observed(self) -> tuple[Any, ...]:
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]
        return tuple(level for level, count in zip(self.levels, counts, strict=True) if count)

    def recode(self, levels: tuple[Any, ...], name: str) -> np.ndarray:
        """Return each row's position in `levels`, matched by value so that the order of categories cannot matter."""
        position = {level: i for i, level in enumerate(levels)}
        if any(level not in position for level in self.levels):
            unseen = [level for level in self.observed() if level not in position]
            if unseen:
                raise ValueError(
                    f"{name!r} has the unseen level(s) {listing(unseen)}; the model knows {listing(levels)}. "
                    "Recode or remove those rows."
                )
        return np.array([position.get(level, -1) for level in self.levels] + [-1])[self.codes]


type Column = np.ndarray | Labels


def listing(items: Iterable[Any], limit: int = 12) -> str:
    """Quote items for an error message."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def find_level(text: Any, levels: tuple[Any, ...]) -> Any:
    """Match by text, then as a number or boolean (2 is 2.0, TRUE is 1), then ignoring case and outer spaces."""
    for normalise in (str, _loosely) if text is not None else ():
        wanted = normalise(text)
        found = [level for level in levels if normalise(level) == wanted]
        if len(found) == 1:
            return found[0]
    return NO_LEVEL


def _loosely(level: Any) -> float | str:
    text = str(level).strip().casefold()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text


def read_column(values: Any, name: str) -> Column:
    """Convert a one-dimensional array or series. Numbers keep their dtype and memory; a missing one is NaN."""
    values = plain(values)
    if values.ndim > 1:
        raise _nested(name)
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = np.asarray(pd.Categorical(values).codes, dtype=np.intp)
        return Labels(codes, tuple(dtype.categories.tolist()), bool(dtype.ordered), declared=True)
    if dtype.kind in "iuf":
        if isinstance(dtype, np.dtype):
            return np.asarray(values)
        return values.to_numpy(dtype=float, na_value=np.nan) if values.hasnans else values.to_numpy(dtype.numpy_dtype)
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name!r} must hold real numbers.")
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind in ("string", "boolean"):
        return as_labels(values)
    if kind.startswith(("date", "time", "period")):
        raise TypeError(f"{name!r} holds dates or durations. Convert it to a number, such as years since entry.")
    return _from_objects(np.asarray(values, dtype=object), name)


def _from_objects(objects: np.ndarray, name: str) -> Column:
    """Judge by the values that are present, since None, NaN, NA and NaT may all mark the others."""
    missing = pd.isna(objects)
    present = objects[~missing]
    kind = pd.api.types.infer_dtype(present)
    if kind == "bytes":
        # As pandas.read_sas gives text.
        try:
            return as_labels(np.array([None if gap else x.decode() for x, gap in zip(objects, missing, strict=True)]))
        except UnicodeDecodeError:
            raise TypeError(
                f"{name!r} holds bytes that are not UTF-8. Decode them, as in .str.decode('latin-1')."
            ) from None
    if kind in ("string", "boolean"):
        return as_labels(objects)
    if kind not in _NUMBER_KINDS:
        if any(isinstance(value, str | bytes) for value in present):
            raise TypeError(f"{name!r} mixes text with other values. Convert it with pd.to_numeric or .astype(str).")
        if len(present) and all(isinstance(value, list | tuple | dict | np.ndarray) for value in present):
            raise _nested(name)
    try:
        return np.where(missing, np.nan, objects).astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name!r} must hold numbers or text: {error}") from None


def _nested(name: str) -> TypeError:
    return TypeError(f"{name!r} holds several values in each row. Give each of them a column of its own.")


def factorize(values: Any, sort: bool = False) -> tuple[np.ndarray, Any]:
    """pandas hashes only the machine's own byte order, and SAS and FITS files can have the other."""
    if isinstance(values, np.ndarray):
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return pd.factorize(values, sort=sort)


def as_labels(column: Any) -> Labels:
    """Treat each distinct value as a level, in sorted order."""
    if isinstance(column, Labels):
        return column
    codes, levels = factorize(column, sort=True)
    # An array of objects may hold NumPy's own booleans, which are not instances of bool.
    return Labels(codes, tuple(bool(x) if isinstance(x, np.bool_) else x for x in levels.tolist()))


def as_numbers(column: Column, name: str) -> np.ndarray:
    """Return float64 values, without a copy where they already are. Booleans count as 0 and 1."""
    if not isinstance(column, Labels):
        return np.asarray(column, dtype=float)
    if any(not isinstance(level, int | float) for level in column.levels):
        raise TypeError(
            f"{name!r} must hold numbers here, but has the labels {listing(column.levels, 4)}. "
            "Convert it with pd.to_numeric."
        )
    return np.array([*column.levels, np.nan], dtype=float)[column.codes]


def is_binary(values: np.ndarray) -> bool:
    """Whether every value is 0 or 1. Most columns that are not show it at once."""
    return all(((part == 0) | (part == 1)).all() for part in (values[:64], values))


def missing_mask(column: Column, name: str) -> np.ndarray | None:
    """Return which rows are missing, or None if none is. Infinity is an error, as it is not a missing value."""
    if isinstance(column, Labels):
        return column.codes < 0 if column.codes.min() < 0 else None
    if all_finite(column):
        return None
    if infinite := np.count_nonzero(np.isinf(column)):
        raise ValueError(f"{name!r} is infinite (inf) in {infinite} row(s). Correct those values or remove the rows.")
    return np.isnan(column)
