"""The mean under one setting of the covariates against that under another, each averaged over the same people."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from borrowfit._data import Table, check_choice, complete_rows
from borrowfit._data.columns import Column
from borrowfit._data.settings import HeldTable, Setting, read_setting
from borrowfit._estimator import Estimator, interval_quantile
from borrowfit._models.glm import pieces_of

from .limits import Averages, least_margins, margins


class Period(NamedTuple):
    """Of a Cox model's risk, as the user gave it."""

    time: Any = None
    since: Any = None


class Comparison(NamedTuple):
    """A difference between two averages, or between their logarithms or log odds."""

    estimate: float
    variance: float
    freedom: float
    shift: float  # As in `Averages`.
    least: np.ndarray  # The margins below and above, which its interval must reach.


@dataclass(frozen=True, eq=False)
class People:
    """Rows, and their shares of an average, which sum to 1."""

    table: HeldTable
    shares: np.ndarray

    @classmethod
    def of(cls, table: HeldTable, weights: np.ndarray | None) -> People:
        return cls(table, np.broadcast_to(1 / len(table), len(table)) if weights is None else weights / weights.sum())

    def under(self, setting: Mapping[str, Column]) -> Iterator[tuple[Table, np.ndarray]]:
        """The rows and their shares, a piece at a time."""
        for rows in pieces_of(len(self.table)):
            yield self.table.take(rows).under(setting), self.shares[rows]


class Effects(ABC):
    """For one fit or a pool of them."""

    @abstractmethod
    def _averages(self, settings: Sequence[Setting], data: Any = None, time: Any = None, since: Any = None) -> Averages:
        """The mean response, or the risk by `time`, over the study's rows or `data`, which are taken as fixed."""

    @abstractmethod
    def _compared(
        self, settings: Sequence[Setting], scale: str, data: Any, period: Period, level: float
    ) -> Comparison: ...

    @abstractmethod
    def _predicts_risk(self) -> bool: ...

    def effect(
        self,
        setting: Setting,
        reference: Setting,
        scale: str = "difference",
        data: Any = None,
        *,
        time: float | None = None,
        since: float | None = None,
        level: float = 0.95,
    ) -> pd.Series:
        """Compare the mean response if everyone had one setting of some covariates with that under another.

        Each mean is averaged over the study's rows, with their weights, and the other covariates keep their values.
        The interval takes those rows' covariates as fixed. Along an ``s()`` curve it is centred on a less smoothed
        fit, whose standard error `se` then is, so the estimate need not lie in its middle.

        Parameters
        ----------
        setting, reference : mapping
            Values of columns that the model reads, as in ``{"lead": 3}``. With ``{}`` every row keeps its own.
        scale : {"difference", "ratio", "odds-ratio"}
            How the two averages are compared. An odds ratio needs a risk: a binary response, or a Cox model.
        data : DataFrame, optional
            Other rows to average over, with the model's `weights` and `frequency` columns if it has them.
        time : float
            For a Cox model, which needs it: the means are the risks of the event by this time.
        since : float, optional
            For a Cox model: the risks are those of people who are still free of the event then.
        level : float
            Of the confidence interval.

        Returns
        -------
        Series
            `estimate`, `se`, `lower` and `upper`. For the two ratios, `se` is that of the logarithm.

        Examples
        --------
        >>> import borrowfit as bf
        >>> study = bf.datasets.load_nhanes()
        >>> model = bf.CMLRegressor("diabetes ~ age + bmi", family="binomial").fit(study)
        >>> risk_ratio = model.effect({"bmi": 35}, {"bmi": 25}, scale="ratio")
        """
        check_choice(scale, "scale", ("difference", "ratio", "odds-ratio"))
        interval_quantile(level)  # A wrong level is refused before the work is done.
        compared = self._compared([setting, reference], scale, data, Period(time, since), level)
        estimate, variance, freedom, shift, least = compared
        se, shown = np.sqrt(max(variance, 0)), np.asarray if scale == "difference" else np.exp
        below, above = margins(shift, se, interval_quantile(level, freedom))
        ends = estimate + np.array([min(below, least[0]), max(above, least[1])])
        if scale == "difference" and self._predicts_risk():
            ends = ends.clip(min(estimate, -1), max(estimate, 1))
        with np.errstate(over="ignore"):
            lower, upper = shown(ends)
            estimate = float(shown(estimate))
        return pd.Series({"estimate": estimate, "se": se, "lower": lower, "upper": upper})


