"""Symmetric matrices that may be singular, as where exact sources repeat each other, or nearly all zeros."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

# A direction with less than this share of the largest variance is rounding. Sums over a million rows keep about 13
# digits.
ROUNDING = 1e-12
# SciPy's sparse products win from this many columns, where at most this share of the values are not zero.
_LARGE, _SPARSE = 100, 0.02

type Matrix = np.ndarray | sparse.csr_array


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


def compact(x: Matrix) -> Matrix:
    """Without its zeros, if it is wide and nearly all zeros, as the columns of many groups are."""
    if not isinstance(x, np.ndarray) or x.shape[1] < _LARGE or not len(x):
        return x
    some = x[:: len(x) // 64 | 1]
    if np.count_nonzero(some) > _SPARSE * some.size:
        return x
    columns, rows = np.divmod(np.flatnonzero(x.T != 0), len(x))
    return sparse.csr_array((x[rows, columns], (rows, columns)), x.shape)


def multiplied(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left` @ `right`, which skips the zeros of a large one that has little else."""
    if left.ndim < 2 or right.ndim < 2 or min(*left.shape, *right.shape) < _LARGE:
        return left @ right
    product = compact(left) @ compact(right)
    return product if isinstance(product, np.ndarray) else product.toarray()


def carried(loadings: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The covariance of these combinations."""
    return multiplied(multiplied(loadings, covariance), loadings.T)


def _large_diagonal(matrix: np.ndarray) -> bool:
    """Groups that share no rows give such matrices, whose factorisations LAPACK would still pay for in full."""
    return len(matrix) >= _LARGE and np.count_nonzero(matrix != 0) == np.count_nonzero(matrix.diagonal())


def eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric matrix's eigenvalues, in increasing order, and its eigenvectors."""
    if not _large_diagonal(matrix):
        values, vectors = np.linalg.eigh(matrix)
        return values, vectors
    order = np.argsort(matrix.diagonal())
    return matrix.diagonal()[order], np.eye(len(matrix))[order].T


def inverted(matrix: np.ndarray) -> np.ndarray:
    return np.diag(1 / matrix.diagonal()) if _large_diagonal(matrix) else np.linalg.inv(matrix)


def whitening(matrix: np.ndarray, size: float = 0.0) -> Whitening:
    """Of a matrix whose axes are of like scale. `size` is a variance beside which all of it may be rounding."""
    values, vectors = eigen(matrix)
    kept = values > ROUNDING * values.max(initial=size)
    vectors, roots = vectors[:, kept], np.sqrt(values[kept])
    return Whitening(vectors / roots, vectors * roots)


def unit_free_whitener(matrix: np.ndarray) -> np.ndarray:
    """`whiten` for axes in any units."""
    scales = scales_of(matrix)
    return whitening(matrix / np.outer(scales, scales)).whiten / scales[:, None]


def scales_of(matrix: np.ndarray) -> np.ndarray:
    """The roots of the diagonal, and 1 where that is zero."""
    scales = np.sqrt(np.abs(matrix.diagonal()))
    return np.where(scales > 0, scales, 1)


def require_usual_units(values: np.ndarray, name: str) -> np.ndarray:
    """Their squares and cubes, and a coefficient's variance, must neither overflow nor vanish."""
    size = max(float(values.max()), -float(values.min()))
    if size and not 1e-100 <= size <= 1e100:
        raise ValueError(f"{name} has numbers too {'small' if size < 1 else 'large'}. Change their units.")
    return values


def solve_symmetric(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By a pseudo-inverse of the positive semidefinite `matrix` that does not depend on its units."""
    if len(matrix) >= _LARGE and right.size and not _large_diagonal(matrix):
        scales = scales_of(matrix)
        unit = matrix / np.outer(scales, scales)
        root, failed = lapack.dpotrf(unit)
        # Far from singular, Cholesky's factor gives the same answer in a tenth of the time.
        if not failed and lapack.dpocon(root, np.linalg.norm(unit, 1))[0] > 1e4 * ROUNDING:
            return (lapack.dpotrs(root, (right.T / scales).T)[0].T / scales).T
    whiten = unit_free_whitener(matrix)
    return multiplied(whiten, multiplied(whiten.T, right))


def pseudo_inverse(matrix: np.ndarray) -> np.ndarray:
    """That of `solve_symmetric`."""
    return solve_symmetric(matrix, np.eye(len(matrix)))


def square_root(matrix: np.ndarray) -> np.ndarray:
    """The symmetric one, which varies smoothly with the positive semidefinite `matrix`, singular or not."""
    values, vectors = eigen(matrix)
    return multiplied(vectors * np.sqrt(values.clip(0)), vectors.T)


def clipped_ratio(part: np.ndarray, whole: Whitening, low: float, high: float) -> np.ndarray:
    """`part` times the inverse of the whole, with its eigenvalues held between `low` and `high`."""
    shares, axes = eigen(carried(whole.whiten.T, part))
    return multiplied(multiplied(whole.colour, axes) * shares.clip(low, high), multiplied(whole.whiten, axes).T)


def at_least(covariance: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """In each direction, the larger of the two."""
    both = floor + covariance
    return covariance + multiplied(clipped_ratio(floor - covariance, whitening(both), 0, 1), both)
