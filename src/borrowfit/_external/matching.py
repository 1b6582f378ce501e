"""Reported coefficients matched to columns of the external design, by variable and level."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.coding import BasisCoding, Coding, LevelCoding, NumberCoding, learn_coding, values_of
from .._data.columns import as_labels, listing
from .._data.design import DesignSpec, crossed, full_rank_products
from .._data.factors import Factor
from .._data.formula import Formula
from .._data.table import Table
from .spelling import Reading, read_term

Term = frozenset[tuple[Factor, Any]]
_NO_LEVEL = object()


def match_terms(formula: Formula, names: Sequence[str], table: Table) -> tuple[DesignSpec, list[int]]:
    """Return the external model's design on these rows, and the column of each reported name."""
    readings = [read_term(name, formula) for name in names]
    with_level = {f for options in readings if len(options) == 1 for f, level in options[0] if level is not None}
    codings = {factor: _coding(factor, table, factor in with_level) for factor in formula.factors}
    terms = [_resolve(name, options, codings) for name, options in zip(names, readings, strict=True)]
    products = full_rank_products(formula, {factor for factor, coding in codings.items() if coding.spans_intercept})
    for factor, coding in codings.items():
        if isinstance(coding, LevelCoding):
            reducing = [{f for f, _ in factors} for factors in products if (factor, True) in factors]
            named = {dict(term)[factor] for term in terms if set(dict(term)) in reducing}
            codings[factor] = _with_reference(coding, named, table)
    spec = DesignSpec(codings, products)
    columns = [
        frozenset(parts)
        for factors in products
        for parts in crossed([[(f, level) for level in _levels(codings[f], reduced)] for f, reduced in factors])
    ]
    positions: dict[int, str] = {}
    for name, term in zip(names, terms, strict=True):
        if term not in columns:
            raise ValueError(f"Unknown term {name!r}. The external model has {listing(spec.names, 30)}.")
        if (first := positions.setdefault(columns.index(term), name)) != name:
            raise ValueError(f"{first!r} and {name!r} are the same term. Give it once.")
    return spec, list(positions)


def _coding(factor: Factor, table: Table, with_level: bool) -> Coding:
    """Declared levels count even if no row has them. A 0/1 column has levels if the coefficients name one."""
    coding = learn_coding(factor, table)
    if isinstance(coding, LevelCoding):
        return replace(coding, levels=factor.levels or as_labels(values_of(factor, table)).levels)
    if with_level and isinstance(coding, NumberCoding) and np.isin(coding.columns(table, False)[0], (0, 1)).all():
        return LevelCoding(factor, (0, 1), 0)
    return coding


def _levels(coding: Coding, reduced: bool) -> tuple[Any, ...]:
    if isinstance(coding, BasisCoding):
        return tuple(range(1, len(coding.names(reduced)) + 1))
    return coding.kept(reduced) if isinstance(coding, LevelCoding) else (None,)


def _find_level(text: Any, levels: tuple[Any, ...]) -> Any:
    """Match by text, then as a number or boolean (2 is 2.0, TRUE is 1), then ignoring case and outer spaces."""
    if text is None or levels == (None,):
        return None if text in levels else _NO_LEVEL
    for normalise in (str, _loosely):
        found = [level for level in levels if normalise(level) == normalise(text)]
        if len(found) == 1:
            return found[0]
    return _NO_LEVEL


def _loosely(level: Any) -> float | str:
    text = str(level).strip().casefold()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text


def _resolve(name: str, readings: list[Reading], codings: dict[Factor, Coding]) -> Term:
    found = set()
    for reading in readings:
        term = frozenset((f, _find_level(text, _levels(codings[f], False))) for f, text in reading)
        if all(level is not _NO_LEVEL for _, level in term):
            if all(text is None for _, text in reading):
                return term
            found.add(term)
    if len(found) == 1:
        return found.pop()
    factors = dict.fromkeys(factor for reading in readings for factor, _ in reading)
    candidates = listing([column for factor in factors for column in codings[factor].names(False)], 30)
    if found:
        raise ValueError(f"The term {name!r} has several readings. Spell it with {candidates}.")
    raise ValueError(
        f"Unknown term {name!r}. The data offer {candidates}. Write C(x) in the formula if x is a numbered category, "
        "and C(x, levels=[...]) if the other study had levels that your rows lack."
    )


def _with_reference(coding: LevelCoding, named: set[Any], table: Table) -> LevelCoding:
    """The formula's reference, or else the one level with no coefficient. Levels that play no part are dropped."""
    factor, observed = coding.factor, as_labels(values_of(coding.factor, table)).observed()
    if factor.reference is not None:
        reference = _find_level(factor.reference, coding.levels)
        if reference is _NO_LEVEL or reference in named:
            raise ValueError(
                f"The reference level of {factor.name} must be among {listing(coding.levels)} and have no coefficient."
            )
    else:
        absent = [level for level in coding.levels if level not in named]
        absent = [level for level in absent if level in observed] or absent
        if named and not absent:
            raise ValueError(
                f"Every level of {factor.name!r} in your data has a coefficient. Leave out the reference level's; "
                "if your rows lack that level, the source cannot be used with them."
            )
        if named and len(absent) > 1:
            raise ValueError(
                f"The levels {listing(absent)} of {factor.name!r} have no coefficient, so the reference is unclear. "
                f"Name it in the formula, as in C({factor.variables[0]}, contr.treatment({absent[0]!r}))."
            )
        reference = absent[0]
    levels = tuple(level for level in coding.levels if level in observed or level in named or level == reference)
    return replace(coding, levels=levels, reference=reference)
