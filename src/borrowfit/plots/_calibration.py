"""Observed outcomes against predicted ones."""

from typing import Any

import numpy as np

from borrowfit._data import read_count
from borrowfit._estimator import interval_quantile
from borrowfit._validation import Predictions, observed_by_group, predictions_of

from ._axes import GUIDE, add_legend, axes, finish, plain
from ._rows import risk_name

_BINS = 60
_STRIP = 0.1  # Of the range, left below the points for the histogram.


def calibration(
    model_or_source: Any,
    data: Any = None,
    *,
    time: float | None = None,
    groups: int = 10,
    level: float | None = 0.95,
    label: str | None = None,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw the observed mean or risk against the predicted one, in groups, above a histogram of the predictions.

    Parameters
    ----------
    model_or_source : estimator or External
        A model is refitted in folds, and a source is scored as published, as in `validate`.
    data : frame
        The rows, with the response. By default, those to which the model was fitted.
    time : float
        For the time to an event: draw the risk by this time, which is observed by Kaplan and Meier's method.
    groups : int
        The number of groups, of about equal size, into which the predictions are cut.
    level : float or None
        Of each group's interval. None draws none.
    label : str, optional
        For the legend.
    ax : Axes, optional
        Where to draw. Several calls can share one.
    **options
        Those of `validate`, such as `folds` for a model and `weights` for a source.

    Examples
    --------
    >>> import borrowfit as bf
    >>> model = bf.CMLRegressor("diabetes ~ age + waist", family="binomial")
    >>> ax = bf.plots.calibration(model, bf.datasets.load_nhanes()[:1000], groups=5)
    """
    if not isinstance(groups := read_count(groups, "groups", low=1), int):  # type: ignore[assignment]
        raise ValueError(f"groups must be a whole number, not {groups}.")
    interval_quantile(0.95 if level is None else level)
    found = predictions_of(model_or_source, data, time, options)
    if found.means is None:
        raise ValueError(
            "This plot needs predicted risks or means. For a Cox model, pass time=. A source needs a population's "
            "intercept, and a case-control sample needs weights in place of its design."
        )
    if groups > len(found.means) / 2:
        raise ValueError(f"groups={groups} leaves fewer than two of the {len(found.means)} rows in each. Use fewer.")
    table, ax = observed_by_group(found, groups, level or 0.95), axes(ax)
    is_first = not any(line.get_gid() == "ideal" for line in ax.lines)
    if is_first:
        ax.axline((0, 0), slope=1, gid="ideal", label="ideal", **GUIDE)
    name = label or ("cross-validated" if hasattr(model_or_source, "fit") else model_or_source.name or "as published")
    (points,) = ax.plot(table["predicted"], table["observed"], "o-", markersize=5, linewidth=1, label=plain(name))
    colour, shown = points.get_color(), table[["predicted", "observed"] if level is None else table.columns]
    if level is not None:
        ax.vlines(table["predicted"], table["lower"], table["upper"], color=colour, linewidth=1, alpha=0.6)
    # Risks are skewed, and room for the highest would squeeze the points into a corner.
    usual = np.quantile(found.means, [0.025, 0.975], weights=found.weights, method="inverted_cdf")
    ends = [np.nanmin(shown), np.nanmax(shown), *usual]
    _square(ax, found, ends, is_first)
    counts, edges = np.histogram(found.means, _BINS, np.clip(ax.get_xlim(), *found.scale.bounds), weights=found.weights)
    heights = 0.75 * _STRIP / (1 + _STRIP) * counts / counts.max()
    ax.stairs(heights, edges, fill=True, color=colour, alpha=0.35, transform=ax.get_xaxis_transform())
    what = _quantity(found)
    return add_legend(finish(ax, f"predicted {what}", f"observed {what}"))


def _square(ax: Any, found: Predictions, ends: list[float], is_first: bool) -> None:
    """Give both axes one range and scale, which takes in any earlier call's, and leave a strip below."""
    from matplotlib.ticker import MaxNLocator

    low, high = min(ends) if found.scale.name == "gaussian" else 0, max(ends)
    margin = (high - low) / 40 or 1
    low, high = low - margin, high + margin
    if not is_first:
        low, high = min(low, ax.get_xlim()[0]), max(high, ax.get_xlim()[1])
    ticks = np.array(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    ax.set(xticks=ticks, yticks=ticks, xlim=(low, high), ylim=(low - _STRIP * (high - low), high), aspect="equal")


def _quantity(found: Predictions) -> str:
    if found.time is not None:
        clock = found.sample.formula.times[-1].name if found.sample.formula.times else "time"
        return f"risk by {clock} = {found.time:g}"
    name = found.sample.response_name
    return risk_name(name, found.sample.labels) if found.scale.name == "binomial" else f"mean of {name}"
