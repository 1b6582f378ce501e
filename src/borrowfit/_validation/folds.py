"""Each row's prediction from a fit to the other folds."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from borrowfit._borrowing import as_sources
from borrowfit._data import Strata, Table, as_table
from borrowfit._errors import BandwidthWarning, ConflictWarning, ConvergenceError, warn
from borrowfit._estimator import KeptRows
from borrowfit._sampling.case_control import read_strata
from borrowfit._sampling.scheme import Drawn

from .predictions import Predictions, check_outcomes
from .shared import SharedPeople


def cross_validated(model: Any, rows: KeptRows, time: float | None, folds: int, random_state: Any) -> Predictions:
    """With one fold, the fit sees every row, and so flatters itself."""
    sample, columns = model._drawn(as_table(rows.frame), rows.y, rows.sample_weight, rows.units, repeated=True)
    check_outcomes(sample, time)
    rows, fold = KeptRows.of(sample, model._scheme(), columns), _deal(sample, folds, random_state)
    complete = np.ones(len(fold), bool) if sample.kept is None else sample.kept
    by_outcome, folds = getattr(model, "design", None) == "case-control", fold.max() + 1
    sources = [SharedPeople(source, sample, by_outcome) for source in as_sources(getattr(model, "external", None))]
    relative = by_outcome or sample.times is not None
    (means, scores), conflicts = np.zeros((2, len(sample.y))), 0
    for k in range(folds):
        held, fit = fold[complete] == k, clone(model)
        if sources and folds > 1:
            fit.set_params(external=[source.without(held) for source in sources])
        try:
            with warnings.catch_warnings():
                for repeated in (BandwidthWarning, ConflictWarning):
                    warnings.simplefilter("ignore", repeated)
                fit = fit._fitted_again(rows.take(np.flatnonzero(fold != k)) if folds > 1 else rows)
            new = rows.frame.iloc[np.flatnonzero(complete)[held]]
            if relative:
                scores[held] = _centred_scores(fit, sample.table, held)
            else:
                means[held] = fit._means(new)
            if time is not None:
                means[held] = 1 - fit.predict_survival(new, time).to_numpy()[:, 0]
        except (ValueError, ConvergenceError) as error:
            error.add_note(f"This was in fold {k + 1} of {folds}. A rare level or outcome can fail in one fold alone.")
            raise
        conflicts += bool(getattr(fit, "released_", ()))
    if count := np.count_nonzero(~np.isfinite(means)):
        raise ValueError(f"{count} row(s) have no prediction from the other folds. Use a wider bandwidth.")
    if conflicts and folds > 1:
        finding = f"In {conflicts} of {folds} folds the data rejected some external values, which were set aside."
        warn(f"{finding} Fit the model to all the rows, and see its compatibility_.", ConflictWarning)
    found = Predictions(sample, sample.sampling, means, family=getattr(model, "family", "gaussian"), time=time)
    if by_outcome:
        return replace(found, means=None, scores=scores, strata=read_strata(sample, model.strata)[0])
    if sample.times is not None:
        strata = Strata.learn(sample.formula.strata, sample.table)[1]
        return replace(found, means=None if time is None else means, scores=scores, strata=strata)
    has_rates = hasattr(fit, "_offset_values") and fit._family.link.name == "log"
    return replace(found, offset=fit._offset_values(sample.table)) if has_rates else found


def _deal(sample: Drawn, folds: int, random_state: Any) -> np.ndarray:
    """The fold of each row, complete or not. Clusters stay whole, and events are spread evenly."""
    clusters = sample.whole.clusters
    units = np.arange(sample.whole.n_rows) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    count, complete = units.max() + 1, units if sample.kept is None else units[sample.kept]
    present = np.bincount(complete, minlength=count) > 0
    if present.sum() < 2:
        raise ValueError("Folds need at least two complete rows, in different clusters if there are any.")
    events = np.bincount(complete, sample.y * sample.binary, count)
    order = np.lexsort((np.random.default_rng(random_state).random(count), events, present))
    return (np.argsort(order) % min(folds, int(present.sum())))[units]


def _centred_scores(fit: Any, table: Table, held: np.ndarray) -> np.ndarray:
    """Measured from their mean, since a level that the model leaves open would differ between the folds."""
    if hasattr(fit, "predict_risk"):
        scores = fit._predict(table)
    else:
        offset = fit._offset_values(table)
        scores = fit._design.matrix(table, "F") @ fit.params_.fillna(0).to_numpy() + (0 if offset is None else offset)
    return scores[held] - scores.mean()
