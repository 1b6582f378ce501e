"""What a picture shows of a model at some covariates: the mean response, or a Cox model's risk by some time."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._data import Table, as_table, check_choice, read_number
from borrowfit._results.coefficients import Coefficients, quantiles
from borrowfit._results.limits import margins

from ._bands import Band, band_of_averages
from ._rows import FittedRows, fits_of, is_cox, risk_name, sources_of

_LINKS = {"difference": "identity", "ratio": "log", "odds-ratio": "logit"}  # on which each scale is a difference


class Target:
    def __init__(self, rows: FittedRows, time: float | None) -> None:
        if is_cox(rows.model) and time is None:
            raise ValueError(
                "For a Cox model this plot shows the risk of the event by some time. Pass it as time=, or use "
                "plots.survival for all times."
            )
        if time is not None and not is_cox(rows.model):
            raise ValueError("time applies only to a CoxRegressor. Remove it.")
        self.time = None if time is None else read_number(time, "time", low=0)
        self.name = _mean_name(rows) if time is None else f"risk by {rows.clock} = {self.time:g}"
        self.cancelling: list[str] = []  # The covariates whose values do not matter to the picture.
        self.rows, self.since = rows, None
        if self.time is not None and (times := rows.model._study.fit.times).begins_after(0, self.time):
            if self.time <= times.first_entry:
                raise ValueError(f"Nobody in the study is at risk before {times.first_entry:g}. Pass a later time.")
            self.since = times.first_entry
            self.name = f"risk over {rows.clock} from {self.since:g} to {self.time:g}"

    def estimates(self, model: Any, X: pd.DataFrame) -> np.ndarray:
        return model._means(X) if self.time is None else 1 - model.predict_survival(X, self.time).to_numpy()[:, 0]

    def alone(self, model: Any) -> Any:
        if model is self.rows.model:
            return self.rows.alone()
        fits = [FittedRows(fit, None).alone() for fit in fits_of(model)]
        return None if fits[0] is None else type(model)(fits)

    def band(self, model: Any, X: pd.DataFrame, level: float | None) -> Band:
        is_pool = len(fits_of(model)) > 1
        if level is None and not is_pool:
            return Band(self.estimates(model, X))
        if self.time is None:
            limits = model.predict_ci(X, 0.95 if level is None else level)
        else:
            limits = model.predict_risk(X, self.time, 0.95 if level is None else level, since=self.since)
        centre = limits["estimate"].to_numpy() if is_pool else self.estimates(model, X)
        return Band(centre) if level is None else Band(centre, *limits[["lower", "upper"]].to_numpy().T)

    def along(self, model: Any, x: str, values: np.ndarray, fixed: dict, average: bool, level: float | None) -> Band:
        """At these values of `x`, for a typical person or on average over the rows."""
        rows = self.rows
        if not average:
            return self.band(model, pd.DataFrame(rows.typical(fixed) | {x: values}), level)
        settings = [fixed | {x: value} for value in values]
        means = np.array([rows.mean(self.estimates(model, rows.covariates.assign(**each)))[0] for each in settings])
        if level is None:
            return Band(means)
        averages = model._averages(settings, rows.given, self.time, self.since)
        return band_of_averages(model, averages, level)._replace(estimate=means)


class Comparison:
    """The same, against its value where `x` is at a reference."""

    def __init__(self, rows: FittedRows, x: str, reference: Any, scale: str | None, time: Any, average: bool) -> None:
        model: Any = rows.model
        self.rows, self.reference = rows, reference
        if not rows.is_categorical(x):
            read_number(reference, "reference")
        elif np.ndim(reference) or reference not in rows.values(x, 0).tolist():
            raise ValueError(f"reference must be a level of {x!r}. Choose among {rows.values(x, 0).tolist()}.")
        of_hazards = is_cox(model) and time is None
        self.scale = scale or ("ratio" if of_hazards else "difference")
        check_choice(self.scale, "scale", tuple(_LINKS))
        if of_hazards and (average or self.scale != "ratio"):
            raise ValueError("Without time=, a Cox model compares one person's hazards, by their ratio. Pass time=.")
        # A case-control sample has odds ratios even where it has no risks.
        by_terms = of_hazards or (self.scale == "odds-ratio" and getattr(model, "design", "random") != "random")
        others = [name for factor in model._formula.offsets + model._formula.strata for name in factor.variables]
        if by_terms and x in (*others, *model._predict_columns()):
            raise ValueError(f"{x!r} is an offset or a stratum, which has no coefficient. Choose another covariate.")
        self.target = None if by_terms else Target(rows, time)
        mean = _mean_name(rows) if self.target is None else self.target.name
        self.name = "hazard ratio" if of_hazards else _comparison_name(self.scale, mean, model._predicts_risk())
        self.cancelling = []
        if by_terms or (hasattr(model, "_family") and model._family.link.name == _LINKS[self.scale]):
            joined = {name for names in model._design.variables if x in names for name in names}
            self.cancelling = [name for name in rows.names if name not in joined]

    def along(self, model: Any, x: str, values: np.ndarray, fixed: dict, average: bool, level: float | None) -> Band:
        if self.target is None:
            return self._ratios(model, x, values, fixed, level)
        rows, base = self.rows, fixed | {x: self.reference}
        data = rows.given if average else rows.person(base)
        options = {"time": self.target.time, "since": self.target.since, "level": 0.95 if level is None else level}
        found = pd.DataFrame(model.effect(fixed | {x: value}, base, self.scale, data, **options) for value in values)
        return Band(*found[["estimate", "lower", "upper"][: 1 if level is None else 3]].to_numpy().T)

    def alone(self, model: Any) -> Any:
        """Ratios by terms need only the coefficients, and so no second fit."""
        if self.target is not None:
            return self.target.alone(model)
        if not sources_of(self.rows.model):
            return None
        fits = [copy.copy(fit) for fit in fits_of(model)]
        for fit in fits:
            fit._coefficients = fit._internal
        return fits[0] if len(fits) == 1 else type(model)(fits)

    def _ratios(self, model: Any, x: str, values: np.ndarray, fixed: dict, level: float | None) -> Band:
        model._check_ratios()
        people = as_table(pd.DataFrame(self.rows.typical(fixed) | {x: [self.reference, *values]}))
        # Each imputation has its own spline columns, so it is the points of the curves that are pooled.
        logs, each = zip(*(_log_ratios(fit, people, x) for fit in fits_of(model)), strict=True)
        centres = each[0] if len(each) == 1 else model._coefficients.of(each, each[0].withheld)
        estimate, points = np.mean(logs, axis=0), np.eye(len(values))
        if level is None:
            return Band(np.exp(estimate))
        shifts = centres.to_terms @ centres.coef - estimate
        ends = estimate + margins(shifts, centres.errors_of(points), quantiles(level, centres.freedom_of(points)))
        return Band(*np.exp(np.clip([estimate, *ends], -300, 300)))


def _log_ratios(model: Any, people: Table, x: str) -> tuple[np.ndarray, Coefficients]:
    """Of each person but the first, against the first; and their intervals' centres, with their variances only."""
    fit, matrix = model._coefficients, model._design.matrix(people)
    changes, count = matrix[1:] - matrix[0], len(people) - 1
    if withheld := fit.untestable(np.flatnonzero(changes.any(axis=0)).tolist()):
        raise ValueError(model._why_withheld(withheld))
    loadings = changes @ fit.to_terms
    logs, (shifts, cov) = loadings @ fit.coef, fit.for_intervals(loadings, [x])
    variances, shown = np.diag(cov.diagonal()), np.zeros(count, bool)
    return logs, Coefficients(("",) * count, np.eye(count), logs + shifts, variances, shown, fit.freedom)


def _mean_name(rows: FittedRows) -> str:
    model: Any = rows.model
    return risk_name(rows.response, model.response_labels_) if model._predicts_risk() else rows.response


def _comparison_name(scale: str, mean: str, of_risks: bool) -> str:
    if of_risks:
        kind = "odds ratio" if scale == "odds-ratio" else f"risk {scale}"
        return mean.replace("risk", kind, 1)
    return f"difference in {mean}" if scale == "difference" else f"ratio of {mean}"
