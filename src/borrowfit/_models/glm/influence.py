"""Each row's part in a GLM's coefficients."""

import numpy as np

from borrowfit._models.influence import Influence

from .columns import mean_of
from .passes import IDENTITY
from .sums import Observations, row_sums


def linear_predictor(rows: Observations, coef: np.ndarray) -> np.ndarray:
    return mean_of(rows.x, coef, IDENTITY, rows.offset)


def scores(rows: Observations, coef: np.ndarray) -> np.ndarray:
    """Each row's term in the likelihood's gradient, at unit dispersion."""
    eta, family = linear_predictor(rows, coef), rows.family
    residuals = family.score_weight(eta) * (rows.y - family.link.mean(eta))
    return rows.x * (residuals if rows.weights is None else residuals * rows.weights)[:, None]


def influence_of(rows: Observations, coef: np.ndarray) -> Influence:
    return Influence(lambda part: scores(rows.part(part), coef), np.linalg.inv(-row_sums(rows, coef).hessian))
