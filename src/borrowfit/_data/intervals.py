"""Levels that are intervals, which pandas, patsy and R each print in their own way."""

import re
from typing import Any

from .columns import NO_LEVEL, find_level

_BRACKETED = re.compile(r"([(\[])([^,]+),([^,]+)([)\]])")
_CONSTRUCTED = re.compile(r"Interval\(([^,]+),([^,]+), closed='(\w+)'\)")


def find_printed_level(text: Any, levels: tuple[Any, ...]) -> Any:
    """Like `find_level`, but `(40,60]` and `Interval(40, 60, closed='right')` also find the level `(40.0, 60.0]`."""
    level = find_level(text, levels)
    if level is not NO_LEVEL or (wanted := _interval(text)) is None:
        return level
    found = [level for level in levels if _interval(level) == wanted]
    return found[0] if len(found) == 1 else NO_LEVEL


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
