"""Which of the terms that a case-control sample hides the sources restore.

It is decided from the models' columns and from which values are reported. Judged by the estimates, a term would be
reported in just those samples whose noise passes for information on it.
"""

import numpy as np
from scipy import linalg

from borrowfit._borrowing.moments import Moments
from borrowfit._cml.population import CaseControlPopulation, Population
from borrowfit._models.glm.columns import triangle_of
from borrowfit._sources.kinds.case_control import CaseControlEquations
from borrowfit._sources.kinds.equations import Equations, ScoreEquations

# Relative sizes below this are rounding.
_ZERO = 1e-6


def unknown_shifts(population: Population, hidden: slice, moments: Moments, n_informative: int) -> np.ndarray:
    """Columns that span the changes in ρ which the reported values do not rule out.

    The values carry usable information on `n_informative` directions.
    """
    shifts, standard = population.shifts(hidden), moments.standardized
    # Reference rows can lack a level, and so be blind to some shifts.
    _, lengths, directions = np.linalg.svd(triangle_of(shifts))
    lengths = np.pad(lengths, (0, len(directions) - len(lengths)))
    axes = directions.T / np.where(lengths > _ZERO**2 * lengths.max(initial=0), lengths, 1)
    shifts, known = shifts @ axes, [np.zeros((1, len(axes)))]
    for block, standardized in zip(moments.blocks, standard.blocks, strict=True):
        columns = _design(block.equations, moments.coef[block.columns])
        covered = slice(None) if columns[:, 0].all() else columns.any(axis=1)
        if isinstance(population, CaseControlPopulation) and not _tells_apart(
            columns[covered], population.strata[covered]
        ):
            continue
        design = _design(standardized.equations, standard.coef[block.columns])
        known.append(
            _determined(design[covered], shifts[covered], moments.reported[block.columns], _is_logit(block.equations))
        )
    _, sizes, directions = np.linalg.svd(np.vstack(known))
    rank = np.count_nonzero(sizes > _ZERO)
    return axes @ directions[rank if rank <= n_informative else 0 :].T


def _score(equations: Equations) -> Equations:
    return equations.score if isinstance(equations, CaseControlEquations) else equations


def _design(equations: Equations, theta: np.ndarray) -> np.ndarray:
    score = _score(equations)
    return score.g if isinstance(score, ScoreEquations) else score.parts(theta)[0]


def _is_logit(equations: Equations) -> bool:
    score = _score(equations)
    return isinstance(score, ScoreEquations) and score.family.link.name == "logit"


def _tells_apart(columns: np.ndarray, strata: np.ndarray) -> bool:
    """Whether every two strata have disjoint ranges in some column. If not, the source mixes them in unknown shares."""
    if not strata.any():
        return True
    groups = [columns[strata == stratum] for stratum in np.flatnonzero(np.bincount(strata))]
    low, high = np.array([g.min(axis=0) for g in groups]), np.array([g.max(axis=0) for g in groups])
    below = (high[:, None] < low).any(axis=2)
    return bool((below | below.T | np.eye(len(groups), dtype=bool)).all())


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
