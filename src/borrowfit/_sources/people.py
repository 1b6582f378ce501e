"""Whom a source describes: the `subset` of people that it took, and its Table 1 of their `covariates`."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from borrowfit._data import MAX_TERMS, Factor, Table, as_labels, as_python, read_factor, read_number, values_of

from .terms.absent import check_labels
from .terms.groups import read_level

_MAX_CHARACTERS = 5000
_LOGICAL = {"logical_and", "logical_or", "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
_CONDITIONS = "Write comparisons, each in brackets and joined by & or |, as in \"(trt == 0) & (sex == 'male')\"."
# Shares that were each rounded to a whole percent miss 1 by up to about this.
ROUNDED_SHARES = 0.025


@dataclass(frozen=True)
class Subset:
    text: str
    condition: Factor

    @classmethod
    def read(cls, text: Any) -> Self:
        if not isinstance(text, str):
            raise TypeError(f'subset must be text, such as "trt == 0", not {type(text).__name__}.')
        if len(text) > _MAX_CHARACTERS:
            raise ValueError(f"subset may have {_MAX_CHARACTERS} characters. Compute it as a column of booleans.")
        try:
            condition = read_factor(as_python(text))
        except ValueError:
            condition = Factor(text, ())
        if condition.tree is None or condition.categorical or condition.offset:
            raise ValueError(f"Cannot read subset={text!r}. {_CONDITIONS}")
        if condition.tree[0] not in {*_LOGICAL, "column"}:
            raise ValueError(f"subset={text!r} is a number, and not true or false. {_CONDITIONS}")
        return cls(text, condition)

    def members(self, table: Table) -> np.ndarray:
        """A mask of the rows."""
        check_labels(self.condition, table)
        values = as_labels(values_of(self.condition, table))
        if not all(isinstance(level, bool) for level in values.levels):
            raise ValueError(f"subset={self.text!r} is not true or false in these rows. {_CONDITIONS}")
        members = np.array(values.levels)[values.codes]
        if not members.any():
            raise ValueError(f"No row has subset={self.text!r}. Check the column's coding, or leave the source out.")
        return members


class Entry(NamedTuple):
    """One line of a Table 1: a column's mean, or the share of one of its levels."""

    column: str
    level: Any  # None for a mean.
    value: float
    sd: float | None = None

    def __str__(self) -> str:
        if self.level is not None:
            return f"{self.column}[{self.level}] {100 * self.value:g}%"
        return f"{self.column} {self.value:g}" + ("" if self.sd is None else f" (sd {self.sd:g})")


def read_covariates(covariates: Any) -> tuple[Entry, ...]:
    if covariates is None:
        return ()
    if not isinstance(covariates, Mapping | pd.Series) or not all(isinstance(k, str) for k, _ in covariates.items()):
        raise TypeError(
            "covariates must map columns to summaries, as in {'age': (50.1, 17.2), 'sex': {'male': 0.48}}. "
            "For individual rows, use reference."
        )
    entries = tuple(entry for name, summary in covariates.items() for entry in _read_summary(str(name), summary))
    if len(entries) > MAX_TERMS:
        raise ValueError(f"covariates may have {MAX_TERMS} means and shares, not {len(entries)}.")
    return entries


def _read_summary(name: str, summary: Any) -> list[Entry]:
    what = f"covariates[{name!r}]"
    if isinstance(summary, Real):
        return [Entry(name, None, read_number(summary, what))]
    if isinstance(summary, tuple | list) and len(summary) == 2:
        sd = read_number(summary[1], f"The standard deviation in {what}", low=0)
        return [Entry(name, None, read_number(summary[0], f"The mean in {what}"), sd)]
    if not isinstance(summary, Mapping | pd.Series) or not len(summary):
        raise TypeError(f"{what} must be a mean, a (mean, sd) or shares such as {{'male': 0.48}}, not {summary!r}.")
    shares = [Entry(name, read_level(k), read_number(x, f"{what}[{k!r}]", low=0)) for k, x in summary.items()]
    if (total := sum(entry.value for entry in shares)) > 1 + ROUNDED_SHARES:
        raise ValueError(f"The shares in {what} add up to {total:g}. Give proportions: divide percentages by 100.")
    return shares


def stored_covariates(rows: list[list[Any]]) -> dict[str, Any]:
    """From entries as JSON holds them to the argument."""
    covariates: dict[str, Any] = {}
    for row in rows:
        if len(row) != len(Entry._fields) or not isinstance(row[0], str) or None not in (row[1], row[3]):
            raise ValueError(
                "Each of the JSON's 'covariates' must be [column, null, mean, sd] or [column, level, share, null]."
            )
        name, level, value, sd = row
        shares = covariates.get(name, {})
        if not isinstance(shares, dict) or level in shares or (shares and level is None):
            raise ValueError(f"The JSON's 'covariates' has {name[:40]!r} more than once.")
        covariates[name] = shares | {level: value} if level is not None else value if sd is None else (value, sd)
    return covariates
