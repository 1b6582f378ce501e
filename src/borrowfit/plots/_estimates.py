"""What a model estimates."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ._axes import ABOVE, BAND, GUIDE, INTERNAL, axes, plain
from ._rows import FittedRows, require_fit, sources_of

_POINTS = 80
_AVERAGED_POINTS = 25  # each costs a prediction at every row


def curve(
    model: Any,
    x: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    average: bool = False,
    level: float | None = 0.95,
    internal: bool = True,
    label: str | None = None,
    data: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the mean against one covariate, with its confidence band and the fit without external information.

    The band is that of `predict_ci`, which centres on a bias-corrected estimate and not on the curve.

    Parameters
    ----------
    x : str
        By default the first continuous covariate.
    at : mapping
        Values of the other covariates, which default to their medians or commonest levels. A list draws a curve for
        each value.
    average : bool
        Average over the study's rows, with any weights, for the covariates that `at` leaves out. The band is then the
        mean of the rows' bands, which is conservative for the average over those rows.
    level : float or None
        None leaves the band out.
    internal : bool
        Whether to draw the fit without external information.
    label : str
        For the legend, where several models share the axes.
    """
    rows = FittedRows(model, data)
    (x,), at = rows.choose((x,)), dict(at or {})
    rows.require(list(at))
    _refuse_fixed(at, x)
    if average and getattr(model, "design", "random") != "random":
        raise ValueError("A case-control sample's rows do not represent the population. Use at=, not average=True.")
    base = rows.covariates if average else pd.DataFrame([rows.typical(None)])
    values, borrows = rows.values(x, _AVERAGED_POINTS if average else _POINTS), bool(sources_of(model))
    alone = rows.refit(**changes) if internal and borrows and (changes := model._without_external()) else None
    choices = {name: list(value) if np.ndim(value) else [value] for name, value in at.items()}
    categorical, ax = rows.is_categorical(x), axes(ax)
    places = np.arange(len(values)) if categorical else values
    dots = {"marker": "o", "linestyle": ""} if categorical else {}

    def averaged(predict: Callable[[pd.DataFrame], Any], fixed: dict[str, Any]) -> Any:
        if average:
            return pd.DataFrame(rows.mean(predict(base.assign(**fixed, **{x: v}))) for v in values)
        return pd.DataFrame(predict(base.iloc[[0] * len(values)].assign(**fixed, **{x: values})))

    for i, chosen in enumerate(itertools.product(*choices.values())):
        fixed = dict(zip(choices, chosen, strict=True))
        name = label or ("with external information" if borrows else "estimate")
        if varied := _describe({key: value for key, value in fixed.items() if len(choices[key]) > 1}):
            name = f"{label}, {varied}" if label else varied
        (line,) = ax.plot(places, averaged(model._means, fixed)[0], label=plain(name), **dots)
        if level is not None and model._has_intervals():
            limits = averaged(partial(model.predict_ci, level=level), fixed)
            shade = ax.vlines if categorical else ax.fill_between
            style = BAND | ({"linewidth": 8} if categorical else {})
            shade(places, limits["lower"], limits["upper"], color=line.get_color(), **style)
        if alone is not None:
            style = INTERNAL | dots | {"fillstyle": "none"} | ({"color": line.get_color()} if varied else {})
            ax.plot(places, averaged(alone._means, fixed)[0], label=None if i else "study alone", **style)
    if categorical:
        ax.set_xticks(places, [plain(value) for value in values])
        ax.set_xlim(-0.5, len(values) - 0.5)
    single = {name: value for name, value in at.items() if np.ndim(value) == 0}
    held = {name: value for name, value in rows.typical(single).items() if name != x and name not in at.keys() - single}
    title = _describe({name: value for name, value in held.items() if name in at or not average})
    _finish(ax, x, rows.response, ", ".join(filter(None, [title, "averaged over the rest" * average])))
    if len(ax.get_legend_handles_labels()[1]) > 1:
        # A frame keeps the legend's dots from passing for estimates.
        ax.legend(frameon=categorical)
    return ax


def surface(
    model: Any,
    x: str | None = None,
    y: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the mean's contours over two continuous covariates, and the rows, which show where it rests on data.

    A dot's area follows its row's weight. `at` fixes the other covariates, as for `curve`.
    """
    rows = FittedRows(model, data)
    x, y = rows.choose((x, y))
    if x == y or rows.is_categorical(x) or rows.is_categorical(y):
        raise ValueError(f"A surface needs two continuous covariates; got {x!r} and {y!r}. Use curve, with at=.")
    _refuse_fixed(at or {}, x, y)
    held = {name: value for name, value in rows.typical(at).items() if name not in (x, y)}
    across, up = np.meshgrid(rows.values(x, _POINTS), rows.values(y, _POINTS))
    means, ax = model._means(pd.DataFrame(held | {x: across.ravel(), y: up.ravel()})), axes(ax)
    ax.figure.colorbar(ax.contourf(across, up, means.reshape(up.shape), levels=12), ax=ax, label=plain(rows.response))
    ax.autoscale(False)
    shown, sizes = rows.shown(1000)
    ax.scatter(shown[x], shown[y], s=5 * sizes, color="white", alpha=0.6, linewidths=0)
    return _finish(ax, x, y, _describe(held))


def forest(
    model: Any, *, exponentiate: bool = False, level: float = 0.95, intercept: bool = False, ax: Any = None
) -> Any:
    """Draw a `CMLRegressor`'s coefficients and intervals, each above those from the study alone."""
    require_fit(model, "params_", "a CMLRegressor. For a kernel fit, use curve")
    model._quantile(level, exponentiate)
    table, ax = model.summary(level).dropna(subset="estimate"), axes(ax)
    if not intercept and len(table) > 1:
        table = table.drop(index="Intercept", errors="ignore")
    places, scale = np.arange(len(table)), np.exp if exponentiate else np.asarray
    quantile = (table["upper"] - table["estimate"]) / table["se"]
    series = [("", "with external information", {"color": "C0"})]
    if borrows := bool(sources_of(model)):
        series += [("internal_", "study alone", {"color": INTERNAL["color"], "markerfacecolor": "white"})]
    for i, (prefix, name, style) in enumerate(series):
        low, centre, high = (
            scale(table[f"{prefix}estimate"] + k * quantile * table[f"{prefix}se"]) for k in (-1, 0, 1)
        )
        ax.errorbar(
            centre, places + 0.24 * i - 0.12 * borrows, xerr=[centre - low, high - centre], fmt="o", label=name, **style
        )
    ax.axvline(scale(0), **GUIDE)
    ax.set_yticks(places, [plain(term) for term in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    if exponentiate:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        # Over less than a decade the minor ticks are all there is.
        ax.xaxis.set_minor_formatter("{x:g}" if np.ptp(np.log10(ax.get_xlim())) < 1 else "")
    ax.set_xlabel(f"{'ratio' if exponentiate else 'coefficient'} and {100 * level:g}% interval")
    if borrows:
        ax.legend(**ABOVE)
    return ax


def _refuse_fixed(at: Mapping[str, Any], *varied: str) -> None:
    if both := [name for name in varied if name in at]:
        raise ValueError(f"{both[0]!r} is on an axis, so at cannot fix it.")


def _describe(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value:{'.4g' if isinstance(value, float) else ''}}" for name, value in values.items())


def _finish(ax: Any, x: str, y: str, title: str) -> Any:
    ax.set(xlabel=plain(x), ylabel=plain(y))
    ax.set_title(plain(title), fontsize="medium", wrap=True)
    return ax
