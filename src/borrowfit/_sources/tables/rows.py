"""The rows of a table, told apart as headings, reference rows and estimates."""

import re
from dataclasses import dataclass, field, replace

from .cells import REFERENCE, Cell, Number, read_columns
from .headers import ERROR, role_of
from .layout import Layout
from .text import fold, unmarked

_FIT_STATISTICS = re.compile(
    r"n|(no\.? |number )?(of )?obs(ervations|\.)?|(adj\w*\.? |pseudo.)?r.?(2|squared)|aic|bic|log.?likelihood"
    r"|(omnibus|prob\(omnibus\)|skew|kurtosis):"
)
_SPREAD = {"se", "interval", "lower", "upper"}
_SHAPES = {"interval": ("interval",), "p": ("number", "below", "above"), "se": ("number", "below")}


@dataclass(frozen=True)
class Row:
    label: str
    heading: str
    kind: str  # "heading", "reference", "statistic" (of the whole fit), "offset" or "estimate".
    printed: str = ""
    figures: dict[str, Number] = field(default_factory=dict)  # By role; an interval is "lower" and "upper".

    def __str__(self) -> str:
        return repr(self.label) + (f" under {self.heading!r}" if self.heading else "")


def read_rows(layout: Layout, decimal: str | None) -> list[Row]:
    names = [(label or group).strip() for label, group in zip(layout.labels, layout.groups, strict=True)]
    columns = read_columns(list(layout.columns.values()), names, decimal)
    # Stata aligns its labels on the right, so their indents mean nothing.
    indents = "_cons" not in names
    rows: list[Row] = []
    heading, depth, nested = "", 0, False
    for label, group, *found in zip(layout.labels, layout.groups, *columns, strict=True):
        cells = dict(zip(layout.columns, found, strict=True))
        if group:
            heading, depth, nested = unmarked(group) if label else "", 0, False
        text = label or group
        indent = (len(text) - len(text.lstrip())) * indents
        if nested and indent <= depth:
            heading, nested = "", False
        nested = nested or (bool(heading) and indent > depth)
        name = unmarked(text)
        if heading.endswith("#"):  # Stata wraps a long interaction.
            name, heading = heading + name, ""
        row = _read_row(name, heading, cells, layout)
        if row.kind == "heading" and name and not nested:
            heading, depth, row = name, indent, replace(row, heading="")
        rows.append(row)
    return _with_unmarked_references(rows)


def _read_row(label: str, heading: str, cells: dict[str, Cell], layout: Layout) -> Row:
    estimate = cells["estimate"]
    row = Row(label, heading, "estimate", ", ".join(cell.text.strip() for cell in cells.values() if cell.text))
    if re.search(r"\((omitted|empty)\)", fold(row.printed)):
        raise ValueError(
            f"Row {row} reads {row.printed!r}, so its term was not fitted. Delete the row, and the term if it is in "
            "the formula."
        )
    if re.search(r"\((exposure|offset)\)", fold(row.printed)):
        return replace(row, kind="offset")
    spread = len(estimate.numbers) > 1 or any(cells[role].numbers for role in cells.keys() & _SPREAD)
    if (label.endswith(":") or not spread) and _FIT_STATISTICS.fullmatch(fold(label)):
        return replace(row, kind="statistic")
    if not label and estimate.shape == "unreadable" and role_of(estimate.text):
        return replace(row, kind="heading")  # The second line of a header.
    marked = re.search(rf"{REFERENCE}$", fold(label)) and not spread
    marked = marked or any(re.search(REFERENCE, fold(c.text)) for c in cells.values() if c.shape == "reference")
    if estimate.shape == "blank" and not spread and not marked:
        return replace(row, kind="heading")
    if marked or (estimate.shape == "reference" and not spread):
        return replace(row, kind="reference", figures=dict(zip(["estimate"], estimate.numbers[:1], strict=False)))
    if not label:
        raise ValueError(
            f"The row that reads {row.printed!r} has no label. Give it one, or move its figures into the row above."
        )
    figures: dict[str, Number] = {}
    for role, cell in cells.items():
        if role == "estimate" or cell.shape not in ("blank", "reference"):
            figures |= _figures(row, role, cell, layout.headers[role])
    if ("lower" in figures) != ("upper" in figures):
        raise ValueError(f"Row {row} reads {row.printed!r}, with one end of its interval missing. Give both, or none.")
    return replace(row, figures=figures)


def _figures(row: Row, role: str, cell: Cell, header: str) -> dict[str, Number]:
    if role == "estimate" and cell.shape == "with interval":
        return dict(zip(("estimate", "lower", "upper"), cell.numbers, strict=True))
    if role == "estimate" and cell.shape == "with error":
        if not re.search(ERROR, fold(header)):
            raise ValueError(
                f"In row {row}, the second number in {cell.text!r} could be a standard error, a statistic or a margin. "
                f"If it is the standard error, rename the column to '{header} (SE)'."
            )
        return dict(zip(("estimate", "se"), cell.numbers, strict=True))
    if role == "se" and cell.shape == "unreadable" and (inner := cell.text.strip("()[] ")) != cell.text:
        return _figures(row, role, read_columns([[inner]], [row.label], None)[0][0], header)
    if cell.shape not in _SHAPES.get(role, ("number",)):
        raise ValueError(
            f"In row {row}, cannot read {cell.text!r} in the column {header!r}. Write it in a form such as 1.97, "
            "1.97 (1.83 to 2.13) or <0.001, with one decimal mark throughout, or delete the row."
        )
    if cell.shape == "interval":
        return dict(zip(("lower", "upper"), cell.numbers, strict=True))
    number = cell.numbers[0]
    if cell.shape != "number":
        low, high = (0, number.span[1]) if cell.shape == "below" else (number.span[0], 1)
        number = replace(number, value=(low + high) / 2, slack=(high - low) / 2)
    return {role: number}


def _with_unmarked_references(rows: list[Row]) -> list[Row]:
    """A bare 1 or 0, where other rows have errors or intervals, is a reference row."""

    def bare(row: Row) -> bool:
        values = {role: number.value for role, number in row.figures.items()}
        return not values.keys() & {"lower", "upper"} and not values.get("se") and not values.get("z")

    if all(map(bare, rows)):
        return rows
    return [
        replace(row, kind="reference")
        if row.kind == "estimate" and bare(row) and row.figures["estimate"].value in (0, 1)
        else row
        for row in rows
    ]
