"""What sources tell of the means, as further observations for a penalised fit."""

import math
from dataclasses import replace

import numpy as np

from borrowfit._borrowing import Constraint
from borrowfit._borrowing.constraint import weigh
from borrowfit._kernel.response import MOST_CANCELLED, denoised
from borrowfit._linalg import ROUNDING, square_root
from borrowfit._models.glm import gram_of
from borrowfit._models.influence import Influence
from borrowfit._models.smooths import Quadratic, penalised

from .fit import Fit, fit_terms
from .rows import Known

# The sources' own shape may be the centre of the prior. It is found under this share of the penalty, is tried if it
# amounts to this many squared standard errors, and must gain this much of twice a log-likelihood.
_FAINT, _WORTH_TRYING, _MARGIN = 0.01, 1.0, 2.0


def with_sources(fit: Fit, constraint: Constraint, unit: float) -> Fit:
    """For a fit to a response that is measured in `unit`s."""
    enlarged = unit * math.sqrt(len(fit.rows.y) / fit.residual_freedom)
    known = _known_from(constraint, (fit.residuals + fit.rows.excess) * enlarged, unit)
    if np.ndim(fit.rows.excess):
        # The gap was measured from the responses as given.
        excess = weigh(np.asarray(fit.rows.excess), constraint.weights)
        known = known._replace(removed=known.removed - excess @ known.basis)
    plain = fit_terms(replace(fit.rows, known=known), fit.model, fit)
    if (centre := _shape_along_sources(plain)) is None:
        return plain
    around = fit_terms(replace(plain.rows, centre=centre), fit.model, plain)
    return around if around.misfit() + _MARGIN < plain.misfit() else plain


def _shape_along_sources(fit: Fit) -> np.ndarray | None:
    """The curves and surfaces of the part of a fit that lies along G, so far as sources tell it. None for a line."""
    known, (_, information, slopes, _), model = fit.rows.known, fit.last, fit.model
    assert known is not None
    told = np.linalg.solve(np.eye(len(known.surplus)) + known.surplus, known.surplus)
    # Without its level, which says nothing of the shape.
    centred = fit.solution.coef.copy()
    centred[0] -= information[0] @ centred / information[0, 0]
    shape = penalised(
        Quadratic(0 * centred, slopes @ told @ (centred @ slopes), information), _FAINT * fit.solution.penalty
    ).coef
    shape[0] = 0
    for at in model.trend_places:
        shape[at] = 0
    return shape if shape @ information @ shape > _WORTH_TRYING * fit.dispersion else None


def _known_from(constraint: Constraint, residuals: np.ndarray, unit: float) -> Known:
    """`residuals` stand for each row's noise."""
    basis, sampling, noise = constraint.basis, constraint.sampling, np.square(residuals)
    if sampling.simple:
        along, with_gap = gram_of(basis, noise), None
    else:
        terms = weigh(basis, weigh(residuals, sampling.weights))
        along = sampling.covariance(Influence(terms.__getitem__, np.eye(basis.shape[1])), small_sample=False)
        with_gap = weigh(constraint.companions, residuals)
    found = denoised(constraint, noise, with_gap)
    root = square_root(along)
    inverse = np.linalg.pinv(root, ROUNDING**0.5, hermitian=True)
    shares, axes = np.linalg.eigh(inverse @ found.saved @ inverse)
    left = 1 - np.minimum(shares, MOST_CANCELLED)
    surplus = axes * (1 / left - 1).clip(0) @ axes.T
    return Known(basis, found.removed / unit, surplus, root @ (axes * np.sqrt(left) @ axes.T) @ inverse)
