"""`pool`, and what it returns."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._cml.predictions import FittedGLM, mean_interval
from borrowfit._cox.predictions import FittedCox, risk_interval
from borrowfit._cox.proportionality import WHOLE
from borrowfit._data import Table, listing
from borrowfit._data.settings import Setting
from borrowfit._estimator import interval_quantile
from borrowfit._kernel.fitted import FittedKernel
from borrowfit._results.coefficients import quantiles
from borrowfit._results.effects import Comparison, Effects, Period
from borrowfit._results.limits import Averages
from borrowfit._results.results import Reports

from .alike import kind_of, read_fits, unlike_terms
from .rubin import PooledCoefficients, Variance, deviations, pooled_logarithm


def pool(fits: Iterable[Any]) -> PooledGLM | PooledCox | PooledKernel:
    """Combine the fits of one model to several imputed frames, by Rubin's rules.

    CML fits give `params_`, `cov_`, `coef_`, `intercept_`, `borrowed_`, `summary`, `contrast`, `wald_test` and
    `predict_ci`. Cox fits give the same, with `predict_risk` in place of `predict_ci`. Kernel fits give `predict_ci`.
    All give `effect`. Fitting the given models again does not change the result.

    Parameters
    ----------
    fits : sequence of fitted estimators
        One for each imputed frame, all with the same formula, options and sources.

    Examples
    --------
    >>> import borrowfit as bf
    >>> people = bf.datasets.load_nhanes()
    >>> from sklearn.impute import IterativeImputer
    >>> study = people.loc[:299, ["sbp", "age", "waist"]]
    >>> study.loc[::5, "waist"] = None
    >>> imputers = [IterativeImputer(sample_posterior=True, random_state=seed) for seed in range(5)]
    >>> frames = [imputer.set_output(transform="pandas").fit_transform(study) for imputer in imputers]
    >>> pooled = bf.pool([bf.CMLRegressor("sbp ~ age + waist").fit(frame) for frame in frames])
    >>> table = pooled.summary()
    """
    copies = read_fits(fits)
    if isinstance(copies[0], FittedCox):
        return PooledCox(copies)
    return PooledGLM(copies) if isinstance(copies[0], FittedGLM) else PooledKernel(copies)


class PooledEffects(Effects):
    """Each fit averages over its own imputed frame."""

    _fits: Sequence[Any]

    def _averages(self, settings: Sequence[Setting], data: Any = None, time: Any = None, since: Any = None) -> Averages:
        means, within, shifts = zip(*(fit._averages(settings, data, time, since) for fit in self._fits), strict=True)
        spread = deviations(np.array([mean + shift for mean, shift in zip(means, shifts, strict=True)]))
        return Averages(np.mean(means, axis=0), np.mean(within, axis=0) + spread.T @ spread, np.mean(shifts, axis=0))

    def _compared(self, settings: Sequence[Setting], scale: str, data: Any, period: Period, level: float) -> Comparison:
        each = [fit._compared(settings, scale, data, period, level) for fit in self._fits]
        estimates, within, freedom, shifts, least = map(np.array, zip(*each, strict=True))
        variance = Variance.of(estimates + shifts, within.mean())
        freedom = variance.freedom(freedom.min())
        return Comparison(estimates.mean(), float(variance.se**2), float(freedom), shifts.mean(), least.mean(axis=0))

    def _predicts_risk(self) -> bool:
        return self._fits[0]._predicts_risk()


class PooledResults(Reports, PooledEffects):
    """Fits to `n_imputations_` frames. `summary` adds each term's `df`, and its missing information, `fmi`."""

    _coefficients: PooledCoefficients
    _prediction: str  # The method that gives one.

    def __init__(self, fits: Sequence[Any]) -> None:
        self._fits, self._design, self.n_imputations_ = fits, fits[0]._design, len(fits)
        self._moved, self._unlike = unlike_terms([fit._design for fit in fits])
        self._record(
            PooledCoefficients.of([fit._coefficients for fit in fits], self._unlike),
            PooledCoefficients.of([fit._internal for fit in fits], self._unlike),
        )

    def __repr__(self) -> str:
        return f"<Pool of {self.n_imputations_} {kind_of(self._fits[0])} fits>"

    @property
    def borrowed_(self) -> pd.Series | None:
        """By source and term, the mean share of the possible gain that was taken. None without a source."""
        shares = [share for fit in self._fits if (share := fit.borrowed_) is not None]
        return pd.concat(shares, axis=1).mean(axis=1).rename("borrowed") if shares else None

    def _quantiles(self, level: float, variance: Variance) -> Any:
        return quantiles(level, variance.freedom(self._coefficients.freedom))

    def _require_fit(self) -> None:
        """A pool is made of fitted models."""

    def _check_ratios(self) -> None:
        self._fits[0]._check_ratios()

    def _ratio_name(self) -> str:
        return self._fits[0]._ratio_name()

    def _why_withheld(self, terms: list[str]) -> str:
        unlike = [term for term in terms if self._unlike[self._design.names.index(term)]]
        hidden = [term for term in terms if term not in unlike]
        reasons = [self._fits[0]._why_withheld(hidden)] if hidden else []
        if unlike:
            reasons.append(
                f"There is no pooled value for {listing(unlike)}, since {listing(self._moved)} took other constants "
                "from each imputed frame. Write the centre, scale, knots and bounds in the formula, or use "
                f"{self._prediction}."
            )
        return " ".join(reasons)

    def _notes(self) -> list[str]:
        m, notes = self.n_imputations_, self._fits[0]._heading(*self._fits[1:])
        notes.append(f"Pooled over {m} imputations; fmi is the fraction of missing information.")
        if (borrowed := self.borrowed_) is None:
            notes.append("No external information.")
        else:
            released = Counter(value for fit in self._fits for value in fit.released_)
            for source, shares in borrowed.groupby(level="source", sort=False):
                terms = ", ".join(
                    f"{key[1]} ({share:.0%}{f', released in {released[key]} of {m}' * (key in released)})"
                    for key, share in dict(shares).items()
                )
                notes.append(f"Source {source!r}. Mean share of the possible gain taken: {terms}.")
            tests = [fit.compatibility_ for fit in self._fits if fit.compatibility_ is not None]
            notes.append(f"Compatibility: {_range_of([test.pvalue for test in tests])}.")
            notes += [hint for test in tests for hint in test._hints]
        return list(dict.fromkeys(notes + self._model_notes()))

    @abstractmethod
    def _model_notes(self) -> list[str]:
        """Those that only this kind of model has."""

    def _freedom_note(self) -> str:
        return "Tests and intervals use Student's t, with the degrees of freedom in df."

    def _further_columns(self) -> dict[str, np.ndarray]:
        fit = self._coefficients
        variance = fit.variance_of(np.eye(len(fit.names)))
        columns = {"df": variance.freedom(fit.freedom), "fmi": variance.missing_information(fit.freedom)}
        return {name: np.where(fit.withheld, np.nan, column) for name, column in columns.items()}


