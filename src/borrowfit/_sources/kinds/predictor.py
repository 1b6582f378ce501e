"""A predictor ĥ of E(Y | X): u = g (μ − ĥ − gᵀθ), where θ is the predictor's error and θ̃ = 0."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from borrowfit._data import DesignSpec, Factor, Formula, Sample, Table, as_numbers, as_table, listing, parse_formula
from borrowfit._models.glm import get_family
from borrowfit._sources.scores import ScoreEquations
from borrowfit._sources.study import Study

from .callables import call_on, read_columns, visible_columns
from .kind import Anatomy, Bound, Kind
from .statsmodels_mean import StatsmodelsMean, is_statsmodels_fit, offset_arguments

# A column of g with less than this share of its length outside the span of the earlier ones repeats their constraints.
_REPEATED = 1e-9
_METHODS = ("predict", "predict_survival_function")


@dataclass(frozen=True)
class PredictorKind(Kind):
    text: str
    formula: Formula
    predictor: Any  # A function, a model, or the name of a column of predictions.
    identity: Any  # Equal for equal predictors.
    columns: tuple[str, ...] | None  # What it reads; None for the internal model's covariates.
    alias: str | None

    @classmethod
    def read(cls, text: str, predictor: Any, columns: Any, alias: Any, *own: Any) -> Self:
        formula, identity = parse_formula(text, external=True), predictor
        if formula.strata:
            raise ValueError("A predictor's formula gives g alone, and has no strata(). Make that column a term.")
        if formula.offsets:
            raise ValueError(f"A predictor's formula gives g alone. Move {formula.offsets[0].name} into the predictor.")
        columns = read_columns(columns)
        owner = getattr(predictor, "__self__", None)
        if is_statsmodels_fit(owner) and predictor.__name__ == "predict" and offset_arguments(owner):
            predictor = owner
        if isinstance(predictor, str):
            columns = tuple(name for name in columns or () if name != predictor)
        elif isinstance(predictor, list | tuple) or hasattr(predictor, "__array__"):
            raise TypeError(
                "predict cannot be the predictions themselves, since nothing ties them to the rows of a fit. Add them "
                "to your data as a column, as in data.assign(risk=values), and pass its name: predict='risk'."
            )
        elif isinstance(predictor, BaseEstimator):
            check_is_fitted(predictor)
            if is_classifier(predictor) and not (hasattr(predictor, "predict_proba") and len(predictor.classes_) == 2):
                raise ValueError("A classifier must have two classes and predict_proba, since labels are not means.")
            identity = joblib.hash(predictor)
            # Refitting the caller's model must not change this source.
            predictor, columns = copy.deepcopy(predictor), _estimator_columns(predictor, columns)
        elif is_statsmodels_fit(predictor):
            predictor = StatsmodelsMean.read(predictor)
            columns = tuple(dict.fromkeys((*(columns or predictor.covariates), *predictor.offset_columns)))
        elif isinstance(predictor, type) or not (callable(predictor) or any(hasattr(predictor, m) for m in _METHODS)):
            raise TypeError(
                "predict must be a function of a frame, a fitted model or the name of a column, not "
                f"{type(predictor).__name__}."
            )
        if alias is not None and (alias not in formula.variables or alias in (columns or ())):
            raise ValueError(
                f"alias={alias!r} must be a name that the formula uses for the prediction, as in 'y ~ h' with "
                "alias='h', and not one of the predictor's columns."
            )
        return cls(text, formula, predictor, identity, columns, alias, *own)

    def __str__(self) -> str:
        if isinstance(self.predictor, str):
            return f"predictions in the column {self.predictor!r}"
        model = self.predictor.result if isinstance(self.predictor, StatsmodelsMean) else self.predictor
        return f"predictor {getattr(model, '__name__', type(model).__name__)}"

    @property
    def predictions(self) -> tuple[str, ...]:
        return (self.predictor,) if isinstance(self.predictor, str) else ()

    @property
    def _g_columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.formula.variables if name != self.alias)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self._g_columns, *(self.columns or ()), *self.predictions)))

    @property
    def response(self) -> Factor | None:
        return self.formula.response

    def reads(self, sample: Sample) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.variables, *visible_columns(self.columns, sample))))

    def record(self) -> dict[str, Any]:
        reading = {"predictor": self.identity, "columns": self.columns, "alias": self.alias}
        return {"kind": "predictor", "formula": self.text, **reading}

    def offset_variables(self, table: Table, offset: np.ndarray) -> tuple[str, ...]:
        model = self.predictor
        if not (isinstance(model, StatsmodelsMean) and model.offsets and set(self.variables) <= set(table.names)):
            return ()
        difference = model.total_offset(table) - offset
        return model.offset_columns if np.allclose(difference, difference[0], atol=1e-6) else ()

    def bind(self, study: Study, sample: Sample, table: Table) -> list[Bound]:
        prediction, g, terms, anatomy = self.designed(sample, table)
        equations = ScoreEquations.on(g, get_family("gaussian"), terms, prediction)
        # The one value, an error of zero, holds for each term of g.
        return [Bound(equations, terms, study.report.take(np.zeros(len(terms), int)), np.arange(len(terms)), anatomy)]

    def designed(self, sample: Sample, table: Table) -> tuple[np.ndarray, np.ndarray, tuple[str, ...], Anatomy]:
        """The prediction at each row, and g with its terms."""
        if isinstance(self.predictor, str):
            values = as_numbers(table.column(self.predictor), self.predictor)
        else:
            values = self._predict(table.frame(visible_columns(self.columns, sample, self._g_columns)), sample)
        prediction = _checked_means(values, len(table), sample)
        if self.alias is not None:
            table = as_table(table.frame(self._g_columns).assign(**{self.alias: prediction}))
        spec = DesignSpec.learn(self.formula, table)
        g = spec.matrix(table, "F")
        triangle = np.asarray(np.linalg.qr(g, mode="r"))
        kept = np.flatnonzero(np.abs(triangle.diagonal()) > _REPEATED * np.abs(triangle).max(axis=0)[: len(g)])
        terms = tuple(spec.names[j] for j in kept)
        anatomy = Anatomy.of(spec, kept)
        # A term in the prediction reads whatever the predictor does.
        inputs, outputs = (*(self.columns or ()), *self.predictions), {self.alias, *self.predictions}
        variables = tuple(names.union(inputs) if names & outputs else names for names in anatomy.variables)
        return prediction, np.asfortranarray(g[:, kept]), terms, anatomy._replace(variables=variables)

    def _predict(self, frame: pd.DataFrame, sample: Sample) -> np.ndarray:
        model, outcomes = self.predictor, sample.labels or (0, 1)
        estimator = isinstance(model, BaseEstimator)
        rows = frame.to_numpy() if estimator and not hasattr(model, "feature_names_in_") else frame
        if estimator and is_classifier(model):
            classes = list(model.classes_)
            if set(classes) not in ({0, 1}, set(outcomes)):
                raise ValueError(
                    f"The classifier's classes are {listing(map(str, classes))}, but the response has "
                    f"{listing(outcomes)}. Pass a function that picks the event's column of predict_proba."
                )
            event = classes.index(1 if 1 in classes else outcomes[1])
            return call_on(model.predict_proba, frame, rows)[:, event]
        return call_on(getattr(model, "predict", model), frame, rows)


def _checked_means(values: np.ndarray, n_rows: int, sample: Sample) -> np.ndarray:
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"The predictor must give one mean for each of {n_rows} rows, not shape {values.shape}.")
    if count := np.count_nonzero(~np.isfinite(values)):
        raise ValueError(f"The predictor is NaN or infinite in {count} row(s). Remove rows that it does not cover.")
    # A linear probability model may stray a little outside [0, 1]; percentages and log odds go much further.
    if sample.binary and not (0 <= values.mean() <= 1 and np.abs(values - 0.5).max() <= 1):
        raise ValueError(
            f"The response is 0 or 1, but the predictor runs from {values.min():g} to {values.max():g}. It must "
            "give probabilities, not percentages, points or log odds."
        )
    return values.reshape(n_rows).copy()


def _estimator_columns(estimator: Any, columns: tuple[str, ...] | None) -> tuple[str, ...]:
    names = getattr(estimator, "feature_names_in_", None)
    if names is None:
        if columns is None or len(columns) != getattr(estimator, "n_features_in_", len(columns)):
            raise ValueError("The model was fitted without column names. List all its columns, in order, in columns=.")
        return columns
    # Our own regressors record every column of the frame, but read only their formula's.
    own = estimator._formula.variables if isinstance(getattr(estimator, "_formula", None), Formula) else tuple(names)
    if columns is not None and set(columns) != set(own):
        raise ValueError(f"The model was fitted to {listing(own)}. Leave out columns=, and name your columns likewise.")
    return own
