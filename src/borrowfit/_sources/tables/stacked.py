"""Errors, intervals and statistics printed below their estimate, moved into columns of their own."""

import re
from dataclasses import replace

from .cells import read_cell
from .headers import ERROR, role_of
from .layout import Layout
from .text import fold

_BRACKETED = re.compile(r"[(\[](.*\d.*)[)\]]\**")
_IN_BRACKETS = {"se": ERROR, "z": r"\b[tz][- ](stat|value|ratio|score)", "p": r"\bp[- ]?val"}


def unstack(layout: Layout) -> Layout:
    count = len(layout.labels)
    columns = {role: list(cells) for role, cells in layout.columns.items()}
    headers, estimates = dict(layout.headers), columns["estimate"]
    stated = _stated_role(layout)
    kept: list[int] = []
    for i, text in enumerate(estimates):
        role = _role_below(layout, i, kept[-1], stated) if kept else None
        if role is None or columns.setdefault(role, [""] * count)[kept[-1]]:
            kept.append(i)
            continue
        headers.setdefault(role, f"below {layout.title}")
        columns[role][kept[-1]] = text.strip().strip("()[]*")
    if stated == "se" or _stars_confirm(estimates):
        headers["estimate"] += " (SE)"
    return replace(
        layout,
        labels=[layout.labels[i] for i in kept],
        groups=[layout.groups[i] for i in kept],
        statistics=[layout.statistics[i] for i in kept],
        headers=headers,
        columns={role: [cells[i] for i in kept] for role, cells in columns.items()},
    )


def _stated_role(layout: Layout) -> str | None:
    """What a note such as 't statistics in parentheses' says of the bracketed figures."""
    notes = [fold(note) for note in (*layout.notes, *layout.labels, *layout.columns["estimate"])]
    clauses = [part for note in notes for part in re.split(r"[;*]", note) if re.search("parenthes|bracket", part)]
    clauses += re.findall(r"[(\[].*", fold(layout.headers["estimate"]))
    return next((role for role, name in _IN_BRACKETS.items() if any(re.search(name, c) for c in clauses)), None)


def _role_below(layout: Layout, i: int, above: int, stated: str | None) -> str | None:
    """What row i adds to the row `above`, if it is only a continuation of it."""
    estimates = layout.columns["estimate"]
    others = [cells[i] for role, cells in layout.columns.items() if role != "estimate"]
    own_label = any(names[i].strip() not in ("", names[above].strip()) for names in (layout.labels, layout.groups))
    if own_label or any(others) or not estimates[above] or not estimates[i]:
        return None
    if layout.statistics[i]:
        role = role_of(layout.statistics[i])
        return None if role == "estimate" else role
    text = estimates[i].strip()
    bracketed = _BRACKETED.fullmatch(text)
    shape = read_cell(bracketed[1] if bracketed else text, comma="." not in text).shape
    if shape == "interval":
        return "interval"
    # Unless a note says otherwise, stargazer, texreg and modelsummary all put the standard error there.
    if bracketed and shape == "number" and (stated or _stars_agree(estimates[above], bracketed[1])):
        return stated or "se"
    return None


def _stars_agree(estimate: str, error: str) -> bool:
    """A starred estimate is at least 1.6 of its standard errors from zero."""
    first, second = read_cell(estimate).numbers, read_cell(error).numbers
    if "*" not in estimate or not first or not second:
        return True
    return abs(first[0].value) + first[0].slack > 1.6 * second[0].span[0] > -second[0].slack * 2


def _stars_confirm(estimates: list[str]) -> bool:
    """Whether the cells read '0.059*** (0.003)', with several starred, and the stars fit a standard error."""
    starred = [match for text in estimates if (match := re.fullmatch(r"([^(]+\*) ?\(([\d.]+)\)", text.strip()))]
    return len(starred) > 1 and all(_stars_agree(match[1], match[2]) for match in starred)
