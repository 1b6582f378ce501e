"""What a model estimates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._data import read_number

from ._axes import GUIDE, add_legend, axes, describe, finish, folded, name_columns, plain, points, settle, use_log
from ._bands import curve_name, draw_curves, draw_dots, key_alone
from ._rows import FittedRows, fits_of, settings, sources_of
from ._target import Comparison, Target

_POINTS = 80
_COSTLY_POINTS = 30  # where each is an average or a comparison
_MOST_MARKS = 1000


def curve(
    model: Any,
    x: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    time: float | None = None,
    average: bool = False,
    reference: Any = None,
    scale: str | None = None,
    log: bool = False,
    rug: bool = True,
    level: float | None = 0.95,
    internal: bool = True,
    label: str | None = None,
    data: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the mean against one covariate, with its pointwise band, beside those from the study alone.

    A kernel fit's band centres on a bias-corrected estimate, and not on the curve.

    Parameters
    ----------
    model : any fitted borrowfit estimator, or a pool of them
    x : str
        By default the first continuous covariate. A factor gets a dot for each level.
    at : mapping
        Values of the other covariates, which default to their medians or commonest levels. A list draws a curve for
        each value.
    time : float
        For a `CoxRegressor`: draw the risk of the event by this time. With `reference` and no time, the hazard ratio.
    average : bool
        Average over the study's rows, with any weights, for the covariates that `at` leaves out.
    reference : number or level
        Draw the comparison with this value of `x`, as the model's `effect` gives it.
    scale : {"difference", "ratio", "odds-ratio"}
        Of that comparison; by default the difference. Ratios have a logarithmic axis.
    log : bool
        Whether the axis of `x` is logarithmic.
    rug : bool
        Whether to mark the study's values of `x` along its axis, up to 1,000 of them.
    level : float or None
        Of the bands. None leaves them out.
    internal : bool
        Whether to draw the fit to the study alone.
    label : str
        For the legend, where several models share the axes.
    data : DataFrame
        The fitted rows, with the response. It is needed for a fit of over 100,000 rows, which does not keep them.
    ax : matplotlib Axes
        By default those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import borrowfit as bf
    >>> people = bf.datasets.load_nhanes()
    >>> model = bf.CMLRegressor("sbp ~ age + s(lead)").fit(people)
    >>> ax = bf.plots.curve(model, "lead", reference=0.5, log=True)
    """
    first, *others = fits_of(model)
    if others and data is not None:
        raise ValueError("A pool is drawn from the rows that its fits keep. Remove data.")
    if others and average and reference is None:
        raise ValueError("A pool's average is drawn against a reference value. Add reference=, or remove average.")
    rows = FittedRows(first, data)
    (x,), at = rows.choose((x,)), rows.read_at(at)
    reference = rows.level(x, reference)
    _refuse_fixed(at, x)
    categorical = rows.is_categorical(x)
    _check_log(rows, x, log, reference)
    if average:
        rows.require_population()
    if reference is None and scale is not None:
        raise ValueError("scale says how the curve is compared with a reference. Add reference=, or remove scale.")
    target = Target(rows, time) if reference is None else Comparison(rows, x, reference, scale, time, average)
    values = rows.values(x, _COSTLY_POINTS if average or reference is not None else _POINTS, log)
    if reference is not None and not categorical:
        values = np.union1d(values, [reference])
    level = level if first._has_intervals() else None
    fits, curves = (model, target.alone(model) if internal else None), settings(at)
    bands = [
        [None if fit is None else target.along(fit, x, values, fixed, average, level) for fit in fits]
        for fixed, _ in curves
    ]

    ax, room = axes(ax), min(0.7 / len(curves), 0.25)
    for i, ((_, varied), (fit, alone)) in enumerate(zip(curves, bands, strict=True)):
        name = curve_name(label, describe(varied), bool(sources_of(first)))
        assert fit is not None
        if categorical:
            apart = 0 if alone is None else 0.4 * room
            places = np.arange(len(values)) + room * (i - (len(curves) - 1) / 2) - apart / 2
            draw_dots(ax, places, name, fit, alone, bool(varied), apart)
        else:
            draw_curves(ax, values, name, fit, alone, bool(varied))
    if fits[1] is not None:
        key_alone(ax, categorical)
    title = rows.title(at, [x, *target.cancelling], average)
    if isinstance(target, Comparison):
        ax.axhline(int(target.scale != "difference"), **GUIDE)
        title = "; ".join(filter(None, [f"against {describe({x: reference})}", title]))
        if target.scale != "difference":
            use_log(ax, "y")
    if log:
        use_log(ax, "x")
    if categorical:
        name_columns(ax, values)
    elif rug:
        _draw_rug(ax, rows.shown(_MOST_MARKS)[0][x], values)
    return add_legend(finish(ax, x, target.name, title))


