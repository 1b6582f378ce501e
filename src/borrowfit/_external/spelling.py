"""A coefficient's printed name, as R, statsmodels, Stata or formulaic spells it, read into variables and levels."""

import re
from collections.abc import Iterator
from itertools import product

from .._data.columns import listing
from .._data.factors import Factor, as_python, read_factor
from .._data.formula import MAX_INTERACTION, Formula

# Each factor of the term, with the level or basis column named, if any. The intercept has no parts.
Reading = tuple[tuple[Factor, str | None], ...]

MAX_NAME_LENGTH = 500
_INTERCEPTS = {"intercept", "(intercept)", "_cons", "const", "constant"}
# A name such as x12 may be a level of x or of x1; a name with more readings than this is no real term.
_MAX_READINGS = 64


def read_term(name: str, formula: Formula) -> list[Reading]:
    """Return each term of the formula that `name` could belong to. Only the data can say which levels exist."""
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"A term's name may have {MAX_NAME_LENGTH} characters; {name[:40]!r}... has {len(name)}.")
    text = name.strip()
    if text.casefold() in _INTERCEPTS and text not in formula.variables and formula.intercept:
        return [()]
    pieces = _split_product(text)
    readings: list[Reading] = []
    # Stata writes a square as c.age#c.age, and a level or a column's name may itself hold a colon.
    power = [[f"I({pieces[0][2:]}**{len(pieces)})"]] if len(set(pieces)) == 1 and text.startswith("c.") else []
    for parts in (pieces, [text], *power):
        if len(parts) <= MAX_INTERACTION:
            options = [list(dict.fromkeys(_read_part(part.strip(), formula.factors))) for part in parts]
            for _, reading in zip(range(_MAX_READINGS), product(*options), strict=False):
                factors = {factor for factor, _ in reading}
                if len(factors) == len(reading) and any(factors <= set(term) for term in formula.terms):
                    readings.append(reading)
    if not readings:
        terms = ["Intercept"] * formula.intercept + [":".join(f.name for f in term) for term in formula.terms]
        raise ValueError(f"Unknown term {name!r}. The external formula has {listing(terms, 30)}.")
    return list(dict.fromkeys(readings))


def _split_product(text: str) -> list[str]:
    pieces, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character in ":#" and depth <= 0:
            pieces.append("")
        else:
            pieces[-1] += character
    return pieces


def _read_part(text: str, factors: tuple[Factor, ...]) -> Iterator[tuple[Factor, str | None]]:
    splits: list[tuple[str, str | None]] = [(text, None)]
    if bracketed := re.fullmatch(r"(.+?)\[(?:T\.)?(.*)\]", text):
        splits.append((bracketed[1], bracketed[2]))
    if stata := re.fullmatch(r"(?:c|(\d+))\.(.+)", text):
        splits.append((stata[2], stata[1]))
    # R runs the level on from the variable.
    ends = {match.end() for match in re.finditer(r"[)`]", text)}
    ends |= {len(name) for factor in factors for name in factor.variables if text.startswith(name)}
    splits += [(text[:end], text[end:]) for end in sorted(ends) if end < len(text) and not text.startswith("[T.", end)]
    for variable, level in splits:
        for factor in _factors_called(variable, factors):
            if level is not None or not factor.categorical:
                yield factor, level


def _factors_called(text: str, factors: tuple[Factor, ...]) -> list[Factor]:
    if exact := [factor for factor in factors if factor.name == text or factor.key == ("column", text)]:
        return exact
    try:
        spelled = read_factor(as_python(text))
    except ValueError:
        return []
    return [factor for factor in factors if factor.key == spelled.key]
