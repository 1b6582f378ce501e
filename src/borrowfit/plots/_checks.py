"""Whether a fit can be trusted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from borrowfit._estimator import interval_quantile
from borrowfit._results.labelled import single_terms

from ._axes import GUIDE, add_legend, axes, finish, name_rows, settle, use_log
from ._bands import BAND, BORROWING, Band, draw_curves, key_alone
from ._rows import FittedRows, freedom_of, is_cox, require_fit, sources_of
from ._target import Target

_ERROR = "cross-validated mean squared error"
_NEEDS_SOURCE = "a fit with external information"


def cv(model: Any, x: str | None = None, *, ax: Any = None) -> Any:
    """Draw each candidate's cross-validated error against its bandwidth for one covariate.

    The default fit searches only where its curves leave a pattern. If they left none, the picture says so.

    Parameters
    ----------
    model : KernelRegressor or CKRegressor
        Fitted, with bandwidths that were not given as numbers.
    x : str
        By default the first covariate for which several bandwidths were tried.
    ax : matplotlib Axes
        By default those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import borrowfit as bf
    >>> model = bf.KernelRegressor("sbp ~ age", bandwidth="cv").fit(bf.datasets.load_nhanes()[:300])
    >>> ax = bf.plots.cv(model)
    """
    require_fit(model, "cv_results_", "a kernel fit whose bandwidths were searched for")
    results = model.cv_results_
    names = [column.removeprefix("bandwidth_") for column in results if column.startswith("bandwidth_")]
    if x is not None and x not in names:
        raise ValueError(f"The model has no bandwidth for {x!r}. Choose among {names}.")
    searched = [name for name in names if results[f"bandwidth_{name}"].nunique() > 1]
    x, ax = x or (searched or names)[0], axes(ax)
    if x not in searched:
        return _without_search(ax, model, x if searched else None)
    for degree, tried in results.groupby("degree"):
        # The least error at each bandwidth, whatever the others are.
        best = tried.groupby(f"bandwidth_{x}")["mean_squared_error"].min()
        (line,) = ax.plot(best.index, best, marker="o", markersize=4, label=f"degree {degree}")
        ax.scatter(tried[f"bandwidth_{x}"], tried["mean_squared_error"], s=8, color=line.get_color(), alpha=0.3)
    ax.axvline(model.bandwidth_[names.index(x)], label="chosen" if len(model.components_) == 1 else "heaviest", **GUIDE)
    if results[f"bandwidth_{x}"].min() > 0:
        use_log(ax, "x")
    # The narrowest windows can have errors that would flatten the rest.
    least, most = results["mean_squared_error"].quantile([0, 0.85])
    if most > least:
        ax.set_ylim(least - (most - least) / 10, most + (most - least) / 2)
    ax.ticklabel_format(axis="y", useOffset=False)
    return add_legend(finish(ax, f"bandwidth for {x}", _ERROR))


def _without_search(ax: Any, model: Any, x: str | None) -> Any:
    """`x` is a covariate that was left out of a search among others."""
    error = model.cv_results_["mean_squared_error"].min()
    if model.bandwidth == "auto" and model.bandwidth_grid is None:
        title = f"The curves left no pattern{'' if x is None else f' in {x}'}, so no bandwidth was searched for"
    else:
        title = f"Only one bandwidth was tried{'' if x is None else f' for {x}'}"
    ax.axhline(error)
    ax.set_xticks([])
    ax.set_yticks([error], [f"{error:.4g}"])
    return finish(ax, "", _ERROR, title)


def compatibility(model: Any, *, ax: Any = None) -> Any:
    """Draw how many standard errors each reported term lies from the study's own value.

    The test is joint. Correlated terms, such as an intercept and an age slope, can fail it while each is in range.

    Parameters
    ----------
    model : any borrowfit estimator
        Fitted, with a source.
    ax : matplotlib Axes
        By default those of a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import borrowfit as bf
    >>> people = bf.datasets.load_nhanes()
    >>> survey = bf.External.from_data("sbp ~ age", people[300:])
    >>> model = bf.CMLRegressor("sbp ~ age + waist", external=survey).fit(people[:300])
    >>> ax = bf.plots.compatibility(model)
    """
    require_fit(model, "compatibility_", _NEEDS_SOURCE)
    table = model.compatibility_.table
    ax = axes(ax, len(table) + 0.5)
    places, released = np.arange(len(table)), table["released"].to_numpy()
    limit = interval_quantile(1 - model.conflict_level, freedom_of(model))
    ax.axvspan(-limit, limit, color="0.6", label=f"{100 * (1 - model.conflict_level):g}% range for one term", **BAND)
    ax.axvline(0, **GUIDE)
    for chosen, name, style in ((~released, "used", "C0o"), (released, "released", "C3X")):
        if chosen.any():
            ax.plot(table["z"][chosen], places[chosen], style, label=name)
    several = table.index.get_level_values("source").nunique() > 1
    name_rows(ax, [f"{source}: {term}" if several else str(term) for source, term in table.index])
    settle(ax)
    finish(ax, "study's value less the reported one, in standard errors", "", str(model.compatibility_))
    return add_legend(ax)


def sensitivity(
    model: Any,
    term: str | None = None,
    *,
    heterogeneity: Sequence[float] | None = None,
    at: Mapping[str, Any] | None = None,
    time: float | None = None,
    level: float = 0.95,
    data: Any = None,
    ax: Any = None,
) -> Any:
    """Refit with ever larger `heterogeneity` for every external term, in place of its own, and draw an estimate.

    Parameters
    ----------
    model : CMLRegressor, CMLClassifier, CoxRegressor or CKRegressor
        Fitted, with a source.
    term : str
        The coefficient of a CML or Cox model; by default the one that gains most from borrowing.
    heterogeneity : sequence of float
        By default from 0 to where the sources no longer count.
    at : mapping
        Draw the mean at these covariates instead, as is always done for a `CKRegressor`. The others are as for `curve`.
    time : float
        Draw a `CoxRegressor`'s risk of the event by this time instead, at `at`.
    level : float
        Of the bands.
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
    >>> survey = bf.External.from_data("sbp ~ age", people[300:])
    >>> model = bf.CMLRegressor("sbp ~ age + waist", external=survey).fit(people[:300])
    >>> ax = bf.plots.sensitivity(model, "age")
    """
    require_fit(model, "compatibility_", _NEEDS_SOURCE)
    if not (sources := sources_of(model)):
        raise ValueError("A known prevalence has no heterogeneity. Give it as a source, with External.from_means.")
    if getattr(model, "method", None) == "two-step":
        raise ValueError("The two-step method takes external values as exact. Fit with method='adaptive'.")
    rows = FittedRows(model, data)
    of_mean = at is not None or time is not None or not len(getattr(model, "params_", ()))
    single = [] if of_mean else [name for name in single_terms(model) if name != "Intercept"]
    of_mean = of_mean or (term is None and not single and len(model.coef_) > 0)
    if of_mean and term is not None:
        raise ValueError("term applies to a model's coefficients, and not with at= or time=. Remove it.")
    target = Target(rows, time) if of_mean else None
    if target is None:
        gains = model.summary().dropna(subset="estimate")["variance_ratio"].fillna(0)
        term = term or (gains.filter(single) if gains.index.isin(single).any() else gains).idxmin()
        if term not in gains.index:
            raise ValueError(f"The model has no estimate for the term {term!r}. Choose among {gains.index.tolist()}.")
    errors = model.compatibility_.table["se"]
    values = (
        np.append(0, np.geomspace(errors.min() / 30, errors.max() * 10, 14)) if heterogeneity is None else heterogeneity
    )
    if np.ndim(values) != 1 or not len(values):
        raise ValueError("heterogeneity must be a list of standard deviations, such as [0, 0.05, 0.1].")
    row = rows.person(at)

    def estimate(fit: Any, prefix: str = "") -> np.ndarray:
        if target is not None:
            return np.ravel(target.band(fit, row, level))
        return fit.summary(level).loc[term, [prefix + name for name in Band._fields]].to_numpy(float)

    found = [estimate(rows.refit(external=[s.with_heterogeneity(h) for s in sources])) for h in values]
    if target is None:
        own = estimate(model, "internal_")
    else:
        own = np.full(3, np.nan) if (fit := rows.alone()) is None else estimate(fit)
    alone = None if np.isnan(own[0]) else Band(*np.outer(own, np.ones(len(values))))
    ax = axes(ax)
    draw_curves(ax, values, BORROWING, Band(*np.transpose(found)), alone, several=False)
    ax.lines[-1 if alone is None else -2].set(marker="o", markersize=4)
    if alone is not None:
        key_alone(ax)
    if heterogeneity is None:
        use_log(ax, "x", linear_below=10 ** np.ceil(np.log10(values[1])))
        ax.set_xlim(0, values[-1])
    if target is None:
        name = f"log hazard ratio of {term}" if is_cox(model) else f"coefficient of {term}"
    else:
        name = target.name if model._predicts_risk() else f"mean of {target.name}"
    return add_legend(finish(ax, "heterogeneity", name, "" if target is None else rows.title(at or {}, [], False)))
