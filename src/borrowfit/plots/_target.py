"""What a picture shows of a model at some covariates: the mean response, or a Cox model's risk by some time."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._data import as_table, check_choice, read_number
from borrowfit._results.coefficients import standard_errors
from borrowfit._results.effects import margins

from ._bands import Band, band_of_averages
from ._rows import FittedRows, is_cox, sources_of

_SCALES = {"difference": "difference in", "ratio": "ratio of", "odds-ratio": "odds ratio of"}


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
        self.name = rows.response if time is None else f"risk by {rows.clock} = {self.time:g}"
        self.rows, self.since = rows, None
        if self.time is not None and (times := rows.model._study.fit.times).begins_after(0, self.time):
            if self.time <= times.first_entry:
                raise ValueError(f"Nobody in the study is at risk before {times.first_entry:g}. Pass a later time.")
            self.since = times.first_entry
            self.name = f"risk over {rows.clock} from {self.since:g} to {self.time:g}"

    def estimates(self, model: Any, X: pd.DataFrame) -> np.ndarray:
        return model._means(X) if self.time is None else 1 - model.predict_survival(X, self.time).to_numpy()[:, 0]

    def alone(self) -> Any:
        return self.rows.alone()

    def band(self, model: Any, X: pd.DataFrame, level: float | None) -> Band:
        if level is None:
            return Band(self.estimates(model, X))
        if self.time is None:
            limits = model.predict_ci(X, level)
        else:
            limits = model.predict_risk(X, self.time, level, since=self.since)
        return Band(self.estimates(model, X), limits["lower"].to_numpy(), limits["upper"].to_numpy())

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
        check_choice(self.scale, "scale", tuple(_SCALES))
        if of_hazards and (average or self.scale != "ratio"):
            raise ValueError("Without time=, a Cox model compares one person's hazards, by their ratio. Pass time=.")
        # A case-control sample has odds ratios even where it has no risks.
        by_terms = of_hazards or (self.scale == "odds-ratio" and getattr(model, "design", "random") != "random")
        others = [name for factor in model._formula.offsets + model._formula.strata for name in factor.variables]
        if by_terms and x in (*others, *model._predict_columns()):
            raise ValueError(f"{x!r} is an offset or a stratum, which has no coefficient. Choose another covariate.")
        self.target = None if by_terms else Target(rows, time)
        mean = rows.response if self.target is None else self.target.name
        if self.scale != "odds-ratio" and model._predicts_risk() and not is_cox(model):
            mean = f"risk of {mean}"
        self.name = "hazard ratio" if of_hazards else f"{_SCALES[self.scale]} {mean}"

    def along(self, model: Any, x: str, values: np.ndarray, fixed: dict, average: bool, level: float | None) -> Band:
        if self.target is None:
            return self._ratios(model, x, values, fixed, level)
        rows, base = self.rows, fixed | {x: self.reference}
        data = rows.given if average else rows.person(base)
        options = {"time": self.target.time, "since": self.target.since, "level": 0.95 if level is None else level}
        found = pd.DataFrame(model.effect(fixed | {x: value}, base, self.scale, data, **options) for value in values)
        return Band(*found[["estimate", "lower", "upper"][: 1 if level is None else 3]].to_numpy().T)

    def alone(self) -> Any:
        """Ratios by terms need only the coefficients, and so no second fit."""
        if self.target is not None or not sources_of(self.rows.model):
            return self.rows.alone()
        model: Any = copy.copy(self.rows.model)
        model._coefficients = model._internal
        return model

    def _ratios(self, model: Any, x: str, values: np.ndarray, fixed: dict, level: float | None) -> Band:
        design, fit = model._design, model._coefficients
        people = pd.DataFrame(self.rows.typical(fixed) | {x: [self.reference, *values]})
        matrix = design.matrix(as_table(people))
        changes = matrix[1:] - matrix[0]
        if withheld := fit.untestable(np.flatnonzero(changes.any(axis=0)).tolist()):
            raise ValueError(model._why_withheld(withheld))
        estimate = changes @ fit.to_terms @ fit.coef
        if level is None:
            return Band(np.exp(estimate))
        shifts, covariance = fit.for_intervals(changes @ fit.to_terms, [x])
        ends = estimate + margins(shifts, standard_errors(covariance), model._quantile(level, exponentiate=True))
        return Band(*np.exp(np.clip([estimate, *ends], -300, 300)))
