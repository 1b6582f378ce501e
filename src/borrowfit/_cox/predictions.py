"""What a fitted Cox model offers beyond its coefficients: relative hazards, risks and survival curves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._data import Strata, Table, offset_of, read_number, read_outcomes
from borrowfit._data.columns import Column
from borrowfit._data.settings import varied_in
from borrowfit._models.cox import concordance
from borrowfit._models.glm import IDENTITY, mean_of, product
from borrowfit._results.effects import Averaging, People, Period
from borrowfit._results.limits import Averages
from borrowfit._results.results import Results
from borrowfit._sampling.survival import CoxStudy

from .baseline import Baseline
from .proportionality import WHOLE, proportionality


class FittedCox(Results, Averaging):
    _baseline: Baseline
    _tests: dict[str, pd.DataFrame]  # Filled when first asked for.

    @property
    def _study(self) -> CoxStudy:
        return self._baseline.gaps.errors.study

    @property
    def proportionality_(self) -> pd.DataFrame | None:
        """By term, the `statistic`, `df` and `pvalue` of a test that its hazard ratio is the same at all times.

        NaN where the data cannot tell, as when all events are at one time.
        """
        self._require_fit()
        if not len(self.coef_):
            return None
        if not self._tests:
            with self._working(""):
                self._tests["proportionality"] = proportionality(self._study)
        return self._tests["proportionality"].copy()

    def _describe(self) -> str:
        strata = self._study.strata
        return "Cox model" if strata is None else f"Cox model in {len(strata.cells):,} strata"

    def _ratio_name(self) -> str:
        return "hazard ratio"

    def _notes(self) -> list[str]:
        if (tests := self.proportionality_) is None or tests["pvalue"].isna()[WHOLE]:
            return super()._notes()
        pvalues = tests["pvalue"]
        lowest = pvalues.drop(WHOLE).fillna(1).idxmin()
        note = f"Proportional hazards, in the study alone: p = {pvalues[WHOLE]:.2g}"
        return [*super()._notes(), note + f" (lowest for {lowest}, {pvalues[lowest]:.2g})" * (len(tests) > 2) + "."]

    def _predict(self, table: Table) -> np.ndarray:
        return self._log_hazards(table, self._design.matrix(table, "F"))

    def _log_hazards(self, table: Table, x: np.ndarray) -> np.ndarray:
        offset = offset_of(self._formula, table)
        if not x.shape[1]:
            return np.zeros(len(x)) if offset is None else offset
        return mean_of(x, self.coef_, IDENTITY, offset)

    def _relative_hazards(self, table: Table, x: np.ndarray) -> np.ndarray:
        """To the baseline's person."""
        level = self._study.fit.centre @ self.coef_ + self._study.offset_level
        return np.exp((self._log_hazards(table, x) - level).clip(-300, 300))

    def _by_stratum(self, table: Table, last: float) -> Iterator[tuple[int, np.ndarray | slice]]:
        """Each with its rows. It must have been followed up to the time `last`."""
        study = self._study
        ends, groups = study.ends, {0: slice(None)}.items()
        if study.strata is not None:
            groups = pd.Series(np.arange(len(table))).groupby(study.strata.codes(table)).indices.items()
        for stratum, rows in groups:
            if last > ends[stratum] + study.fit.times.tolerance:
                where = "" if study.strata is None else f" where {study.strata.label(stratum)}"
                raise ValueError(
                    f"The time {last:g} is beyond follow-up, which ends at {ends[stratum]:g}{where}. The baseline "
                    "hazard is unknown after that. Ask for an earlier time, in the unit of the fit."
                )
            yield stratum, rows

    def predict(self, X: Any) -> np.ndarray:
        """Return the log relative hazard at each row of X: its terms times the coefficients, plus any offset."""
        return self._means(X)

    def predict_survival(self, X: Any, times: Any) -> pd.DataFrame:
        """Return the chance of being free of the event, with a row for each of X's and a column for each of `times`."""
        if np.ndim(times) > 1 or not np.size(times):
            raise ValueError("times must be a number or a list of them, such as [1, 5, 10].")
        labels = [times] if np.ndim(times) == 0 else list(times)
        at = np.array([read_number(time, "A time", low=0) for time in labels])

        def curves(table: Table) -> np.ndarray:
            risk, hazards = (
                self._relative_hazards(table, self._design.matrix(table, "F")),
                np.empty((len(table), len(at))),
            )
            for stratum, rows in self._by_stratum(table, at.max()):
                hazards[rows] = np.outer(-risk[rows], self._baseline.cumulative(stratum, at))
            return np.exp(hazards, out=hazards)

        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(self._by_row(X, curves, len(at)), index, pd.Index(labels, name="time"), copy=False)

    def predict_risk(self, X: Any, time: float, level: float = 0.95, *, since: float | None = None) -> pd.DataFrame:
        """Return the chance of the event by `time` at each row of X, with its standard error and confidence limits.

        `level` is that of the limits. With `since`, the risk is for a person who is still free of the event then, as
        where time is age.
        """
        quantile = self._quantile(level, exponentiate=False)
        return self._interval_frame(X, lambda table: risk_interval(*self._hazards(table, time, since, level), quantile))

    def _read_period(self, time: Any, since: Any) -> tuple[float, float]:
        """Its start, which is −∞ without `since`, and its end."""
        time, times = read_number(time, "time", low=0), self._study.fit.times
        if (first := -np.inf if since is None else read_number(since, "since", low=0)) > time:
            raise ValueError(f"since={since:g} must come before time={time:g}.")
        if times.begins_after(max(first, 0), time):
            raise ValueError(
                f"Nobody in the study is at risk before {times.first_entry:g}, so the risk from {max(first, 0):g} "
                f"to {time:g} is unknown. Pass since={times.first_entry:g} or later, for the risk of a person who "
                "is still free of the event then."
            )
        return first, time

    def _hazards(self, table: Table, time: Any, since: Any, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's cumulative hazard, the standard error of its logarithm, and its upper limit if it is zero."""
        first, time = self._read_period(time, since)
        study, fit, x = self._study, self._study.fit, self._design.matrix(table, "F")
        risk, (hazard, se, bound) = self._relative_hazards(table, x), np.zeros((3, len(x)))
        for stratum, rows in self._by_stratum(table, time):
            window = fit.window(stratum, time, first)
            if not window.hazard:
                # Poisson's limit for a count of none.
                one_event = fit.one_event(time, first, True if study.codes is None else study.codes == stratum)
                bound[rows] = -np.log((1 - level) / 2) * one_event * risk[rows]
                continue
            hazard[rows] = np.diff(self._baseline.cumulative(stratum, np.array([first, time]))) * risk[rows]
            loadings = np.column_stack([(x[rows] - fit.centre) @ fit.to_terms, np.ones_like(risk[rows])])
            variance = np.einsum("ij,ij->i", product(loadings, self._baseline.covariance(window)), loadings)
            hidden = self._baseline.hidden(stratum, time, max(first, 0)) / window.hazard**2
            se[rows] = np.sqrt(variance.clip(0) + hidden)
        return hazard, se, bound

    def _predicts_risk(self) -> bool:
        return True

    def _check_period(self, period: Period) -> None:
        if period.time is None:
            raise ValueError("A Cox model compares risks by some time. Pass it in the unit of the fit, as in time=5.")

    def _average(self, people: People, settings: Sequence[Mapping[str, Column]], period: Period) -> Averages:
        first, time = self._read_period(*period)
        fit, baseline, k = self._study.fit, self._baseline, len(self.coef_)
        # Each mean's slopes in the coefficients, and in each stratum's log hazard.
        means, by_term, by_stratum = (np.zeros((len(settings), width)) for width in (1, k, len(self._study.ends)))
        for i, setting in enumerate(settings):
            for table, shares in people.under(setting):
                x = self._design.matrix(table, "F")
                hazard = self._relative_hazards(table, x)
                for stratum, rows in self._by_stratum(table, time):
                    hazard[rows] *= np.diff(baseline.cumulative(stratum, np.array([first, time])))
                    slopes = shares[rows] * hazard[rows] * np.exp(-hazard[rows])
                    by_term[i] += slopes @ (x[rows] - fit.centre)
                    by_stratum[i, stratum] += slopes.sum()
                means[i] -= shares @ np.expm1(-hazard)
        if not means.all():
            raise ValueError(
                f"The study has no event by time {time:g} that bears on these people, so their risk has no standard "
                "error. Ask for a later time, or use predict_risk for its upper limit."
            )
        strata = np.flatnonzero(by_stratum.any(axis=0)).tolist()
        if not strata:  # Every risk is 1.
            return Averages(means[:, 0], np.zeros((len(settings),) * 2))
        windows = {stratum: fit.window(stratum, time, first) for stratum in strata}
        hidden = [baseline.hidden(stratum, time, max(first, 0)) / w.hazard**2 for stratum, w in windows.items()]
        covariance = baseline.covariance(*windows.values()) + np.diag(np.pad(hidden, (k, 0)))
        loadings = np.hstack([by_term @ fit.to_terms, by_stratum[:, strata]])
        shifts, covariance = self._coefficients.for_intervals(loadings, varied_in(settings), covariance)
        return Averages(means[:, 0], covariance, shifts)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return Harrell's C: the share of pairs, within strata, in which the earlier event has the higher hazard.

        With a formula, the times come from the frame unless `y` is given. A pair has the product of its weights.
        `sample_weight` holds sampling weights.
        """
        table = self._as_fitted_table(X)
        sample, weights = self._read_to_score(table, y if y is None else read_outcomes(table, y), sample_weight)
        assert sample.times is not None
        with self._working(".score"):
            strata = Strata.learn(self._formula.strata, sample.table)[1]
            return concordance(sample.times.changed(weights=weights), self._predict(sample.table), strata)


def risk_interval(hazard: np.ndarray, se: np.ndarray, bound: np.ndarray, quantile: Any) -> tuple[np.ndarray, ...]:
    """The risk, its standard error and its limits, which are set on the scale of the log cumulative hazard."""
    stretch = np.exp((quantile * se).clip(max=300))
    ends = (-np.expm1(-end) for end in (hazard / stretch, np.maximum(hazard * stretch, bound)))
    return -np.expm1(-hazard), hazard * np.exp(-hazard) * se, *ends
