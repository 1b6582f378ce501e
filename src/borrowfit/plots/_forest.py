"""A model's coefficients, side by side with those from the study alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from borrowfit._results.labelled import Labelled

from ._axes import GUIDE, add_legend, axes, finish, line_height, name_rows, row_height, settle, use_log
from ._bands import ALONE, BORROWING, INTERNAL
from ._rows import fits_of, is_cox, require_fit

_SERIES: list[tuple[str, dict[str, Any]]] = [
    (BORROWING, {"color": "C0"}),
    (ALONE, {"color": INTERNAL["color"], "markerfacecolor": "white", "linewidth": 1}),
]
_TWO_LINES = 20  # points of height that a row needs, to print the study's own numbers too


def forest(
    model: Any,
    terms: str | Sequence[str] | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    units: Mapping[str, float | tuple[float, str]] | None = None,
    exponentiate: bool = False,
    level: float = 0.95,
    intercept: bool = False,
    internal: bool = True,
    numbers: bool = True,
    decimals: int | None = None,
    ax: Any = None,
) -> Any:
    """Draw coefficients and their intervals, each above that from the study alone, and print them at the side.

    Parameters
    ----------
    model : CMLRegressor, CMLClassifier, CoxRegressor or a pool of them
        Fitted.
    terms : str or list of str
        Those to draw, in this order. A factor's name stands for all its levels. By default all but the columns of
        splines and polynomials, which mean nothing one by one.
    labels : mapping
        Text in place of a term's or a factor's name, as in ``{"sbp": "Systolic pressure"}``.
    units : mapping
        The change in a term that its estimate is for: ``{"age": 10}``, or ``{"age": (10, "years")}``.
    exponentiate : bool
        Draw odds, risk, rate or hazard ratios, on a logarithmic axis.
    level : float
        Of the intervals.
    intercept : bool
        Whether to draw the intercept too.
    internal : bool
        Whether to draw the estimates from the study alone.
    numbers : bool
        Whether to print each estimate and interval. The study's own are left out where the rows are too close.
    decimals : int
        Of those numbers. By default, as few as suit all the rows.
    ax : matplotlib Axes
        By default those of a new figure, as tall as the terms need.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import borrowfit as bf
    >>> model = bf.CMLRegressor("diabetes ~ age + race", family="binomial").fit(bf.datasets.load_nhanes())
    >>> ax = bf.plots.forest(model, labels={"race": "Race"}, units={"age": (10, "years")}, exponentiate=True)
    """
    require_fit(fits_of(model)[0], "params_", "a CMLRegressor or a CoxRegressor. For a kernel fit, use curve")
    shown = Labelled.of(
        model,
        terms,
        labels=labels,
        units=units,
        exponentiate=exponentiate,
        level=level,
        intercept=intercept,
        internal=internal,
        decimals=decimals,
    )
    ax = axes(ax, len(shown.names))
    height = row_height(ax, len(shown.names))
    for i, (limits, texts, (name, style)) in enumerate(zip(shown.limits, shown.texts, _SERIES, strict=False)):
        centre, low, high = limits.T
        places = np.arange(len(limits)) + 0.4 * (i - (len(shown.limits) - 1) / 2)
        ax.errorbar(centre, places, xerr=[centre - low, high - centre], fmt="o", markersize=5, label=name, **style)
        if numbers and (height >= _TWO_LINES or not i):
            size = "small" if height >= line_height("small") else height / 1.2
            _print(ax, places, texts, fontsize=size, color=style["color"] if i else None)
    ax.axvline(int(exponentiate), **GUIDE)
    name_rows(ax, shown.names)
    if exponentiate:
        use_log(ax, "x")
    else:
        ax.locator_params(axis="x", nbins=4)
    settle(ax)
    kind = model._ratio_name() if exponentiate else "log hazard ratio" if is_cox(model) else "coefficient"
    finish(ax, f"{kind} and {100 * level:g}% interval", "").spines["left"].set_visible(False)
    return add_legend(ax)


def _print(ax: Any, places: np.ndarray, texts: list[str], **style: Any) -> None:
    beside = {"xycoords": ax.get_yaxis_transform(), "xytext": (8, 0), "textcoords": "offset points", "va": "center"}
    for place, text in zip(places, texts, strict=True):
        ax.annotate(text, (1, place), **style, **beside)
