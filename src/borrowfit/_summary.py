"""A fit's table, which prints as one block within 80 columns, with notes on the fit and its sources."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from ._printing import Column, as_html, as_pvalue, as_text, decimals_for, rounded

_ESTIMATES = ("estimate", "lower", "upper")
_FORMATS = {"z": ".2f", "df": ".1f", "fmi": ".2f", "variance_ratio": ".2f", "borrowed": ".0%"}


class Shown(NamedTuple):
    """A column of the frame, and the two lines that head it in print. Neighbours share an upper line that is alike."""

    name: str
    header: str
    group: str = ""


class Summary(pd.DataFrame):
    """A DataFrame with notes, the first of which is its title. Anything derived from it is a plain one."""

    _metadata: ClassVar[list[str]] = ["notes", "_shown", "_made_with"]
    notes: list[str]
    _shown: list[Shown]
    _made_with: dict[Any, Any]

    @classmethod
    def of(cls, columns: Mapping[str, Any], terms: pd.Index, notes: list[str], shown: list[Shown]) -> Self:
        table = cls(columns, index=terms)
        table.notes, table._shown, table._made_with = notes, shown, table.dtypes.to_dict()
        return table

    def __repr__(self) -> str:
        return as_text(*self._parts()) if self._is_as_made() else super().__repr__()

    def _repr_html_(self) -> str:
        return as_html(*self._parts()) if self._is_as_made() else self.to_html()

    def _is_as_made(self) -> bool:
        """A column that the user adds or changes in place must not be hidden by the layout."""
        return self.dtypes.to_dict() == self._made_with

    def _parts(self) -> tuple[str, list[str], list[Column], list[str]]:
        rows = self.to_dict("records")
        columns = [
            Column(group, header, [_cell(row, name) for row in rows], is_text=self[name].dtype.kind != "f")
            for name, header, group in self._shown
        ]
        title, *notes = self.notes
        printed = {each.name for each in self._shown} | {"edf"}
        if rows and "variance_ratio" in printed:
            rest = ", ".join(name for name in self.columns if name not in printed)
            notes.append(f"variance_ratio is (se / internal_se) squared. The frame also has {rest}.")
        return title, [str(term) for term in self.index], columns if rows else [], notes


def coefficient_layout(level: float, estimate: str, borrows: bool, further: Sequence[str]) -> list[Shown]:
    """With a source, the study's own interval takes the room of `se` and `z`."""
    headers = (estimate, f"{50 * (1 - level):.4g}%", f"{50 * (1 + level):.4g}%")
    final = [*zip(_ESTIMATES, headers, strict=True), ("pvalue", "pvalue")]
    if not borrows:
        return [Shown(*pair) for pair in (*final, *((name, name) for name in ("se", "z", *further)))]
    final += [(name, name) for name in further if name != "df"]
    return [
        *(Shown(name, header, "with external information") for name, header in final),
        *(Shown(f"internal_{name}", header, "study alone") for name, header in zip(_ESTIMATES, headers, strict=True)),
        Shown("variance_ratio", "ratio", "var."),
    ]


def size_note(rows: str, events: Sequence[int | None]) -> str:
    """`events` has each fit's count, which imputed responses can make differ."""
    if not (counts := sorted({count for count in events if count is not None})):
        return rows
    span = f"{counts[0]:,}" + f" to {counts[-1]:,}" * (len(counts) > 1)
    return f"{rows}, with {span} event{'s' * (counts != [1])}"


def _cell(row: Mapping[Any, Any], name: str) -> str:
    if isinstance(value := row[name], str):
        return value
    if np.isnan(value):
        return f"edf {row['edf']:.1f}" if name == "estimate" and np.isfinite(row.get("edf", np.nan)) else ""
    if name.removeprefix("internal_") in _ESTIMATES:
        return rounded(value, decimals_for(row["estimate"], row["lower"]))
    if name == "pvalue":
        return as_pvalue(value)
    return format(value, _FORMATS.get(name, ".3g") if abs(value) < 1000 else ".3g")
