"""How a column is stored must not change what it means."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import people

import borrowfit as bf
from borrowfit._data import as_table

pa = pytest.importorskip("pyarrow")
STUDY = people(60, 0).assign(old=lambda rows: rows.age > 50)


def arrow(values):
    return pd.arrays.ArrowExtensionArray(values)


def in_two_dictionaries(values):
    return arrow(pa.chunked_array([pa.array(list(part)).dictionary_encode() for part in (values[:2], values[2:])]))


STORED = {
    "dictionary": lambda rows: rows.assign(site=in_two_dictionaries(rows.site), waist=in_two_dictionaries(rows.waist)),
    "string view": lambda rows: rows.assign(site=arrow(pa.array(list(rows.site), pa.string_view()))),
    "bytes": lambda rows: rows.assign(site=[site.encode() for site in rows.site]),
    "sparse": lambda rows: {name: pd.arrays.SparseArray(column.to_numpy()) for name, column in rows.items()},
    "128 bits": lambda rows: pl.from_pandas(rows).cast({"event": pl.Int128}),
    "table": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
    "records": lambda rows: rows.to_records(index=False),
}


@pytest.mark.parametrize("name", STORED)
def test_the_fit_is_that_of_a_plain_frame(name):
    stored, model = STORED[name](STUDY), bf.CMLRegressor("y ~ waist + site + old + event")
    summary, predictions = model.fit(STUDY).summary(), model.predict(STUDY)
    pd.testing.assert_frame_equal(pd.DataFrame(model.fit(stored).summary()), pd.DataFrame(summary))
    np.testing.assert_allclose(model.predict(stored), predictions)


@pytest.mark.parametrize(
    ("values", "levels", "codes"),
    [
        (pa.DictionaryArray.from_arrays([1, None, 0], ["low", "high"], ordered=True), ("low", "high"), [1, -1, 0]),
        (pa.array(["b", None, "a"]).dictionary_encode(null_encoding="encode"), ("a", "b"), [1, -1, 0]),
        (pa.array([3, None, 1]).dictionary_encode(), (1, 3), [1, -1, 0]),
        (pl.Series(["high", None], dtype=pl.Enum(["low", "high"])), ("low", "high"), [1, -1]),
        (pd.arrays.SparseArray(["b", None, "a"]), ("a", "b"), [1, -1, 0]),
        (pd.Series(["b", pd.NaT, "a"], dtype=object), ("a", "b"), [1, -1, 0]),
        (pd.interval_range(0, 2)[::-1], (pd.Interval(0, 1), pd.Interval(1, 2)), [1, 0]),
    ],
)
def test_levels_and_missing_values(values, levels, codes):
    column = as_table({"x": values}).column("x")
    assert (column.levels, column.codes.tolist()) == (levels, codes)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pl.DataFrame({"x": np.ones((3, 2))}), "'x' holds several values"),
        (pl.DataFrame({"x": [{"a": 1, "b": 2}]}), "'x' holds several values"),
        (pa.table({"x": [[1], [2, 3]]}), "'x' holds several values"),
        (pa.table({"x": [{"a": 1}]}), "'x' holds several values"),
        ({"x": [b"\xe9"]}, "not UTF-8"),
        (pl.LazyFrame({"x": [1]}), "collect"),
    ],
)
def test_what_cannot_be_read_says_why(data, message):
    with pytest.raises(TypeError, match=message):
        as_table(data).column("x")
