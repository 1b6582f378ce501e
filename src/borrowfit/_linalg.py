"""Small symmetric matrices that may be singular, as they are where exact sources repeat each other."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

# A direction with less than this share of the largest variance is rounding. Sums over a million rows keep about 13
# digits.
ROUNDING = 1e-12


class Whitening(NamedTuple):
    """For the directions in which a matrix M is not null: `whiten`ᵀ M `whiten` = I, and `colour` `colour`ᵀ = M."""

    whiten: np.ndarray
    colour: np.ndarray


def consecutive(sizes: Iterable[int]) -> list[slice]:
    """The places of parts of these sizes in one vector."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def block_diagonal(*blocks: np.ndarray) -> np.ndarray:
    """SciPy's takes longer than a pass over a small study."""
    rows, columns = (consecutive(block.shape[axis] for block in blocks) for axis in (0, 1))
    matrix = np.zeros((rows[-1].stop, columns[-1].stop))
    for down, across, block in zip(rows, columns, blocks, strict=True):
        matrix[down, across] = block
    return matrix


def whitening(matrix: np.ndarray, size: float = 0.0) -> Whitening:
    """Of a matrix whose axes are of like scale. `size` is a variance beside which all of it may be rounding."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > ROUNDING * values.max(initial=size)
    return Whitening(vectors[:, kept] / np.sqrt(values[kept]), vectors[:, kept] * np.sqrt(values[kept]))


def unit_free_whitener(matrix: np.ndarray) -> np.ndarray:
    """`whiten` for axes in any units."""
    scales = scales_of(matrix)
    return whitening(matrix / np.outer(scales, scales)).whiten / scales[:, None]


def scales_of(matrix: np.ndarray) -> np.ndarray:
    """The roots of the diagonal, and 1 where that is zero."""
    scales = np.sqrt(np.abs(matrix.diagonal()))
    return np.where(scales > 0, scales, 1)


def solve_symmetric(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By a pseudo-inverse of the positive semidefinite `matrix` that does not depend on its units."""
    whiten = unit_free_whitener(matrix)
    return whiten @ (whiten.T @ right)


def square_root(matrix: np.ndarray) -> np.ndarray:
    """The symmetric one, which varies smoothly with the positive semidefinite `matrix`, singular or not."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(values.clip(0))) @ vectors.T


def clipped_ratio(part: np.ndarray, whole: Whitening, low: float, high: float) -> np.ndarray:
    """`part` times the inverse of the whole, with its eigenvalues held between `low` and `high`."""
    shares, axes = np.linalg.eigh(whole.whiten.T @ part @ whole.whiten)
    return (whole.colour @ axes * shares.clip(low, high)) @ (whole.whiten @ axes).T


def at_least(covariance: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """In each direction, the larger of the two."""
    return covariance + clipped_ratio(floor - covariance, whitening(floor + covariance), 0, 1) @ (floor + covariance)