class PooledGLM(PooledResults):
    """CML fits to `n_imputations_` frames."""

    _fits: Sequence[FittedGLM]
    _prediction = "predict_ci"

    def predict_ci(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """Return the mean at each row of X, with its standard error and limits, pooled on the link's scale."""
        first = self._fits[0]

        def interval(table: Table) -> tuple[np.ndarray, ...]:
            etas, within = [], np.zeros(len(table))
            for fit in self._fits:
                x = fit._design.matrix(table, "F")
                etas.append(fit._linear_predictor(table, x))
                within += fit._coefficients.errors_of(x) ** 2 / self.n_imputations_
            variance = Variance.of(np.array(etas), within)
            return mean_interval(first._family, np.mean(etas, axis=0), variance.se, self._quantiles(level, variance))

        return first._interval_frame(X, interval)

    def _model_notes(self) -> list[str]:
        return [note for fit in self._fits for note in fit._term_notes()]


class PooledCox(PooledResults):
    """Cox fits to `n_imputations_` frames."""

    _fits: Sequence[FittedCox]
    _prediction = "predict_risk"

    def predict_risk(self, X: Any, time: float, level: float = 0.95, *, since: float | None = None) -> pd.DataFrame:
        """Return the chance of the event by `time` at each row of X, pooled on the log cumulative hazard's scale.

        The columns, and `since`, are as for one fit.
        """
        interval_quantile(level)  # A wrong level is refused before any bound is found from it.

        def interval(table: Table) -> tuple[np.ndarray, ...]:
            hazards, errors, bounds = np.swapaxes([fit._hazards(table, time, since, level) for fit in self._fits], 0, 1)
            hazard, variance = pooled_logarithm(hazards, errors)
            return risk_interval(hazard, variance.se, bounds.max(axis=0), self._quantiles(level, variance))

        return self._fits[0]._interval_frame(X, interval)

    def _model_notes(self) -> list[str]:
        pvalues = [tests["pvalue"][WHOLE] for fit in self._fits if (tests := fit.proportionality_) is not None]
        return [f"Proportional hazards, in the study alone: {_range_of(pvalues)}."] if pvalues else []


class PooledKernel(PooledEffects):
    """Kernel fits to `n_imputations_` frames. They have no coefficients, only `predict_ci` and `effect`."""

    def __init__(self, fits: Sequence[FittedKernel]) -> None:
        self._fits, self.n_imputations_ = fits, len(fits)

    def __repr__(self) -> str:
        return f"<Pool of {self.n_imputations_} kernel fits>"

    def predict_ci(self, X: Any, level: float = 0.95, method: str = "robust", **options: Any) -> pd.DataFrame:
        """Return the pooled mean at each row of X, with its standard error and limits. The options are one fit's."""
        frames = [fit.predict_ci(X, level, method, **options) for fit in self._fits]
        estimates, errors, lower, upper = np.transpose(frames, (2, 0, 1))
        estimate, variance = estimates.mean(axis=0), Variance.of(estimates, np.square(errors).mean(axis=0))
        # Stretching the fits' own limits keeps their allowance for few rows, and the asymmetry of a risk's.
        stretch = quantiles(level, variance.freedom(np.inf)) / interval_quantile(level) / np.sqrt(1 - variance.share)
        below, above = (np.sqrt(np.square(end - estimates).mean(axis=0)) * stretch for end in (lower, upper))
        ranges = np.array([fit._model.limits or (-np.inf, np.inf) for fit in self._fits])
        ends = np.clip([estimate - below, estimate + above], ranges.min(), ranges.max())
        return pd.DataFrame(np.column_stack([estimate, variance.se, *ends]), frames[0].index, frames[0].columns)


def _range_of(pvalues: list[float]) -> str:
    low, high = f"{min(pvalues):.2g}", f"{max(pvalues):.2g}"
    return f"p = {low} in each imputation" if low == high else f"p from {low} to {high} over the imputations"
