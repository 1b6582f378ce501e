"""What a fitted kernel estimator offers: its tables, predictions, slopes and intervals."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._data import Table
from borrowfit._data.columns import Column
from borrowfit._errors import BandwidthWarning, EmptyWindowWarning, warn
from borrowfit._estimator import Regressor, interval_quantile
from borrowfit._native import all_finite
from borrowfit._results.effects import Averaging, People, Period
from borrowfit._results.limits import Averages
from borrowfit._summary import Shown, Summary, size_note

from .describe import by_covariate
from .embedding import Embedding, Training
from .intervals import undersmooth
from .intervals.limits import Interval, symmetric, wilson, within
from .intervals.refits import TransformerRefits
from .layered import LayeredFit
from .options import read_bandwidths
from .single import SingleFit
from .smoothers import Mixture
from .smoothers.mixture import clipped
from .tuning.pilot import LARGE_SAMPLE

_SCALES = {"identity": "", "logit": ", on the scale of the log odds", "log": ", on the scale of the mean's logarithm"}


class FittedKernel(Regressor, Averaging):
    """A subclass's `_fit` sets the attributes below, and ends with `_keep`."""

    bandwidth: Any
    standardize: bool
    _embedding: Embedding
    _training: Training | None  # kept only where a transformer must be refitted
    _binary: bool
    _freedom: float  # the design's
    _follows_link = False

    def _keep(self, fitted: SingleFit | LayeredFit) -> None:
        model, trials = fitted.model, fitted.trials
        embedding, heaviest = self._embedding, model.heaviest
        self._fitted, self._model, self.transformer_ = fitted, model, embedding.transformer
        training = self._training
        self._refits = None if training is None else TransformerRefits(training, model.space, fitted.refitted)
        if trials is not None and len(model.space) > LARGE_SAMPLE:
            # Beside a search, building the grids costs little, and the first prediction is then as quick as the rest.
            model.predict(model.space.cloud.points[:1])
        self.bandwidth_, self.degree_ = np.array(heaviest.bandwidths)[embedding.columns], heaviest.degree
        reached = np.flatnonzero(False if trials is None else trials.on_bound)
        self.on_bound_ = [name for name, i in zip(embedding.names, embedding.columns, strict=True) if i in reached]
        # A rule of our own may smooth a covariate away or skip a step on purpose.
        if self.on_bound_ and isinstance(self.bandwidth, str) and self.bandwidth != "auto":
            warn(
                f"The best bandwidth for {', '.join(self.on_bound_)} is on a bound of the search; see cv_results_. The "
                "widest means that the covariate needs no local fit, and the narrowest suggests repeated rows.",
                BandwidthWarning,
            )

    def _by_covariate(self, prefix: str, bandwidths: Any) -> dict[str, np.ndarray]:
        columns = np.array(bandwidths)[:, self._embedding.columns].T
        return {f"{prefix}_{name}": column for name, column in zip(self._embedding.names, columns, strict=True)}

    @property
    def components_(self) -> pd.DataFrame:
        self._require_fit()
        bandwidths, degrees = zip(*self._model.weights, strict=True)
        weights = list(self._model.weights.values())
        return pd.DataFrame(self._by_covariate("bandwidth", bandwidths) | {"degree": degrees, "weight": weights})

    @property
    def cv_results_(self) -> pd.DataFrame | None:
        self._require_fit()
        if (trials := self._fitted.trials) is None:
            return None
        bandwidths, degrees = zip(*trials.smoothers, strict=True)
        candidates: dict[str, Any] = {"degree": degrees}
        if trials.first_bandwidths is not None:
            candidates |= self._by_covariate("first_bandwidth", trials.first_bandwidths)
        candidates |= self._by_covariate("bandwidth", bandwidths)
        table = pd.DataFrame(candidates | {"mean_squared_error": trials.errors})
        return table.sort_values(list(candidates), ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """Return a row for each covariate, which prints with notes on the fit and on any sources.

        The default fit gives its `shape`, the degrees of freedom `df` of its own curve, and what it `interacts_with`.
        A single smoother gives its `bandwidth`. With a source, `borrowed` is the share of the possible gain taken.

        Examples
        --------
        >>> import borrowfit as bf
        >>> model = bf.KernelRegressor("sbp ~ age + waist").fit(bf.datasets.load_nhanes()[:300])
        >>> shapes = model.summary()["shape"]
        """
        self._require_fit()
        columns = by_covariate(self._model, self._embedding) | self._borrowed_column()
        notes = [*self._method_notes(), *filter(None, [self._event_note]), *self._notes()]
        shown = [Shown(name, name) for name in columns]
        return Summary.of(columns, pd.Index(self._embedding.names, name="covariate"), notes, shown)

    def _method_notes(self) -> list[str]:
        model, names = self._model, dict(zip(self._embedding.columns, self._embedding.names, strict=True))
        kernel, size = model.space.kernel.name, size_note(self._rows_note, [self._n_events])
        if isinstance(model, Mixture):
            units = "standard deviations" if self.standardize else "the data's units"
            return [f"Kernel {kernel!r} of degree {self.degree_} on {size}.", f"Bandwidths are in {units}."]
        scale = _SCALES[model.additive.fit.rows.family.link.name]
        smoothed = ", ".join(names[column] for column in model.leftover.narrow_columns)
        rest = f"Kernel {kernel!r} adds detail in {smoothed}; see components_." if smoothed else "No pattern is left."
        return [
            f"Kernel regression on {size}.",
            f"It has {model.additive.freedom:.1f} degrees of freedom{scale}. {rest}",
        ]

    def _borrowed_column(self) -> dict[str, list]:
        return {}

    def _notes(self) -> list[str]:
        return []

    def _predict(self, table: Table) -> np.ndarray:
        return _counting_empty(self._model.predict(self._points(table)))

    def _points(self, table: Table) -> np.ndarray:
        """A search ignores a constant column, and a query off its value would spoil the other columns' polynomial."""
        points = self._embedding.points(table)
        return points if self._fitted.trials is None else self._model.space.pinned(points)

    def gradient(self, X: Any) -> np.ndarray:
        """Return the derivative of `predict` along each continuous covariate, in the data's units.

        A term such as ``np.log(x)`` is differentiated by x, and one of several variables by the term itself.
        """
        self._require_fit()

        def slopes(table: Table) -> np.ndarray:
            along_space = self._model.gradient(self._points(table))
            return self._embedding.pull_back(table, _counting_empty(along_space))

        return self._by_row(X, slopes, self._embedding.spec.n_continuous)

    def predict_ci(
        self,
        X: Any,
        level: float = 0.95,
        method: str = "robust",
        *,
        c_b: float | None = None,
        c_l: float | None = None,
        variance: str | None = None,
        variance_bandwidth: Any = None,
    ) -> pd.DataFrame:
        """Return an estimate of the mean at each row of X, with its standard error and confidence limits.

        Parameters
        ----------
        level : float
            That of the intervals.
        method : {"robust", "undersmooth"}
            "robust" centres on a bias-corrected estimate, which can differ from `predict`, and takes no constants.
            "undersmooth" refits at narrower bandwidths, as Dai and Shao do. The other options belong to it.
        c_b, c_l : float
            The factors that narrow `bandwidth`, by default 0.8, and `first_bandwidth`, by default 1.
        variance : {"local", "constant"}
            Whether the noise's variance is smoothed from the squared residuals, the default, or is their mean.
        variance_bandwidth : as `bandwidth`
            For that smoothing; by default the fit's own.
        """
        self._require_fit()
        quantile = interval_quantile(level)
        self._require_intervals()
        interval = None
        if method == "undersmooth":
            interval = self._undersmoothed(quantile, c_b, c_l, variance, variance_bandwidth)
        elif method != "robust":
            raise ValueError(f"method must be 'robust' or 'undersmooth'; got {method!r}.")
        elif any(option is not None for option in (c_b, c_l, variance, variance_bandwidth)):
            raise ValueError("c_b, c_l, variance and variance_bandwidth belong to method='undersmooth'. Add that.")

        def compute(table: Table) -> Interval:
            points = self._embedding.points(table)
            if interval is not None:
                columns = interval(points)
            else:
                extra = np.square(self._refit_errors(table)).sum(axis=0)
                columns = self._fitted.interval(points, quantile, self._binary, extra)
            _counting_empty(columns[2])
            return within(columns, self._model.limits)

        return self._interval_frame(X, compute)

    def _refit_errors(self, table: Table) -> np.ndarray:
        return np.zeros((1, 1)) if self._refits is None else self._refits.errors(table)

    def _predicts_risk(self) -> bool:
        return self._binary

    def _design_freedom(self) -> float:
        return min(self._freedom, self._fitted.freedom)

    def _average(self, people: People, settings: Sequence[Mapping[str, Column]], period: Period) -> Averages:
        self._require_intervals()
        tables = [people.table.under(setting) for setting in settings]
        points = [self._embedding.points(table) for table in tables]
        if any((self._model.space.pinned(each) != each).any() for each in points):
            raise ValueError(
                "A covariate that has one value in every row of the study is given another, of which the study says "
                "nothing. Leave it at that value, or remove it from the model."
            )
        means, covariance, _ = self._fitted.averages(points, people.shares)
        if np.isnan(means).any():
            raise ValueError(
                "Under this setting some rows have no weight in their kernel's window, and so no mean. Choose values "
                "nearer to the study's, widen the bandwidth, or use kernel='gaussian'."
            )
        errors = np.array([(self._refit_errors(table) * people.shares).sum(axis=1) for table in tables])
        return Averages(clipped(means, self._model.limits), covariance + errors @ errors.T)

    def _require_intervals(self) -> None:
        if not self._has_intervals():
            raise ValueError("kernel='gaussian4' has no intervals. For low bias, use kernel='gaussian' with degree=2.")
        if len(self._model.space) == 1:
            raise ValueError("One row (n_samples=1) says nothing of the noise, so it gives no interval. Use predict.")

    def _has_intervals(self) -> bool:
        return self._model.space.kernel.positive

    def _undersmoothed(
        self, quantile: float, c_b: Any, c_l: Any, variance: Any, variance_bandwidth: Any
    ) -> Callable[[np.ndarray], Interval]:
        fitted, space = self._fitted, self._model.space
        if not space.simple:
            raise ValueError(
                "method='undersmooth' takes the rows to be independent and equally weighted. Omit method: the default "
                "allows for weights and clusters."
            )
        if isinstance(fitted, LayeredFit) or fitted.model.heaviest.degree == 2:
            raise ValueError(
                "method='undersmooth' needs one smoother of degree 0 or 1. Fit with bandwidth='cv', or omit method."
            )
        model, response, smoother = fitted.model, fitted.response, fitted.model.heaviest
        if variance not in (None, "local", "constant"):
            raise ValueError(f"variance must be 'local' or 'constant'; got {variance!r}.")
        if self._binary and not (variance is None and variance_bandwidth is None):
            raise ValueError("A 0/1 response's variance follows from its mean. Omit variance and variance_bandwidth.")
        bandwidths = None if variance == "constant" else smoother.bandwidths
        if variance_bandwidth is not None:
            if bandwidths is None:
                raise ValueError("variance_bandwidth does not apply to variance='constant'. Remove one of them.")
            bandwidths = read_bandwidths(variance_bandwidth, "variance_bandwidth", self._embedding, space)
        c_b = undersmooth.read_constant(c_b, "c_b", 0.8)
        narrow, ratios = fitted.narrowed(undersmooth.narrowed(smoother, c_b, space.p), c_l)

        def interval(points: np.ndarray) -> Interval:
            targets, estimate = space.targets(points), narrow.predict(points)
            unit = undersmooth.unit_variance(model.fit, smoother.bandwidths, c_b, ratios, targets, response.tol)
            # The asymptotic variance vanishes as a window outgrows the data, but no fit beats an overall mean.
            floor = response.least_variance
            if self._binary:
                return wilson(estimate, np.maximum(unit, floor / (response.y.var() or 1)), quantile)
            residuals = response.y - model.predict(space.cloud.points)
            noise = undersmooth.noise_variance(space, residuals, bandwidths, targets, response.tol)
            return symmetric(estimate, np.maximum(np.maximum(noise, 1e-300) * unit, floor), quantile)

        return interval


def _counting_empty(values: np.ndarray) -> np.ndarray:
    if not all_finite(values) and (empty := np.count_nonzero(np.isnan(values.reshape(len(values), -1)[:, :1]))):
        warn(
            f"{empty} of {len(values)} rows have no weight in their kernel's window, and get NaN. Widen the bandwidth, "
            "or use kernel='gaussian', which has an answer everywhere.",
            EmptyWindowWarning,
        )
    return values
