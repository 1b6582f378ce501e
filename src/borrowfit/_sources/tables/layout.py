"""Where the header, the labels and one model's figures lie in a grid."""

import re
from dataclasses import dataclass
from typing import Any

from borrowfit._data import listing

from .cells import read_cell
from .headers import role_of, scale_of
from .text import fold, words

MAX_TITLE_ROWS = 30
_LABEL_HEADERS = {"term", "terms", "variable", "variables", "characteristic", "characteristics", "parameter"}
_LEVEL_HEADERS = {"level", "levels", "category", "class"}


@dataclass(frozen=True)
class Layout:
    labels: list[str]
    groups: list[str]  # A second column of labels, naming the variable whose level each row is; or blanks.
    headers: dict[str, str]  # By role.
    columns: dict[str, list[str]]
    title: str  # The estimate's header, with any that spans it.


def find_layout(grid: list[list[str]], column: Any) -> Layout:
    wanted = None if column is None else " ".join(map(str, column)) if isinstance(column, tuple) else str(column)
    top = _header_row(grid, wanted)
    headers = [text.strip() for text in grid[top]]
    titles = _with_spanners(headers, grid[top - 1] if top else [])
    body = [row for row in grid[top + 1 :] if row != grid[top]]
    # A heading or footnote merged across the table comes back once in every column.
    body = [[row[0]] + [""] * (len(row) - 1) if len(set(row)) == 1 else row for row in body]
    columns = [[row[i] for row in body] for i in range(len(headers))]
    roles = [_role(header, cells) for header, cells in zip(headers, columns, strict=True)]
    chosen = _choose(titles, headers, roles, wanted)
    roles[chosen] = "estimate"
    found = {"estimate": chosen} | _companions(titles, roles, chosen)
    if "interval" in found and (after := found["interval"] + 1) < len(headers):
        spanned = not headers[after] or headers[after].startswith(headers[after - 1])
        if spanned and _numeric(columns[after]) and _mostly(columns[after - 1], "number"):
            found |= {"lower": found.pop("interval"), "upper": after}
    if ("lower" in found) != ("upper" in found):
        raise ValueError(f"The columns {listing(titles, 30)} hold one end of an interval. Name them lower and upper.")
    *groups, labels = (columns[i] for i in _label_columns(headers, columns, roles, chosen))
    return Layout(
        labels,
        groups[0] if groups else [""] * len(labels),
        {role: headers[i] for role, i in found.items()},
        {role: columns[i] for role, i in found.items()},
        titles[chosen],
    )


def _numeric(cells: list[str]) -> bool:
    return any(read_cell(text).numbers or read_cell(text, comma=True).numbers for text in cells)


def _mostly(cells: list[str], shape: str) -> bool:
    shapes = [read_cell(text, comma="." not in text).shape for text in cells if re.search(r"\d", text)]
    return 2 * shapes.count(shape) > len(shapes)


def _role(header: str, cells: list[str]) -> str | None:
    role = role_of(header)
    if role == "interval" and _mostly(cells, "with interval"):
        return "estimate"
    # A column left unread for its spelling must still be found, so that the error can name the cell.
    return role if role and any(re.match(r"\W*(\d|omitted|empty)", text) for text in cells) else None


def _header_row(grid: list[list[str]], wanted: str | None) -> int:
    """The first of the rows that name the most columns of figures."""

    def score(top: int) -> tuple[int, int, int]:
        below = grid[top + 1 : top + 1 + MAX_TITLE_ROWS]
        named = [
            (role, text)
            for i, text in enumerate(grid[top])
            if (role := _role(text, [row[i] for row in below]) or (wanted and fold(text) == fold(wanted)))
        ]
        # A row of spanners, such as Crude and Adjusted, names as many columns as the header but says less of them.
        return len(named), len({role for role, _ in named}), sum(bool(scale_of(text)) for _, text in named)

    if len(grid) < 2:
        raise ValueError("The table has no rows below its header.")
    return max(range(min(len(grid) - 1, MAX_TITLE_ROWS + 1)), key=score)


def _with_spanners(headers: list[str], above: list[str]) -> list[str]:
    """Prefix 'Crude' and 'Adjusted' from the row above, unless that is a title or the frame's column numbers."""
    if not any(re.search(r"[^\W\d]", text) for text in above[1:]) or len(set(above)) == 1:
        return headers
    titles, spanner = headers[:1], ""
    for header, text in zip(headers[1:], above[1:], strict=True):
        spanner = text.strip() or spanner
        titles.append(header if spanner == header else f"{spanner} {header}".strip())
    return titles


def _choose(titles: list[str], headers: list[str], roles: list[str | None], wanted: str | None) -> int:
    candidates = [i for i, role in enumerate(roles) if role == "estimate"]
    names = listing([titles[i] for i in candidates] or titles, 30)
    if wanted is None:
        if not candidates:
            raise ValueError(
                f"None of the columns {names} is named as an estimate and holds numbers. Pass column=... to say which "
                "it is. If they have run together, read the file with the right sep=."
            )
        if len(candidates) > 1:
            raise ValueError(
                f"The table has several columns of estimates: {names}. Pass column=... to pick the one from the model "
                "in the formula; crude estimates are not those of an adjusted model."
            )
        return candidates[0]
    found = [i for i in range(len(titles)) if fold(wanted) in (fold(titles[i]), fold(headers[i]))]
    found = found or [i for i in candidates if f" {words(wanted)} " in f" {words(titles[i])} "]
    if len(found) != 1:
        raise ValueError(f"column={wanted!r} must name exactly one of {names}.")
    if roles[found[0]] not in ("estimate", "other", None):
        raise ValueError(f"column={wanted!r} does not hold estimates. Pick one of {names}.")
    return found[0]


def _companions(titles: list[str], roles: list[str | None], chosen: int) -> dict[str, int]:
    """Among several estimates, each owns the columns up to the next."""
    estimates = [i for i, role in enumerate(roles) if role == "estimate"]
    start = chosen if len(estimates) > 1 else 0
    found: dict[str, int] = {}
    for i in range(start, next((i for i in estimates if i > chosen), len(roles))):
        if (role := roles[i]) and role not in ("estimate", "other") and found.setdefault(role, i) != i:
            raise ValueError(
                f"Both {titles[found[role]]!r} and {titles[i]!r} could belong to {titles[chosen]!r}. Drop one of them."
            )
    return found


def _label_columns(headers: list[str], columns: list[list[str]], roles: list[str | None], chosen: int) -> list[int]:
    """The labels' column, after that of their variables if there is one. Counts and row numbers are neither."""
    free = [i for i, role in enumerate(roles) if role is None and any(columns[i])]

    def worded(i: int) -> bool:
        cells = [text for text, value in zip(columns[i], columns[chosen], strict=True) if text and value]
        return any(read_cell(text).shape == "unreadable" and re.search(r"[^\W\d]", text) for text in cells)

    named = [i for i in free if words(headers[i]) in _LABEL_HEADERS]
    first = next(iter(named or filter(worded, free)), None)
    if first is None:
        raise ValueError("The table has no row labels. Put them in the index, or in a column called 'term'.")
    second = first + 1
    if second in free and (words(headers[second]) in _LEVEL_HEADERS or (not headers[second] and worded(second))):
        return [first, second]
    return [first]
