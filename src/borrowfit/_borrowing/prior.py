"""How far apart two real populations are expected to be, in units of the study's own standard errors.

The shift between them is normal, with variance t in every direction and c more along some: the overall level alone, or
the level and the terms of one variable, or all of one source. t and c have the heavy-tailed distributions below.
bench/studies/real_sources.py set their constants, on the pairs of populations that it marks as such.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from borrowfit._linalg import Whitening, block_diagonal, whitening

from .binding import Reported
from .gap import Gap


class Ladder(NamedTuple):
    variances: np.ndarray
    log_masses: np.ndarray

    @classmethod
    def of(cls, masses: dict[float, float], vast: float, chance: float = 1.0) -> "Ladder":
        """The rest is `vast`, so that a value which is wrong by any amount leaves the fit alone."""
        masses = masses | dict.fromkeys((1e6, 1e9, 1e12), vast / 3)
        return cls(np.array(list(masses), float), np.log(chance * np.array(list(masses.values()))))


EVERYWHERE = Ladder.of({1: 0.52, 2: 0.40, 4: 0.06, 16: 0.015, 240: 0.004, 1e4: 0.0007}, vast=0.0003)
# Half the time only the level strays, and otherwise one variable or one source does.
_LEVEL = Ladder.of({0: 0.53, 4: 0.12, 16: 0.08, 240: 0.1, 1e4: 0.1}, vast=0.07, chance=0.5)
_FAR = Ladder.of({8: 0.55, 40: 0.25, 240: 0.1, 1e4: 0.05}, vast=0.05, chance=0.5)


class Stray(NamedTuple):
    """Directions in which the shift may be larger, with its further variance there and the chance of each."""

    directions: np.ndarray
    ladder: Ladder


class Prior(NamedTuple):
    """The shift is `root` @ ξ, and the directions are those of ξ."""

    root: np.ndarray
    strays: list[Stray]


def prior_for(gap: Gap, sources: list[Reported]) -> Prior:
    """Directions are spaces of functions of the covariates, so units, centring and reference levels play no part."""
    scale = gap.own if gap.scale is None else gap.scale
    axes = [whitening(scale[np.ix_(source.at, source.at)]) for source in sources]
    root = np.zeros((len(scale), sum(axis.colour.shape[1] for axis in axes)))
    root[np.concatenate([source.at for source in sources])] = block_diagonal(*(axis.colour for axis in axes))
    levels, far, first = [], [], 0
    for source, axis in zip(sources, axes, strict=True):
        place = np.eye(root.shape[1], axis.colour.shape[1], -first)
        level, by_variable = _directions(source, gap.to_terms[np.ix_(source.at, source.at)], axis)
        levels.append(place @ level)
        far += [place @ directions for directions in by_variable] + [place] * (len(sources) > 1)
        first += place.shape[1]
    each = _FAR._replace(log_masses=_FAR.log_masses - np.log(max(1, len(far))))
    return Prior(root, [Stray(np.hstack(levels), _LEVEL), *(Stray(directions, each) for directions in far)])


def _directions(source: Reported, to_terms: np.ndarray, axes: Whitening) -> tuple[np.ndarray, list[np.ndarray]]:
    """Those of the level, and of each variable."""
    # Column j is a change in the jth value alone, and the way that the study's estimate of it errs.
    changes, errors = axes.whiten.T @ np.linalg.inv(to_terms), axes.colour.T @ to_terms.T
    level = _orthonormal(changes @ source.level[:, None]) if source.level.any() else changes[:, :0]
    by_variable = []
    # Variables that only appear together count once.
    variables = frozenset().union(*source.variables)
    for own in sorted({tuple(name in names for names in source.variables) for name in variables}):
        if all(own) and source.level.any():
            continue
        involved = set(compress(source.variables, own))
        # Centring moves a term into those that it contains.
        margins = np.array([any(names <= larger for larger in involved) for names in source.variables])
        moved = changes[:, margins]
        # Without an intercept the level is spread over a factor's terms, but is no part of that factor's effect.
        if source.level[~margins].any():
            moved = np.column_stack([moved, changes @ source.level])
        contrasts = errors[:, list(own)] @ null_space(source.level[None, list(own)])
        by_variable.append(np.hstack([_orthonormal(moved), _orthonormal(contrasts)]))
    return level, by_variable


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return np.linalg.qr(columns)[0]
