"""Cross-validated mean squared errors of a plain smoother."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from borrowfit._kernel.embedding import Training
from borrowfit._kernel.smoothers.local_fit import LocalFit
from borrowfit._kernel.smoothers.space import Smoother, Space
from borrowfit._sums.cloud import Cloud

from .splits import Folds, Split

Criterion = Callable[[Sequence[Smoother]], np.ndarray]


class Scoring(NamedTuple):
    """How held-out predictions are made and judged."""

    tol: float
    limits: tuple[float, float] | None  # the range that predictions are kept in
    unit: float  # errors are measured in this, so that their squares stay in range

    def residuals(self, predictions: np.ndarray, y: np.ndarray, trained_on: np.ndarray) -> np.ndarray:
        """Overwrite the predictions by their errors. An empty window is charged the error of the overall mean."""
        if self.limits is not None:
            np.clip(predictions, *self.limits, out=predictions)
        if np.isnan(predictions.sum()):
            predictions[np.isnan(predictions)] = trained_on.mean()
        predictions -= y if predictions.ndim == 1 else y[:, None]
        predictions *= 1 / self.unit
        return predictions

    def unscaled(self, errors: list[float]) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.square(np.sqrt(errors) * self.unit)

    def loss(self, predictions: np.ndarray, y: np.ndarray, trained_on: np.ndarray) -> np.ndarray:
        residuals = self.residuals(predictions, y, trained_on)
        return np.einsum("i...,i...->...", residuals, residuals)


def leave_one_out(space: Space, y: np.ndarray, scoring: Scoring) -> Criterion:
    fit = LocalFit(space, y)

    def criterion(smoothers: Sequence[Smoother]) -> np.ndarray:
        fits = (fit.predict(smoother, space.cloud, scoring.tol, leave_out=True) for smoother in smoothers)
        return np.array([scoring.loss(predictions, y, y) for predictions in fits]) / len(y)

    return criterion


def fold_fits(
    training: Training, space: Space, splits: list[Split], responses: np.ndarray
) -> Folds[tuple[LocalFit, Cloud, np.ndarray]]:
    """For each split: the fit to its training rows, its test points, and their rows."""

    def prepare(train: np.ndarray, test: np.ndarray) -> tuple[LocalFit, Cloud, np.ndarray]:
        fold, targets = training.split(space, train, test)
        return LocalFit(fold, responses[train]), targets, test

    return Folds(splits, len(responses), prepare)


def over_splits(training: Training, space: Space, splits: list[Split], scoring: Scoring) -> Criterion:
    y, mean = training.y, training.y.mean(keepdims=True)
    folds = fold_fits(training, space, splits, y)

    def criterion(smoothers: Sequence[Smoother]) -> np.ndarray:
        losses = np.zeros(len(smoothers))
        for fit, targets, test in folds:
            losses += [scoring.loss(fit.predict(s, targets, scoring.tol), y[test], mean) for s in smoothers]
        return losses / folds.tested

    return criterion
