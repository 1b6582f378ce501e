"""Which level of a factor the other study took as its reference."""

from dataclasses import replace
from typing import Any

from borrowfit._data import NO_LEVEL, LevelCoding, find_printed_level, listing


def with_reference(
    coding: LevelCoding,
    observed: tuple[Any, ...],
    named: set[Any],
    stated: list[Any],
    matters: bool,
    printed: str | None,
) -> LevelCoding:
    """Take the `stated` reference, or else the one level not `named`. Levels that play no part are dropped.

    The reference `matters` if some reported value would change with it. `printed` is the label of a table's reference
    row, which a stated reference overrules unless the data know it as another level.
    """
    factor = coding.factor
    if printed is not None and find_printed_level(printed, coding.levels) is not NO_LEVEL:
        stated = [*stated, printed]
    elif printed is not None and matters and not stated:
        raise ValueError(
            f"The reference level of {factor.name!r} is {printed!r}, but your data have {listing(observed)}. If they "
            f"spell it differently, name it in the formula, as in C({factor.variables[0]}, "
            "contr.treatment('<level>')); if your rows lack that level, the source cannot be used with them."
        )
    if stated:
        found = {find_printed_level(level, coding.levels) for level in stated}
        reference = found.pop()
        if found or reference is NO_LEVEL or reference in named:
            raise ValueError(
                f"The reference level of {factor.name} is given as {listing(dict.fromkeys(map(str, stated)))}. It "
                f"must be one level among {listing(coding.levels)}, and have no coefficient."
            )
    else:
        absent = [level for level in coding.levels if level not in named]
        if factor.levels is None:
            absent = [level for level in absent if level in observed] or absent
        elif factor.levels[0] in absent:
            absent = absent[:1]
        if not absent:
            raise ValueError(
                f"Every level of {factor.name!r} in your data has a coefficient. Leave out the reference level's; "
                "if your rows lack that level, the source cannot be used with them."
            )
        if matters and len(absent) > 1:
            raise ValueError(
                f"The levels {listing(absent)} of {factor.name!r} have no coefficient, so the reference is unclear. "
                f"Name the other study's in the formula, as in C({factor.variables[0]}, contr.treatment('<level>'))."
            )
        reference = absent[0]
    levels = tuple(level for level in coding.levels if level in observed or level in named or level == reference)
    return replace(coding, levels=levels, reference=reference)
