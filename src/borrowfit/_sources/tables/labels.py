"""Row labels into terms of the formula: as the user maps them, or where only one reading is possible."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from borrowfit._data import Factor, Formula, listing
from borrowfit._sources.terms.spelling import Reading, baseline_levels, read_term

from .cells import REFERENCE
from .rows import Row
from .text import fold, with_hyphens, words

# What may follow a variable's name and leave it the same variable. "Age squared" and "Age, per SD" are others.
_UNIT = r"years?|yrs?|y|units?|points?|[ck]?[mg]|mm ?hg|%|[a-zμ]{1,4}/[a-z]{1,3}\^?2?|continuous"
_MEASURE = re.compile(
    rf"(?P<name>.+?)(?:[,(]| per\b)[ (]*(?:per\b ?)?(?:(?P<step>\d+(?:\.\d+)?)[ -]?)?(?:{_UNIT})?"
    r"(?: (?:increase|increment|higher))?\)?"
)
_NOT_A_LEVEL = re.compile(r"\b(per|vs|versus)\b")


def name_rows(rows: list[Row], formula: Formula, terms: Any) -> dict[str, Row]:
    """Return the rows that hold estimates, by term."""
    given = _read_terms(terms, rows)
    named: dict[str, Row] = {}
    seen: dict[Any, Row] = {}
    for row in rows:
        key = next((key for key in _keys(row) if key in given), None)
        if row.kind == "statistic" and not key and _own_term(row.label, formula):
            raise ValueError(f"Row {row} could be a term or describe the whole fit. Give its standard error too.")
        if row.kind != "estimate":
            continue
        if re.search(r"\[S\.|contr\.sum|\bSum\b\)", row.label):
            raise ValueError(f"Row {row} is in effect coding. Use a table that compares each level with a reference.")
        term = given[key] if key else _infer(row, formula, given)
        if term is None:
            continue
        try:
            readings = read_term(term, formula)
        except ValueError as error:
            raise ValueError(f"Row {row} was read as {term!r}. {error} Correct `terms` or the formula.") from None
        if (first := seen.setdefault(frozenset(map(frozenset, readings)), row)) is not row:
            raise ValueError(
                f"Rows {first} and {row} are both read as {term!r}. Tell them apart by heading, as in "
                f"terms={{({row.heading or 'heading'!r}, {row.label!r}): ...}}, or keep one model's rows only."
            )
        named[term] = row
    if not named:
        raise ValueError("The table has no row with an estimate. Check `column` and `terms`.")
    return named


def name_references(rows: list[Row], formula: Formula, terms: Any) -> tuple[str, ...]:
    """The term of each reference row that `terms` names, or whose fellow levels are spelled as the data's must be."""
    given, found = _read_terms(terms, rows), []
    named = name_rows(rows, formula, terms)
    for row in rows:
        if row.kind != "reference":
            continue
        if key := next((key for key in _keys(row) if key in given), None):
            term = given[key]
        else:
            bare = replace(row, label=re.sub(rf"[ ,]*{REFERENCE}$", "", row.label, flags=re.IGNORECASE))
            term = None
            with suppress(ValueError):
                term = _infer(bare, formula, given)
            # Where the other levels needed translating, this label probably does too, and says nothing.
            fellows = [(t, other) for t, other in named.items() if _factors(t, formula) == _factors(term, formula)]
            if not any(_spells(other, t, formula) for t, other in fellows):
                continue
        if term and len(_factors(term, formula)) == 1 and baseline_levels(term, formula):
            found.append(term)
    return tuple(found)


def _factors(term: str | None, formula: Formula) -> set[Factor]:
    return {factor for reading in _readings(term, formula) for factor, _ in reading} if term else set()


def _spells(row: Row, term: str, formula: Formula) -> bool:
    """Whether the row's label is the term, or ends in its level."""
    label, levels = fold(row.label), [fold(x) for reading in _readings(term, formula) for _, x in reading if x]
    return row.label == term or any(label == level or label.endswith(f": {level}") for level in levels)


def _keys(row: Row) -> list[str]:
    """How `terms` may refer to a row, the most specific first."""
    return [fold(f"{row.heading.rstrip(':')}: {row.label}")] * bool(row.heading) + [fold(row.label)]