def _check_log(rows: FittedRows, x: str, log: bool, reference: Any) -> None:
    if not isinstance(log, bool | np.bool_):
        raise TypeError(f"log must be True or False, for the axis of x; got {log!r}.")
    if log and (rows.is_categorical(x) or rows.values(x, 4)[0] <= 0):
        raise ValueError(f"A logarithmic axis needs positive numbers, and {x!r} has other values. Remove log.")
    if log and reference is not None and read_number(reference, "reference") <= 0:
        raise ValueError(f"A logarithmic axis cannot show reference={reference}. Choose a positive one.")


def _draw_rug(ax: Any, seen: pd.Series, values: np.ndarray) -> None:
    marks = seen[seen.between(values[0], values[-1])].to_numpy(float)
    style = {"color": "0.2", "alpha": 0.35, "linewidth": 0.6}
    ax.vlines(marks, 0, 0.025, transform=ax.get_xaxis_transform(), **style)


def surface(
    model: Any,
    x: str | None = None,
    y: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    time: float | None = None,
    data: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the mean's contours over two continuous covariates, and the rows, which show where it rests on data.

    A dot's area follows its row's weight.

    Parameters
    ----------
    model : any fitted borrowfit estimator
    x, y : str
        By default the first two continuous covariates.
    at : mapping
        Values of the other covariates, which default to their medians or commonest levels.
    time : float
        For a `CoxRegressor`, which needs it: draw the risk of the event by this time.
    data : DataFrame
        The fitted rows, with the response. It is needed for a fit of over 100,000 rows, which does not keep them.
    ax : matplotlib Axes
        By default those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import borrowfit as bf
    >>> model = bf.KernelRegressor("sbp ~ age + waist").fit(bf.datasets.load_nhanes()[:300])
    >>> ax = bf.plots.surface(model, "age", "waist")
    """
    rows = FittedRows(model, data)
    target, (x, y) = Target(rows, time), rows.choose((x, y))
    if x == y or rows.is_categorical(x) or rows.is_categorical(y):
        raise ValueError(f"A surface needs two continuous covariates; got {x!r} and {y!r}. Use curve, with at=.")
    _refuse_fixed(at or {}, x, y)
    held = {name: value for name, value in rows.typical(at).items() if name not in (x, y)}
    across, up = np.meshgrid(rows.values(x, _POINTS), rows.values(y, _POINTS))
    means, ax = target.estimates(model, pd.DataFrame(held | {x: across.ravel(), y: up.ravel()})), axes(ax)
    name = plain(folded(target.name, points(ax, ax.bbox.height)))
    ax.figure.colorbar(ax.contourf(across, up, means.reshape(up.shape), levels=12), ax=ax, label=name)
    ax.autoscale(False)
    shown, sizes = rows.shown(_MOST_MARKS)
    ax.scatter(shown[x], shown[y], s=5 * sizes, color="white", alpha=0.6, linewidths=0)
    settle(ax)
    return finish(ax, x, y, rows.title(at or {}, [x, y], average=False))


def _refuse_fixed(at: Mapping[str, Any], *varied: str) -> None:
    if both := [name for name in varied if name in at]:
        raise ValueError(f"{both[0]!r} is on an axis, so at cannot fix it.")
