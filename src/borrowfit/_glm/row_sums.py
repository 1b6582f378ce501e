"""The Python door to the fused pass: a likelihood, with or without moment constraints, and its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._native import cpu
from .families import Family

Curvature = Literal["observed", "expected", "outer"]

_fused = cpu.load("_glm.fused")
_CURVATURES = ("observed", "expected", "outer")
_MODELS = (
    ("gaussian", "identity"),
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    ("binomial", "log"),
    ("poisson", "log"),
    ("gamma", "log"),
    ("gamma", "inverse"),
)
# Chunks are summed apart and then added in order, so the thread count cannot change a result.
_CHUNK = 8192
# Multiplications between returns to Python, where Ctrl-C lands: a fraction of a second on the baseline build.
_WORK_PER_CALL = 2**30


@dataclass(frozen=True)
class Observations:
    """The rows of a GLM. Without `y` they are reference rows, which add no likelihood."""

    x: np.ndarray
    y: np.ndarray | None
    family: Family
    offset: np.ndarray | None = None
    weights: np.ndarray | None = None

    def thinned(self, step: int) -> "Observations":
        """Every `step`-th row."""
        y, offset, weights = (v if v is None else v[::step].copy() for v in (self.y, self.offset, self.weights))
        return Observations(np.asfortranarray(self.x[::step]), y, self.family, offset, weights)


@dataclass(frozen=True)
class Constraint:
    """The score u = g (μ − π) π′/V(π) of another GLM with mean π on the same rows."""

    g: np.ndarray
    family: Family
    offset: np.ndarray | None = None


@dataclass(frozen=True)
class RowSums:
    """`value` is not finite outside a link's domain. `pearson` is filled for the families with a dispersion."""

    value: float
    pearson: float
    gradient: np.ndarray
    hessian: np.ndarray


def row_sums(
    sample: Observations,
    point: np.ndarray,
    constraints: Sequence[Constraint] = (),
    *,
    dispersion: float = 1.0,
    curvature: Curvature = "observed",
    n_threads: int = 1,
) -> RowSums:
    """Σ log f(y | x; β) − Σ log(1 − λᵀu) at `point` = (β, λ₁, θ₁, λ₂, θ₂, ...).

    The "expected" curvature drops terms in a residual. "outer" sums the outer products of the scores instead.
    """
    n, size = len(sample.x), len(point)
    predictors: list[tuple] = [(sample.x, sample.offset, _model(sample.family))]
    for constraint in constraints:
        predictors.append((constraint.g, None, 0))
        predictors.append((None, constraint.offset, _model(constraint.family)))
    # At a solution the masses 1 / (n (1 − λᵀu)) add up to one, so none is above it.
    floor = 1 / n
    rows_per_call = _CHUNK * max(n_threads, _WORK_PER_CALL // (_CHUNK * (size**2 + 100)))
    sums = np.zeros(2 + size + size**2)
    for first in range(0, n, rows_per_call):
        stop = min(n, first + rows_per_call)
        out = np.empty((-((first - stop) // _CHUNK), len(sums)))
        _fused.sum_chunks(
            predictors, sample.y, sample.weights, point, 1 / dispersion, floor, _CURVATURES.index(curvature),
            first, stop, _CHUNK, out, min(n_threads, len(out)),
        )  # fmt: skip
        with np.errstate(invalid="ignore", over="ignore"):
            sums += out.sum(axis=0)
    return RowSums(sums[0], sums[1], sums[2 : 2 + size], sums[2 + size :].reshape(size, size))


def _model(family: Family) -> int:
    return _MODELS.index((family.name, family.link.name))
