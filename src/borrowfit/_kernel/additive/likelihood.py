"""The likelihood of an additive fit as a quadratic, from one pass over the rows."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from borrowfit._borrowing.constraint import weigh
from borrowfit._models.glm import pieces_of
from borrowfit._models.smooths import (
    Quadratic,
)

from .rows import Rows
from .terms import Model

_ROWS_AT_ONCE = 2**17  # which bounds the memory of a round


class Approximation(NamedTuple):
    """To the likelihood of the rows and of what is known, around some coefficients."""

    quadratic: Quadratic
    information: np.ndarray  # the study's own
    slopes: np.ndarray  # (coefficient, direction): how Gᵀμ moves, over its standard error at unit dispersion
    whiten: np.ndarray  # from Gᵀμ to those directions


def approximation(
    rows: Rows, model: Model, coef: np.ndarray, predictor: np.ndarray, information: np.ndarray | None
) -> Approximation:
    """`information` is given where it has not changed."""
    n, known = len(rows.y), rows.known
    basis = np.empty((n, 0)) if known is None else known.basis
    parts = pieces_of(n, _ROWS_AT_ONCE)
    totals = reduce(
        _added, (_sums(rows.part(at), model, predictor[at], basis[at], information is None) for at in parts)
    )
    information = totals.information if information is None else information
    size = None if rows.family.name == "binomial" else n
    quadratic = Quadratic(coef - rows.centre, totals.gradient, information, totals.squares, size)
    if known is None:
        return Approximation(quadratic, information, totals.slopes, totals.gram)
    values, axes = np.linalg.eigh(totals.gram)
    whiten = axes / np.sqrt(values) @ axes.T
    slopes, missed = totals.slopes @ whiten, totals.missed @ whiten
    left = missed - known.removed @ whiten
    pull = left + known.surplus @ left
    quadratic = quadratic._replace(
        gradient=quadratic.gradient + slopes @ (pull - missed),
        information=information + slopes @ known.surplus @ slopes.T,
        residual=quadratic.residual + left @ pull - missed @ missed,
    )
    return Approximation(quadratic, information, slopes, whiten)


class _Sums(NamedTuple):
    gradient: np.ndarray
    information: np.ndarray
    squares: float
    slopes: np.ndarray  # of Gᵀμ
    missed: np.ndarray  # Gᵀ(y − μ)
    gram: np.ndarray  # its covariance at unit dispersion, but for the design's effect


def _added(first: _Sums, second: _Sums) -> _Sums:
    return _Sums._make(first[i] + second[i] for i in range(len(first)))


def _sums(rows: Rows, model: Model, predictor: np.ndarray, basis: np.ndarray, with_information: bool) -> _Sums:
    means = rows.family.link.mean(predictor)
    residuals, variances, sampled = rows.y - means, rows.variances(means), weigh(basis, rows.sampling_weights)
    scores, moved = weigh(residuals, rows.weights), weigh(sampled, variances)
    values = np.column_stack([scores, moved])
    if with_information:
        totals, information = model.sums(rows.points, values, weigh(variances, rows.weights))
    else:
        totals, information = model.totals(rows.points, values), np.empty(0)
    gram = (basis.T * rows.spread) @ moved
    return _Sums(totals[:, 0], information, scores @ (residuals / variances), totals[:, 1:], residuals @ sampled, gram)
