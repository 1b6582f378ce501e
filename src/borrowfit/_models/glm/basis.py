"""Columns on which sums of squares keep their digits, and the check for collinear ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import linalg

from borrowfit._linalg import require_usual_units

from .columns import gram_of, product, triangle_of

# Cross-products lose this factor in precision; past it a QR factorisation, which loses its square root, takes over.
_MAX_CONDITION = 1e6
# A column is collinear when less than this share of its length lies outside the span of those before it.
_COLLINEAR = 1e-11


@dataclass(frozen=True)
class Basis:
    """`columns` = design @ `to_terms`, so coefficients b on `columns` are `to_terms @ b` on the design."""

    columns: np.ndarray
    to_terms: np.ndarray
    gram: np.ndarray  # Of the free columns, with zeros for any others.
    shapes: np.ndarray | None = None  # Of any penalties. A penalised coefficient is the same on both axes.

    @property
    def free(self) -> np.ndarray:
        """A mask of the columns without a penalty."""
        return np.ones(len(self.gram), bool) if self.shapes is None else self.shapes.sum(axis=1) == 0

    def of_free(self, columns: np.ndarray) -> Basis:
        """For the free ones among `columns`, which are these or some of their rows."""
        square, share = np.ix_(self.free, self.free), len(columns) / len(self.columns)
        return Basis(np.asfortranarray(columns[:, self.free]), self.to_terms[square], self.gram[square] * share)

    def covariance(self, cov: np.ndarray) -> np.ndarray:
        """A covariance of coefficients on `columns`, carried to the design's."""
        cov = self.to_terms @ cov @ self.to_terms.T
        return (cov + cov.T) / 2


def stable_basis(x: np.ndarray, terms: Sequence[str], shapes: np.ndarray | None = None) -> Basis:
    """The design itself, uncopied, where it is well conditioned; otherwise orthonormal columns with the same span."""
    if shapes is not None:
        return _penalised_basis(x, terms, shapes)
    n, k = x.shape
    if n < k:
        raise ValueError(f"The model has {k} coefficients but only {n} rows (n_samples={n}). Use fewer terms.")
    gram = gram_of(x)
    length = np.sqrt(gram.diagonal())
    if np.all((length > 1e-50) & (length < 1e50)):
        spectrum = np.linalg.eigvalsh(gram / np.outer(length, length))
        if spectrum[0] * _MAX_CONDITION > spectrum[-1]:
            return Basis(x, np.eye(k), gram)
    triangle = triangle_of(x)
    for term, column in zip(terms, triangle.T, strict=True):
        require_usual_units(column, f"The term {term!r}")
    _refuse_collinear(triangle, terms)
    to_terms = linalg.solve_triangular(triangle, np.eye(k))
    return Basis(product(x, to_terms), to_terms, np.eye(k))


def _penalised_basis(x: np.ndarray, terms: Sequence[str], shapes: np.ndarray) -> Basis:
    """Penalised columns may repeat each other and outnumber the rows. Only the free ones are taken out of them."""
    free, to_terms = shapes.sum(axis=1) == 0, np.eye(len(terms))
    squares, gram = np.einsum("ij,ij->j", x, x), np.zeros_like(to_terms)
    if free.any():
        own = stable_basis(np.asfortranarray(x[:, free]), list(compress(terms, free)))
        cross = own.columns.T @ x
        slopes = np.linalg.solve(own.gram, cross)
        left = (squares - (cross * slopes).sum(axis=0))[~free]
        if not np.array_equal(own.to_terms, np.eye(free.sum())) or np.any(left * _MAX_CONDITION < squares[~free]):
            to_terms[free] = -own.to_terms @ slopes
            to_terms[np.ix_(free, free)] = own.to_terms
            x = product(x, to_terms)
        gram[np.ix_(free, free)] = own.gram
    return Basis(x, to_terms, gram, shapes)


def _refuse_collinear(triangle: np.ndarray, terms: Sequence[str]) -> None:
    size = np.abs(triangle).max(axis=0)
    for j, term in enumerate(terms):
        if size[j] == 0:
            raise ValueError(
                f"The term {term!r} is zero in every row, so it has no estimate. Remove it from the model."
            )
        if abs(triangle[j, j]) < _COLLINEAR * size[j]:
            share = np.abs(linalg.solve_triangular(triangle[:j, :j], triangle[:j, j])) * size[:j] / size[j]
            others = [terms[i] for i in np.flatnonzero(share > 1e-8).tolist()]
            raise ValueError(
                f"The term {term!r} is collinear with {others}: in these rows it is a linear combination of them, "
                "so their effects cannot be told apart. Remove one of them from the model."
            )
