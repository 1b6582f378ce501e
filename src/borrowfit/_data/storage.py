"""Polars, Arrow and sparse columns, in the plain NumPy or pandas type that means the same."""

from typing import Any

import numpy as np
import pandas as pd


def is_polars(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "polars"


def is_arrow(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "pyarrow"


def plain(values: Any) -> Any:
    if is_polars(values):
        return _from_polars(values)
    if isinstance(values.dtype, pd.SparseDtype):
        # The fill value may not fit the type of the others, as NaN among integers, and this widens the type.
        return np.asarray(values)
    if isinstance(values.dtype, pd.ArrowDtype):
        return _from_arrow(values)
    if isinstance(values.dtype, pd.IntervalDtype):
        return pd.Categorical(values, ordered=True)
    return values


def _from_polars(series: Any) -> Any:
    kind = type(series.dtype).__name__
    if kind == "Enum":
        return pd.Categorical(series.to_numpy(), series.dtype.categories.to_list(), ordered=True)
    if kind in ("Int128", "UInt128"):
        return series.cast(float).to_numpy()
    return pd.Categorical(series.to_numpy()) if kind == "Categorical" else series.to_numpy()


def _from_arrow(values: Any) -> Any:
    import pyarrow as pa  # Optional, but the column shows that it is installed.

    kind, chunks = values.dtype.pyarrow_dtype, pd.array(values, copy=False).__arrow_array__()
    if str(kind) in ("string_view", "binary_view"):
        return chunks.to_numpy()
    if not pa.types.is_dictionary(kind):
        return values
    # Each chunk has a dictionary of its own.
    parts = [(chunk.dictionary.to_pylist(), chunk.indices.cast(pa.int64()).fill_null(-1)) for chunk in chunks.chunks]
    decoded = np.concatenate([np.array([*levels, None], dtype=object)[codes.to_numpy()] for levels, codes in parts])
    if kind.ordered:
        order = dict.fromkeys(level for levels, _ in parts for level in levels if level is not None)
        return pd.Categorical(decoded, list(order), ordered=True)
    if pa.types.is_floating(kind.value_type):
        return decoded  # Measurements, stored compactly.
    # The levels are sorted, since an unordered dictionary lists them as the rows happened to come.
    return pd.Categorical(decoded)