def _read_terms(terms: Any, rows: list[Row]) -> dict[str, str | None]:
    if terms is None:
        return {}
    if not isinstance(terms, Mapping) or not all(isinstance(term, str | None) for term in terms.values()):
        raise TypeError("terms must map row labels to terms, as in {'Ever smoked': 'smoker'}, or to None to skip them.")
    known = {key for row in rows for key in _keys(row)} | {fold(row.heading) for row in rows}
    given: dict[str, str | None] = {}
    for label, term in terms.items():
        key = ": ".join(fold(str(part)).rstrip(":") for part in label) if isinstance(label, tuple) else fold(str(label))
        if key not in known:
            labels = listing([row.label for row in rows if row.kind == "estimate"], 30)
            raise ValueError(f"terms has {label!r}, but no row has that label. The table has {labels}.")
        if given.setdefault(key, term) != term:
            raise ValueError(f"terms gives {label!r} two meanings, as case and spacing are ignored. Relabel one row.")
    return given


def _infer(row: Row, formula: Formula, given: dict[str, str | None]) -> str | None:
    heading = given.get(fold(row.heading), row.heading)
    if term := _own_term(row.label, formula):
        return term
    if heading is None:
        return None
    variable, colon, level = row.label.partition(": ")
    term = (
        _measure(row.label, formula)
        or (colon and _level(variable, level, formula))
        or (re.match(r"per\b", fold(row.label)) and _measure(f"{heading}, {row.label}", formula))
        or _level(heading, row.label, formula)
    )
    if not term:
        factors = listing([":".join(factor.name for factor in term) for term in formula.terms], 30)
        raise ValueError(
            f"Row {row}, which reads {row.printed!r}, matches no term of the formula ({factors}). Say which it is with "
            f"terms={{{row.label!r}: ...}}. The formula must hold every variable that the model adjusted for."
        )
    return term


def _readings(text: str, formula: Formula) -> list[Reading]:
    try:
        return list(read_term(text, formula))
    except ValueError:
        return []


def _own_term(label: str, formula: Formula) -> str | None:
    """A label as software prints it. R runs a level on from its variable, but never with a space or comma."""
    for reading in _readings(label, formula):
        if not reading:
            return "Intercept"
        levels = [level.strip() for _, level in reading if level]
        if not any(level.startswith((",", ":")) or label.endswith(f" {level}") for level in levels):
            return label
    return None


def _factor(text: str, formula: Formula) -> Factor | None:
    """The one factor that is the variable called `text`, as it stands or as a category."""
    found = [
        factor
        for factor in formula.factors
        if factor.name == text
        or (factor.key == ("column", factor.variables[0]) and _loosely(text) == _loosely(factor.variables[0]))
    ]
    return found[0] if len(found) == 1 else None


def _loosely(name: str) -> str:
    return re.sub(r"[\s_.:-]+", " ", fold(name)).strip()


def _measure(label: str, formula: Formula) -> str | None:
    """'Age' and 'Age, years' are age; 'Age, per 10 years' is I(age / 10), and only if the formula has that."""
    match = _MEASURE.fullmatch(fold(label))
    name, step = (match["name"], match["step"]) if match else (label, None)
    if step and "per" not in words(label).split():
        return None
    for variable in formula.variables:
        if _loosely(variable) == _loosely(name):
            quoted = variable if variable.isidentifier() else f"`{variable}`"
            for reading in _readings(quoted if float(step or 1) == 1 else f"I({quoted} / {step})", formula):
                if len(reading) == 1 and reading[0][1] is None:
                    return reading[0][0].name
    return None


def _level(heading: str, label: str, formula: Formula) -> str | None:
    """A level under its variable. Stata puts 'black#male' under 'race#sex', and 'male' under 'sex#c.bmi'."""
    if _NOT_A_LEVEL.search(fold(label)) or _names_variable(label, heading, formula):
        return None
    levels = with_hyphens(label).split("#") if "#" in heading else [with_hyphens(label)]
    parts = []
    for piece in heading.split("#"):
        if piece.startswith("c."):
            parts.append(piece)
            continue
        name = re.sub(r"^i(b\d+)?\.", "", piece)
        factor = _factor(name, formula) or _factor(re.split(r"[,(/]", name)[0], formula)
        if factor is None or not levels:
            return None
        parts.append(f"{factor.name}[T.{levels.pop(0).strip()}]")
    return None if levels else ":".join(part.removeprefix("c.") for part in parts)


def _names_variable(label: str, heading: str, formula: Formula) -> bool:
    """'HDL cholesterol' after the levels of race is no further level, even where no indent shows it."""
    others = [words(name) for name in formula.variables if len(name) > 1 and words(name) not in words(heading)]
    return any(words(label).startswith(f"{name} ") for name in others)
