"""Numbers rounded for a reader, and tables of them as text or HTML."""

import textwrap
from collections.abc import Sequence
from html import escape
from itertools import groupby
from math import floor, isfinite, log10
from typing import NamedTuple

_WIDTH = 80
_MOST_DECIMALS = 5
_MOST_SHARED_DECIMALS = 4
_MOST_RATIO_DECIMALS = 12
_MOST_TEXT = 24  # characters in a line of a column of words


class Column(NamedTuple):
    group: str
    header: str
    cells: list[str]
    is_text: bool


def decimals_for(estimate: float, lower: float) -> int:
    """Enough for two digits of the distance to the limit, with at most five of the estimate; and two below 10."""
    margin = abs(estimate - lower)
    if not (isfinite(margin) and (size := max(abs(estimate), margin))):
        return 2
    first = floor(log10(size))
    return max(min(2 - first, 2), min(1 - floor(log10(margin or size)), 4 - first), 0)


def rounded(value: float, decimals: int) -> str:
    if decimals > _MOST_DECIMALS or len(text := f"{value:.{decimals}f}") > _MOST_DECIMALS + 3:
        return f"{value:.2e}"
    # A limit that is not quite zero keeps its side of zero.
    return text if float(text) or not value else f"{value:.1g}"


def with_intervals(rows: Sequence[Sequence[float]], ratios: bool, decimals: int | None = None) -> list[str]:
    """Each estimate and its limits, as "1.48 (0.90, 2.43)". All have the same decimals, but for any of extreme size."""
    needs = [(_ratio_decimals if ratios else decimals_for)(estimate, lower) for estimate, lower, _ in rows]
    shared = max((need for need in needs if need <= _MOST_SHARED_DECIMALS), default=0)

    def text(row: Sequence[float], need: int) -> str:
        # In powers of ten, a ratio of 1.000002 and both its limits would read 1.00e+00.
        if decimals is not None or (need > _MOST_DECIMALS and abs(row[0]) >= 0.01):
            return "{} ({}, {})".format(*(f"{value:.{need if decimals is None else decimals}f}" for value in row))
        places = max(need, shared) if max(map(abs, row)) < 1000 else decimals_for(*row[:2])
        return "{} ({}, {})".format(*(rounded(value, places) for value in row))

    return [text(row, need) if all(map(isfinite, row)) else "" for row, need in zip(rows, needs, strict=True)]


def _ratio_decimals(estimate: float, lower: float) -> int:
    """Two, as journals print them, unless the limit would then round to the estimate."""
    if not 0 < (margin := estimate - lower) < 1:
        return 2
    # An exact source leaves almost no margin, and five digits of the ratio's distance from 1 are then enough.
    margin = max(margin, 1e-4 * min(abs(estimate - 1), estimate))
    return min(max(2, -floor(log10(margin))), _MOST_RATIO_DECIMALS)


def as_pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def as_call(name: str, arguments: list[str], names: list[str], columns: list[Column], notes: list[str]) -> str:
    """`name(arguments)`, broken between arguments where it can be, above a table."""
    lines = [f"{name}("]
    for argument in [f"{each}, " for each in arguments[:-1]] + [f"{arguments[-1]})"]:
        if len(lines[-1] + argument.rstrip()) > _WIDTH and not lines[-1].endswith("("):
            lines.append("  ")
        lines[-1] += argument
    head, foot = ([part for line in block for part in _wrapped(line)] for block in (lines, notes))
    return "\n".join(line.rstrip() for line in (*head, *_table(names, columns), *foot))


def as_text(title: str, names: list[str], columns: list[Column], notes: list[str]) -> str:
    blocks = [_wrapped(title), _table(names, columns) if columns else [], [x for note in notes for x in _wrapped(note)]]
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if block)


def _wrapped(text: str, width: int = _WIDTH, indent: str = "  ") -> list[str]:
    return textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False) or [""]


def _table(names: list[str], columns: list[Column]) -> list[str]:
    """A name that would push the numbers past the edge has a line of its own."""
    widths = [max(map(len, [column.header, *column.cells])) for column in columns]
    widths = [min(width, _MOST_TEXT) if c.is_text else width for c, width in zip(columns, widths, strict=True)]
    groups = [(group, list(at)) for group, at in groupby(range(len(columns)), lambda j: columns[j].group)]
    for group, at in groups:
        widths[at[0]] += max(0, len(group) + 1 - sum(widths[j] + 1 for j in at))
    room = _WIDTH - sum(widths) - len(widths)
    margin = max((len(name) for name in names if len(name) <= room), default=0)
    gap = 2 if margin + len(widths) <= room else 1

    def line(name: str, cells: list[str]) -> str:
        parts = zip(cells, columns, widths, strict=True)
        return (" " * gap).join([name.ljust(margin), *(x.ljust(w) if c.is_text else x.rjust(w) for x, c, w in parts)])

    spans = []
    for group, at in groups:
        width = sum(widths[j] + gap for j in at) - gap
        spans.append(f" {group} ".center(width, "-") if group and len(group) + 4 <= width else group.rjust(width))
    lines = [(" " * gap).join([" " * margin, *spans])] * any(column.group for column in columns)
    lines.append(line("", [column.header for column in columns]))
    for i, name in enumerate(names):
        if len(name) > margin:
            lines += _wrapped(name)
        cells = [_wrapped(column.cells[i], width, "") for column, width in zip(columns, widths, strict=True)]
        for k in range(max(map(len, cells))):
            lines.append(line("" if k or len(name) > margin else name, ["".join(cell[k : k + 1]) for cell in cells]))
    return lines


def as_html(title: str, names: list[str], columns: list[Column], notes: list[str]) -> str:
    def tag(kind: str, text: str, side: str = "left", more: str = "") -> str:
        return f'<{kind} style="text-align: {side}"{more}>{escape(text)}</{kind}>'

    sides = ["left" if column.is_text else "right" for column in columns]
    groups = [(group, len(list(members))) for group, members in groupby(column.group for column in columns)]
    upper = [tag("th", group, "center" if count > 1 else "right", f' colspan="{count}"') for group, count in groups]
    lower = [tag("th", column.header, side) for column, side in zip(columns, sides, strict=True)]
    head = [["<th></th>", *cells] for cells in [upper] * any(group for group, _ in groups) + [lower]]
    body = [
        [tag("th", name), *(tag("td", column.cells[i], side) for column, side in zip(columns, sides, strict=True))]
        for i, name in enumerate(names)
    ]
    top, rest = ("\n".join(f"<tr>{''.join(cells)}</tr>" for cells in rows) for rows in (head, body))
    table = f'<table class="dataframe">\n<thead>{top}</thead>\n<tbody>{rest}</tbody>\n</table>' * bool(columns)
    # The classes stop a notebook from reading text between dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">\n<p><strong>{escape(title)}</strong></p>\n{table}\n'
        f"<p><small>{'<br>'.join(map(escape, notes))}</small></p>\n</div>"
    )
