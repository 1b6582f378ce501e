"""How the noise's size changes with the covariates, so that the quieter rows can count for more."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from borrowfit._models.glm import get_family

from .axes import Axis
from .fit import Fit, fit_terms
from .rows import Rows
from .terms import Model, faint_trend

_EVIDENT = 5.0  # the logarithm of a Bayes factor
_FURTHEST = 1.2  # of a row's standard deviation from the typical one, as a logarithm
_POWER = 1.5  # 2 would be best if the means and the spread were exactly of these forms


class Spread(NamedTuple):
    model: Model
    coef: np.ndarray  # of the logarithm of a standard deviation, without its level

    def weighing(self, rows: Rows) -> Rows:
        precision = np.exp(-_POWER * self.model.at(rows.points, self.coef).clip(-_FURTHEST, _FURTHEST))
        precision /= np.average(precision, weights=rows.sampling_weights)
        return replace(rows, precision=precision)


def fit_spread(fit: Fit, axes: list[Axis]) -> Spread | None:
    """From the sizes of the residuals, which outliers move less than their squares. None if they show no trend."""
    rows, sizes = fit.rows, np.abs(fit.residuals) / np.sqrt(fit.variances)
    if not axes or fit.dispersion < 1e-12:
        return None
    model = Model([faint_trend(axis) for axis in axes])
    found = fit_terms(replace(rows, y=sizes / sizes.mean(), family=get_family("poisson")), model)
    if found.evidence(slice(1, None)) < _EVIDENT:
        return None
    return Spread(model, np.append(0, found.solution.coef[1:]))
