"""Checks of the single values that options take."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

from .columns import listing

_LARGEST = 1e100


def read_number(value: Any, what: str, *, low: float = -math.inf, infinite: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{what} must be a number, not {value!r}.")
    number = float(value) if not isinstance(value, int) else float(max(-1e300, min(value, 1e300)))
    if math.isnan(number) or (math.isinf(number) and not infinite):
        raise ValueError(f"{what} must be a finite number, not {number}. Leave out what was not reported.")
    if _LARGEST < abs(number) < math.inf:
        raise ValueError(f"{what} is too large to square: {number:g}. Keep it within {_LARGEST:g}, or leave it out.")
    if number < low:
        raise ValueError(f"{what} must be at least {low:g}, not {number:g}.")
    return number


def read_count(value: Any, what: str, *, low: float, infinite: bool = False) -> float:
    """A number of people, which may be an effective, fractional one. A whole number is kept as an int."""
    number = read_number(value, what, low=low, infinite=infinite)
    return int(number) if number.is_integer() else number


def column_name(value: Any, option: str) -> tuple[str, ...]:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{option} is the name of a column. Add the values to the data, and pass their name.")
    return () if value is None else (value,)


def read_names(value: Any, option: str) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} must be a name or a list of names, as in ['age', 'sex'], not {value!r}.")
    return names


def check_choice(value: Any, option: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{option} must be one of {listing(choices)}, not {value!r}.")
