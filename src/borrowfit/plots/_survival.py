"""A Cox model's survival curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._data import as_table, read_names
from borrowfit._data.settings import HeldTable
from borrowfit._results.effects import People, Period

from ._axes import add_key, add_legend, axes, finish
from ._bands import Band, band_of_averages, curve_name, draw_curves, key_alone
from ._cohorts import Cohort, averages, persons, reported
from ._rows import FittedRows, require_fit, sources_of

_MOST_STEPS = 400
_MOST_LIMITS = 60  # each costs a pass over the study's rows
_MOST_CELLS = 4_000_000  # of rows by times, held at once
_MARKERS = "osD^v"


def survival(
    model: Any,
    *,
    at: Mapping[str, Any] | None = None,
    average: bool = False,
    by: str | Sequence[str] | None = None,
    risk: bool = False,
    level: float | None = 0.95,
    internal: bool = True,
    label: str | None = None,
    data: Any = None,
    ax: Any = None,
) -> Any:
    """Draw a `CoxRegressor`'s survival against time, with its pointwise band, beside those from the study alone.

    A registry's reported values appear beside a curve for the same group of people.

    Parameters
    ----------
    model : CoxRegressor
        Fitted.
    at : mapping
        Values of the covariates, which default to their medians or commonest levels. A list draws a curve for each
        value. So do the strata that it leaves out, up to six curves.
    average : bool
        Average over the study's rows, with any weights, for the covariates that `at` leaves out.
    by : str or list of str
        With `average`, a curve for each level of these columns, or each of a registry's bands, over its own rows.
    risk : bool
        Draw the cumulative risk, which is 1 less the survival.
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
    >>> rows = {"years": [1, 2, 3, 4, 5, 6], "died": [1, 1, 0, 1, 1, 0], "age": [70, 55, 62, 66, 48, 51]}
    >>> model = bf.CoxRegressor("Surv(years, died) ~ age").fit(rows)
    >>> ax = bf.plots.survival(model, at={"age": [50, 65]}, risk=True)
    """
    require_fit(model, "predict_risk", "a CoxRegressor. For other models, use curve")
    rows = FittedRows(model, data)
    at = rows.read_at(at)
    if by is not None and not average:
        raise ValueError("by splits the rows that average=True averages over. Add that, or list the values in at=.")
    split = [] if by is None else list(read_names(by, "by"))
    cohorts, varied = (averages(rows, at, split), []) if average else persons(rows, at)
    alone, registries, ax = rows.alone() if internal else None, list(reported(rows)), axes(ax)
    sources, keys = list(dict.fromkeys(each.source for each in registries)), {}

    def shown(chances: Any) -> np.ndarray:
        return 1 - np.asarray(chances) if risk else np.asarray(chances)

    def band(fit: Any, cohort: Cohort, times: np.ndarray) -> Band:
        chances = _chances(fit, rows, cohort, times)
        return Band(shown(chances), *() if level is None else shown(_band(fit, rows, cohort, times, chances, level)))

    for cohort in cohorts:
        times, name = _steps(model, cohort), curve_name(label, cohort.varied, bool(sources_of(model)))
        own = None if alone is None else band(alone, cohort, times)
        colour = draw_curves(ax, times, name, band(model, cohort, times), own, bool(cohort.varied), steps=True)
        for each in registries:
            if each.describes(cohort, rows):
                dots = {"marker": _MARKERS[sources.index(each.source) % len(_MARKERS)], "linestyle": ""}
                ax.plot(list(each.survival), shown(list(each.survival.values())), mec="black", color=colour, **dots)
                keys[each.source] = dots | {"color": "black", "fillstyle": "none"}
    if alone is not None:
        key_alone(ax)
    for name, style in keys.items():
        add_key(ax, name, style)
    title = rows.title(at, varied, average)
    return add_legend(finish(ax, rows.clock, "cumulative risk" if risk else "survival", title))


def _steps(model: Any, cohort: Cohort) -> np.ndarray:
    """The start, the times of events, and the end of follow-up in whichever of the cohort's strata ends first."""
    study, times = model._study, model._study.fit.times
    own, end = np.ones(len(times), bool), times.end
    if study.strata is not None:
        strata = np.unique(study.strata.codes(as_table(cohort.people)))
        own, end = np.isin(study.codes, strata), study.ends[strata].min()
    events = np.unique(times.stop[own & (times.event > 0) & (times.stop <= end)])
    start = 0 if times.start is None else times.start[own].min()
    return np.r_[start, events[_some(len(events), _MOST_STEPS)], end]


def _some(count: int, most: int) -> np.ndarray:
    """Positions, closer at both ends, where events are few or weigh much."""
    if count <= most:
        return np.arange(count)
    return np.unique(np.rint((1 - np.cos(np.linspace(0, np.pi, most))) / 2 * (count - 1)).astype(int))


def _mean(rows: FittedRows, cohort: Cohort, values: pd.DataFrame) -> np.ndarray:
    return (values.iloc[0] if cohort.members is None else rows.mean(values, cohort.members)).to_numpy()


def _chances(model: Any, rows: FittedRows, cohort: Cohort, times: np.ndarray) -> np.ndarray:
    pieces = np.array_split(times, min(len(times), 1 + len(times) * len(cohort.people) // _MOST_CELLS))
    return np.concatenate([_mean(rows, cohort, model.predict_survival(cohort.people, piece)) for piece in pieces])


def _band(
    model: Any, rows: FittedRows, cohort: Cohort, times: np.ndarray, chances: np.ndarray, level: float
) -> np.ndarray:
    """Limits of survival. Between the times at which they are found, their hazards keep in ratio to the curve's."""
    # Before the first event a limit would rest on no estimate of the hazard.
    if not (after := np.flatnonzero((chances > 0) & (chances < 1 - 1e-12))).size:
        return np.array([chances, chances])
    found = after[_some(len(after), _MOST_LIMITS)]
    since = times[0] or None  # With late entry, the curve is that of those who are free of the event at its start.
    risks = [_limits(model, rows, cohort, time, since, level) for time in times[found]]
    ratios = np.log((1 - np.transpose(risks)).clip(1e-300)) / np.log(chances[found])
    return np.array([chances ** np.interp(np.arange(len(times)), found, ratio) for ratio in ratios])


def _limits(model: Any, rows: FittedRows, cohort: Cohort, time: float, since: Any, level: float) -> np.ndarray:
    """The upper and lower ones of the risk."""
    if cohort.members is None:
        return model.predict_risk(cohort.people, time, level, since=since)[["upper", "lower"]].to_numpy()[0]
    weights = None if rows.weights is None else rows.weights[cohort.members]
    people = People.of(HeldTable.of(as_table(cohort.people), rows.names), weights)
    _, lower, upper = band_of_averages(model, model._average(people, [{}], Period(time, since)), level)
    return np.r_[upper, lower]
