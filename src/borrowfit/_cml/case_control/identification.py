"""Which of the terms that a case-control sample hides the sources restore.

It is decided from the models' columns and from which values are reported. Judged by the estimates, a term would be
reported in just those samples whose noise passes for information on it.
"""

import numpy as np
from scipy import linalg

from borrowfit._borrowing import Binding
from borrowfit._cml.population import Population
from borrowfit._models.glm import triangle_of

# Relative sizes below this are rounding.
_ZERO = 1e-6


def unknown_shifts(population: Population, hidden: slice, binding: Binding, n_informative: int) -> np.ndarray:
    """Columns that span the changes in ρ which the reported values do not rule out.

    The values carry usable information on `n_informative` directions.
    """
    shifts, evidence = population.shifts(hidden), binding.evidence
    # Reference rows can lack a level, and so be blind to some shifts.
    _, lengths, directions = np.linalg.svd(triangle_of(shifts))
    lengths = np.pad(lengths, (0, len(directions) - len(lengths)))
    axes = directions.T / np.where(lengths > _ZERO**2 * lengths.max(initial=0), lengths, 1)
    shifts, known = shifts @ axes, [np.zeros((1, len(axes)))]
    for (block, at), standardized in zip(binding.moments, evidence.moments.blocks, strict=True):
        columns = block.design(binding.coef[at])
        covered = slice(None) if columns[:, 0].all() else np.flatnonzero(columns.any(axis=1))
        if population.tells_strata_apart(columns, covered):
            design = standardized.design(evidence.coef[at])
            is_logit = block.score is not None and block.score.family.link.name == "logit"
            known.append(_determined(design[covered], shifts[covered], binding.reported[at], is_logit))
    _, sizes, directions = np.linalg.svd(np.vstack(known))
    rank = np.count_nonzero(sizes > _ZERO)
    return axes @ directions[rank if rank <= n_informative else 0 :].T


def _determined(design: np.ndarray, shifts: np.ndarray, reported: np.ndarray, is_logit: bool) -> np.ndarray:
    """Rows that span the functions of ρ which one source's reported values fix."""
    if shifts.shape[1] == 1 and reported.all():
        return np.linalg.norm(shifts, axis=0, keepdims=True)
    design = design / np.sqrt(len(design))
    moves = linalg.lstsq(design, shifts, cond=_ZERO**2)[0]
    has_the_terms = np.linalg.norm(shifts - design @ moves) < _ZERO
    # Odds ratios alone keep their meaning at any prevalence.
    stands_alone = is_logit or np.linalg.norm(moves[~reported]) < _ZERO
    return moves[reported] if has_the_terms and stands_alone else moves[:0]