class Averaging(Effects, Estimator):
    """A subclass's `_fit` calls `_keep_people`."""

    _people: People
    _follows_link = True  # Whether its averages have the errors of a linear predictor, which a flat link hides.

    @abstractmethod
    def _average(self, people: People, settings: Sequence[Mapping[str, Column]], period: Period) -> Averages: ...

    @abstractmethod
    def _design_freedom(self) -> float:
        """For Student's t."""

    def _link_of_averages(self) -> str:
        if getattr(self, "family", None) in ("poisson", "gamma"):
            return "log"
        return "logit" if self._predicts_risk() else "identity"

    def _check_period(self, period: Period) -> None:
        if given := [name for name, value in period._asdict().items() if value is not None]:
            raise ValueError(
                f"{given[0]} says which risk of a Cox model is meant, and this model has no times. Omit it."
            )

    def _keep_people(self, table: Table, weights: np.ndarray | None) -> None:
        columns = (*self._formula.variables, *self._predict_columns())
        self._people = People.of(HeldTable.of(table, columns).copy(), weights)

    def _averages(self, settings: Sequence[Setting], data: Any = None, time: Any = None, since: Any = None) -> Averages:
        self._require_fit()
        self._check_period(period := Period(time, since))
        constants = [read_setting(setting, self._people.table, self._formula) for setting in settings]
        with self._working(".effect"):
            return self._average(self._people if data is None else self._people_in(data, constants), constants, period)

    def _people_in(self, data: Any, settings: Sequence[Setting]) -> People:
        table = self._as_fitted_table(data)
        needed = [name for name in self._people.table.names if not all(name in setting for setting in settings)]
        if (weights := self._scheme().people(table)) is not None:
            table, weights = table.take(weights > 0), weights[weights > 0]
        rows = complete_rows(table, needed, self.missing)
        if not len(rows.table):
            raise ValueError("No row of data is complete and has a positive weight. Check for an empty column.")
        kept = weights if weights is None or rows.kept is None else weights[rows.kept]
        return People.of(HeldTable.of(rows.table, needed), kept)

    def _compared(self, settings: Sequence[Setting], scale: str, data: Any, period: Period, level: float) -> Comparison:
        self._require_fit()
        if scale == "odds-ratio" and not self._predicts_risk():
            raise ValueError("An odds ratio compares risks, and this model's mean is not one. Use scale='ratio'.")
        means, covariance, shifts = averages = self._averages(settings, data, *period)
        values, slopes = _on_scale(means, scale)
        loadings = slopes * [1, -1]
        variance, shift = loadings @ covariance @ loadings, np.sum(loadings * shifts)
        freedom, least = self._design_freedom(), np.zeros(2)
        if self._follows_link and scale != "odds-ratio" and dict(settings[0]) != dict(settings[1]):
            link = self._link_of_averages() if period.time is None else "cloglog"  # As in `predict_risk`.
            least = least_margins(averages, link, interval_quantile(level, freedom), scale == "ratio")
        return Comparison(values[0] - values[1], variance, freedom, shift, least)


def _on_scale(means: np.ndarray, scale: str) -> tuple[np.ndarray, np.ndarray]:
    """What is subtracted, and its derivative."""
    shown = f"the two are {means[0]:.4g} and {means[1]:.4g}"
    if not np.isfinite(means).all():
        raise ValueError(f"The model gives no finite means there: {shown}. Choose values nearer to the study's.")
    if scale == "difference":
        return means, np.ones(2)
    if scale == "ratio":
        if means.min() <= 0:
            raise ValueError(f"A ratio needs positive means, and {shown}. Use scale='difference'.")
        return np.log(means), 1 / means
    if means.min() <= 0 or means.max() >= 1:
        raise ValueError(f"An odds ratio needs risks between 0 and 1, and {shown}. Use scale='difference'.")
    return np.log(means / (1 - means)), 1 / (means * (1 - means))
