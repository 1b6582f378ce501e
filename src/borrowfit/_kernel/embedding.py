"""From the user's covariates to the space that is smoothed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from borrowfit._data import CovariateSpec, Table
from borrowfit._sampling.sampling import Sampling
from borrowfit._sums.cloud import Cloud
from borrowfit._sums.kernels import Kernel

from .smoothers import Space

_STEP = 1e-5  # in standard deviations: the cube root of machine precision balances truncation against rounding


@dataclass(frozen=True, eq=False)
class Embedding:
    spec: CovariateSpec
    transformer: Any  # fitted, or None
    named: bool  # whether the transformer sees a frame
    names: tuple[str, ...]  # of the smoothed columns, in the user's order
    columns: np.ndarray  # and where each of those stands in the space
    steps: tuple[float, ...] = ()  # for central differences of the transformer, along each continuous covariate

    def points(self, table: Table, copy: bool = False) -> np.ndarray:
        if self.transformer is not None:
            return self._transformed(self.spec.matrix(table, copy=True))
        points = self.spec.matrix(table, copy=copy)
        # The sums need a continuous column, and a constant one changes nothing.
        return points if self.spec.n_continuous else np.column_stack([np.zeros(len(points)), points])

    @property
    def variables(self) -> list[set[str]]:
        """For each name, the columns of the data that it can depend on."""
        read = {name: set(c.factor.variables) for name, c in zip(self.spec.names, self.spec.codings, strict=True)}
        return [read[name] if self.transformer is None else set().union(*read.values()) for name in self.names]

    def pull_back(self, table: Table, slopes: np.ndarray) -> np.ndarray:
        """From slopes along the smoothed columns to slopes along the continuous covariates."""
        p = self.spec.n_continuous
        if self.transformer is None:
            return slopes[:, :p] * self.spec.term_slopes(table)
        matrix, result = self.spec.matrix(table), np.empty((len(table), p))
        for axis, step in enumerate(self.steps):
            above, below = (matrix + sign * step * (np.arange(matrix.shape[1]) == axis) for sign in (1, -1))
            change = self._transformed(above) - self._transformed(below)
            result[:, axis] = (slopes * change).sum(axis=1) / (above - below)[:, axis]
        return result * self.spec.term_slopes(table)

    def _transformed(self, matrix: np.ndarray) -> np.ndarray:
        return _as_points(self.transformer.transform(_as_given(self.spec, matrix, self.named)))


@dataclass(frozen=True, eq=False)
class Training:
    """The rows of a fit, and how to embed them."""

    spec: CovariateSpec
    table: Table
    y: np.ndarray
    transformer: Any
    kernel: Kernel
    standardize: bool
    n_threads: int | None
    sampling: Sampling

    def embed(self, rows: np.ndarray | None = None) -> tuple[Embedding, Space]:
        """Fit the transformer, if any, to these rows or to all."""
        spec, table = self.spec, self.table if rows is None else self.table.take(rows)
        sampling = self.sampling if rows is None else self.sampling.take(rows)
        categoricals = spec.categoricals if self.transformer is None else ()
        if self.transformer is None:
            order = np.argsort(spec.positions)
            names = tuple(spec.names[i] for i in order)
            embedding = Embedding(spec, None, table.named, names, order + (spec.n_continuous == 0))
            points = embedding.points(table, copy=True)
        else:
            matrix = spec.matrix(table, copy=True)
            steps = tuple(_STEP * Cloud(matrix, self.n_threads).spread[: spec.n_continuous])
            given = _as_given(spec, matrix, table.named)
            fitted = _fitted(self.transformer, given, self.y if rows is None else self.y[rows], sampling.weights)
            points = _as_points(fitted.transform(given))
            columns = np.arange(points.shape[1])
            embedding = Embedding(spec, fitted, table.named, tuple(f"u{i}" for i in columns), columns, steps)
        levels, ordered = tuple(len(c.levels) for c in categoricals), tuple(c.ordered for c in categoricals)
        cloud, drawn = Cloud(points, self.n_threads), (sampling.weights, sampling.clusters)
        return embedding, Space.of(cloud, self.kernel, levels, ordered, self.standardize, *drawn)

    def detached(self) -> Training:
        """A copy that shares no memory with the user's data or transformer."""
        names = dict.fromkeys(name for coding in self.spec.codings for name in coding.factor.variables)
        table = Table(self.table.frame(names), tuple(names), self.table.named)
        return replace(self, table=table, y=self.y.copy(), transformer=clone(self.transformer))


def _fitted(transformer: Any, given: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
    if weights is None:
        return clone(transformer).fit(given, y)
    if not has_fit_parameter(transformer, "sample_weight"):
        raise ValueError(
            f"The transformer {type(transformer).__name__} takes no sample_weight, so it would ignore the weights. "
            "Use one that does, such as bf.SIR, or transform the columns before the fit."
        )
    return clone(transformer).fit(given, y, sample_weight=weights)


def _as_given(spec: CovariateSpec, matrix: np.ndarray, named: bool) -> Any:
    """The covariates in the user's order, with categories as labels."""
    if not (named or spec.categoricals):
        return matrix
    columns: list[Any] = list(matrix.T)
    for i, categorical in enumerate(spec.categoricals, spec.n_continuous):
        columns[i] = pd.Categorical.from_codes(columns[i].astype(int), list(categorical.levels), categorical.ordered)
    return pd.DataFrame({spec.names[i]: columns[i] for i in np.argsort(spec.positions)})


def _as_points(transformed: Any) -> np.ndarray:
    points = np.array(transformed.toarray() if sparse.issparse(transformed) else transformed, dtype=float, order="C")
    if points.ndim != 2 or not points.size or not np.isfinite(points).all():
        raise ValueError(
            "The transformer must return a finite two-dimensional array. Check it on the covariates alone."
        )
    return points
