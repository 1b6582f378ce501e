"""A table's rows into coefficients, standard errors and rounding."""

import math
import re
import warnings
from numbers import Real
from typing import Any

from borrowfit._data import Formula, parse_formula, read_number
from borrowfit._models.glm import get_family

from .conventions import check_headers, check_references, expected_convention, settle
from .figures import Convention, errors, rounding
from .grid import as_grid
from .headers import is_crude
from .labels import name_references, name_rows
from .layout import Layout, find_layout
from .rows import Row, read_rows
from .text import fold


def read_table(
    formula: str,
    table: Any,
    options: dict[str, Any],
    *,
    scale: str,
    terms: Any,
    column: Any,
    level: float,
    decimal: str | None,
    se_scale: str | None,
) -> dict[str, Any]:
    """Return `coef`, `se`, `decimals` and `baseline` for `External`, whose other arguments are `options`."""
    if scale not in ("ratio", "coef"):
        raise ValueError(f"scale must be 'ratio' (odds, risk or rate ratios) or 'coef', not {scale!r}.")
    if se_scale not in (None, "ratio", "coef"):
        raise ValueError(f"se_scale must be 'ratio', 'coef' or None, not {se_scale!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.', ',' or None, not {decimal!r}.")
    if not 0 < read_number(level, "level") < 1:
        raise ValueError(f"level must lie between 0 and 1, as in 0.95, not {level!r}.")
    if taken := sorted(options.keys() & {"coef", "se", "decimals", "baseline"}):
        raise TypeError(f"from_table reads {taken[0]} from the table. Leave it out.")
    model = parse_formula(formula, external=True)
    family = get_family(options.get("family", "gaussian"), options.get("link"))
    n = None if options.get("n") is None else read_number(options["n"], "n", low=1, infinite=True)

    layout = find_layout(as_grid(table), column)
    rows = read_rows(layout, decimal)
    reading = expected_convention(family, scale == "ratio", level, n, sum(row.kind == "estimate" for row in rows))
    check_headers(layout, family, reading)
    check_references(rows, reading)
    _check_model(layout, rows, model, chosen=column is not None)
    named = name_rows(rows, model, terms)
    reading = settle(list(named.values()), layout, reading, se_scale)

    fallback = n is not None or isinstance(options.get("cases"), Real) or options.get("cov") is not None
    se = {term: value for term, row in named.items() if (value := _error(row, reading, fallback)) is not None}
    return {
        "coef": {term: reading.linear(row.figures["estimate"].value) for term, row in named.items()},
        "se": se or None,
        "baseline": name_references(rows, model, terms),
        "decimals": {term: rounding(row, reading) for term, row in named.items()},
    }


def _check_model(layout: Layout, rows: list[Row], formula: Formula, *, chosen: bool) -> None:
    """Catch figures that are sound, but are not this formula's coefficients."""
    if not formula.offsets and (row := next((row for row in rows if row.kind == "offset"), None)):
        raise ValueError(f"Row {row} shows that the model had an offset. Add it to the formula: + offset(log(time)).")
    if is_crude(layout.title) and len({name for factor in formula.factors for name in factor.variables}) > 1:
        message = (
            f"The column {layout.title!r} holds crude estimates, each from a model of its own, but the formula adjusts "
            "them for each other. Use the adjusted column, or one variable's rows with a formula of that variable."
        )
        if not chosen:
            raise ValueError(message)
        warnings.warn(message, stacklevel=4)
    # PROC LOGISTIC defaults to effect coding, and shows it only in another table. Reference rows rule it out.
    if re.search(r"pr ?> ?chisq", fold(layout.headers.get("p", ""))):
        references = {row.heading for row in rows if row.kind == "reference"}
        for row in rows:
            if row.kind == "estimate" and (row.heading or " " in row.label) and row.heading not in references:
                raise ValueError(
                    f"Row {row} ({row.printed}) is a level in a SAS table, which by default uses effect coding. Use "
                    "the table of odds ratios, or if the model had PARAM=REF, drop the column 'Pr > ChiSq'."
                )


def _error(row: Row, reading: Convention, fallback: bool) -> float | None:
    """The first error precise enough; else None, leaving it to n; else the largest that the digits allow."""
    found = list(errors(row, reading).values())
    if precise := [error.value for error in found if not error.coarse]:
        return precise[0]
    if fallback:
        return None
    if bounds := [error.high for error in found if error.value > 0 and math.isfinite(error.high)]:
        return min(bounds)
    raise ValueError(
        f"Row {row} reads {row.printed!r}, which is too little to give a standard error. Pass the study's size as n."
    )
