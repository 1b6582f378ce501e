"""`validate`."""

from typing import Any

import numpy as np
import pandas as pd

from borrowfit._data import as_table, read_count
from borrowfit._estimator import Estimator, KeptRows, interval_quantile
from borrowfit._sampling.scheme import Scheme
from borrowfit._sources.external import External
from borrowfit._sources.survival.curves import read_time
from borrowfit._sources.survival.risk_score import RiskScoreKind

from .comparison import differences, spanning
from .folds import cross_validated
from .measures import measures_of
from .predictions import Predictions
from .published import as_published

_OF_MODELS, _OF_SOURCES = ("folds", "random_state"), (*Scheme._fields, "missing", "event")


def validate(
    model_or_source: Any,
    data: Any = None,
    *,
    against: Any = None,
    time: float | None = None,
    level: float = 0.95,
    **options: Any,
) -> pd.DataFrame:
    """Measure how well a model or a published source predicts people whom it has not seen.

    Parameters
    ----------
    model_or_source : estimator or External
        A model, fitted or not, is refitted in folds with its own options and sources, and is left unchanged. A source
        of coefficients or predictions is scored as published.
    data : frame
        The rows, with the response. By default, those to which the model was fitted.
    against : estimator or External, optional
        Give the differences from its discrimination and error on the same rows, with paired intervals. Beside a model,
        a source takes that model's weights, clusters and the like.
    time : float, optional
        For the time to an event: also check the predicted risk by this time, allowing for censoring.
    level : float
        Of the intervals.
    folds : int, default 10
        For a model. Clusters stay whole, and events are spread evenly.
    random_state : int or Generator, default 0
        For a model. With one value, models of the same rows get the same folds.
    weights, frequency, cluster, strata, missing, event : optional
        For a source, as in `CMLRegressor`. A model has its own.

    Returns
    -------
    DataFrame
        `estimate, lower, upper` by measure. A 0/1 response has `auc` and `brier`; other numbers `rmse`, `mae` and `r2`;
        and times `concordance`, with the rows of a 0/1 response at `time`. `calibration_intercept` and
        `calibration_slope` come from one regression on the predictions, and `calibration_in_the_large` is its intercept
        with the slope held at 1. Risks and counts also have `observed/expected`.

    Examples
    --------
    >>> import borrowfit as bf
    >>> study = bf.datasets.load_nhanes()[:600]
    >>> model = bf.CMLRegressor("diabetes ~ age + waist", family="binomial")
    >>> bf.validate(model, study).loc["auc"].round(1).tolist()
    [0.8, 0.7, 0.8]
    """
    interval_quantile(level)
    if against is None:
        found = predictions_of(model_or_source, data, time, options)
        rows = {name: measure.limits(found.sampling, level) for name, measure in measures_of(found).items()}
    else:
        rows = _compared((model_or_source, against), data, time, level, options)
    return pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", "lower", "upper"])


def _compared(
    pair: tuple[Any, Any], data: Any, time: Any, level: float, options: dict[str, Any]
) -> dict[str, np.ndarray]:
    if data is None:
        raise ValueError("against compares two sets of predictions for the same people. Pass those people as data.")
    for each in pair:
        if time is None and isinstance(each, External) and isinstance(each._kind, RiskScoreKind):
            time = each._kind.horizon
    models = [each for each in pair if isinstance(each, Estimator)]
    for_source = {name: getattr(models[0], name) for name in _OF_SOURCES} if models else options
    if models and getattr(models[0], "design", None) == "case-control":
        for_source["strata"] = None  # They are no survey's.
    if len(models) == 2 and not isinstance(state := options.get("random_state", 0), int | np.integer):
        # A generator, or None, would deal each model other folds.
        options = options | {"random_state": np.random.default_rng(state).integers(2**63)}
    unseen = [predictions_of(each, data, time, for_source if isinstance(each, External) else options) for each in pair]
    if not models:
        return differences(*unseen, level=level)
    seen = (
        found if isinstance(each, External) else cross_validated(each, _rows(each, data), found.time, 1, 0)
        for each, found in zip(pair, unseen, strict=True)
    )
    return spanning(differences(*unseen, level=level), differences(*seen, level=level))


def predictions_of(subject: Any, data: Any, time: float | None, options: dict[str, Any]) -> Predictions:
    if hasattr(subject, "n_imputations_"):
        raise TypeError("A pool cannot be refitted in folds. Validate the model on each imputed frame.")
    if not isinstance(subject, Estimator | External):
        raise TypeError(
            f"Pass a borrowfit model or an External, not {type(subject).__name__}. Any other fitted model can be "
            "scored as a source, with External.from_predictor."
        )
    allowed = _OF_SOURCES if isinstance(subject, External) else _OF_MODELS
    for name in options.keys() - allowed:
        if name in _OF_MODELS:
            raise TypeError(f"{name} does not apply to a source, which is scored as published. Leave it out.")
        hint = "Set it on the model." if name in _OF_SOURCES else f"Choose among {list(allowed)}."
        raise TypeError(f"{name} is not an option here. {hint}")
    time = None if time is None else read_time(time, "time")
    if isinstance(subject, External):
        if data is None:
            raise ValueError("A source has no rows of its own. Pass the data on which to score it.")
        scheme = Scheme(*map(options.get, Scheme._fields))
        missing, event = options.get("missing", "raise"), options.get("event")
        return as_published(subject, as_table(data), time, scheme, missing, event)
    if not isinstance(folds := read_count(options.get("folds", 10), "folds", low=2), int):
        raise ValueError(f"folds must be a whole number, not {folds}.")
    return cross_validated(subject, _rows(subject, data), time, folds, options.get("random_state", 0))


def _rows(model: Estimator, data: Any) -> KeptRows:
    if data is None:
        if (kept := getattr(model, "_kept_rows", None)) is None:
            raise ValueError("Pass the data: a model has rows of its own only once fitted, and keeps at most 100,000.")
        return kept
    if model.formula is None or getattr(model, "_weighted_apart", False):
        raise ValueError(
            "data must hold the response and any weights, so the model must name them, in a formula and in weights=. "
            "Otherwise fit it first, and leave data out."
        )
    return KeptRows(data, None)
