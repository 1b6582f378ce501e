"""Levels that are intervals, which pandas, patsy and R each print in their own way."""

import re
from typing import Any

from .columns import NO_LEVEL, find_level

_BRACKETED = re.compile(r"([(\[])([^,]+),([^,]+)([)\]])")
_CONSTRUCTED = re.compile(r"Interval\(([^,]+),([^,]+), closed='(\w+)'\)")


def find_printed_level(text: Any, levels: tuple[Any, ...]) -> Any:
    """Like `find_level`, but `(40,60]` and `Interval(40, 60, closed='right')` also find the level `(40.0, 60.0]`."""
    level = find_level(text, levels)
    return _find_interval(text, levels, NO_LEVEL) if level is NO_LEVEL else level


def as_level(value: Any, levels: tuple[Any, ...]) -> Any:
    """The value, or the level that it spells if that is an interval, as those of `pd.cut` are."""
    return _find_interval(value, levels, value) if isinstance(value, str) else value


def _find_interval(text: Any, levels: tuple[Any, ...], otherwise: Any) -> Any:
    if (wanted := _interval(text)) is None:
        return otherwise
    found = [level for level in levels if _interval(level) == wanted]
    return found[0] if len(found) == 1 else otherwise


def _interval(level: Any) -> tuple[float, float, bool, bool] | None:
    """The two ends, and whether each is included."""
    text = str(level).strip()
    try:
        if match := _BRACKETED.fullmatch(text):
            return float(match[2]), float(match[3]), match[1] == "[", match[4] == "]"
        if match := _CONSTRUCTED.fullmatch(text):
            return float(match[1]), float(match[2]), match[3] in ("left", "both"), match[3] in ("right", "both")
    except ValueError:
        pass
    return None
