"""A user's estimating function H(θ, y, X), affine in y: a = H(1) − H(0) and c = −H(0). Derivatives are numerical."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from borrowfit._data import Sample, Table
from borrowfit._sources.equations import Equations
from borrowfit._sources.study import Study

from .callables import call_on, visible_columns
from .kind import Anatomy, Bound, Kind

# A step moves the mean by this part of the response's size. The fifth root of machine precision suits the stencil.
_STEP = 1e-3
_STENCIL = ((-2, 1 / 12), (-1, -8 / 12), (1, 8 / 12), (2, -1 / 12))
# Relative sizes below this are rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class FunctionEquations(Equations):
    """u = H(`to_coef` @ θ) @ `mixing`. H always sees the whole frame, so that a fold is coded as the sample is."""

    function: Callable[..., Any]
    frame: pd.DataFrame
    unit: float  # The response at which H is read besides 0.
    root: np.ndarray
    to_coef: np.ndarray
    mixing: np.ndarray
    steps: np.ndarray  # Its columns are the changes of θ over which differences are taken.
    rows: np.ndarray | slice = field(default_factory=lambda: slice(None))

    def __len__(self) -> int:
        return len(self.frame.index[self.rows])

    def evaluate(self, theta: np.ndarray, y: np.ndarray | float) -> np.ndarray:
        n, k = len(self.frame), len(theta)
        with np.errstate(all="ignore"):
            values = call_on(self.function, self.frame, self.to_coef @ theta, np.full(n, y), self.frame.copy())
            if values.shape != (n, k) and not (k == 1 and values.shape == (n,)):
                raise ValueError(
                    f"The function must give a row for each person and a column for each coefficient, shape {(n, k)}, "
                    f"not {values.shape}."
                )
            return values.reshape(n, k)[self.rows] @ self.mixing

    def parts(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at_zero = self.evaluate(theta, 0.0)
        with np.errstate(invalid="ignore"):
            return (self.evaluate(theta, self.unit) - at_zero) / self.unit, -at_zero

    def _slopes(self, function: Callable[[np.ndarray], np.ndarray], theta: np.ndarray) -> np.ndarray:
        """The derivative in θ, along a new last axis."""

        def along_steps() -> Iterator[Any]:
            for step in self.steps.T:
                yield sum(weight * function(theta + multiple * step) for multiple, weight in _STENCIL)

        return np.stack(list(along_steps()), axis=-1) @ np.linalg.inv(self.steps)

    def jacobian(self, theta: np.ndarray, mu: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return self._slopes(lambda point: self.total(point, mu, weights), theta)

    def gradients(self, theta: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, c = self._slopes(lambda point: np.array([part @ direction for part in self.parts(point)]), theta)
        return a, c

    def hessian(self, theta: np.ndarray, direction: np.ndarray, mu: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def both_ways(step: np.ndarray) -> float:
            return direction @ (self.total(theta + step, mu, weights) + self.total(theta - step, mu, weights))

        steps, inverse = self.steps.T, np.linalg.inv(self.steps)
        centre, own = both_ways(np.zeros_like(theta)), [both_ways(step) for step in steps]
        second = np.diag(np.array(own) - centre)
        for i, j in zip(*np.triu_indices(len(theta), 1), strict=True):
            second[i, j] = second[j, i] = (both_ways(steps[i] + steps[j]) - own[i] - own[j] + centre) / 2
        return inverse.T @ second @ inverse

    def subset(self, rows: np.ndarray | slice) -> Self:
        return replace(self, rows=np.arange(len(self.frame))[self.rows][rows])

    def rebased(self, basis: np.ndarray) -> Self:
        steps = np.linalg.solve(basis, self.steps)
        return replace(
            self, root=self.root @ basis, to_coef=self.to_coef @ basis, mixing=self.mixing @ basis, steps=steps
        )


@dataclass(frozen=True)
class EquationKind(Kind):
    function: Callable[..., Any]
    columns: tuple[str, ...] | None  # What it reads; None for the internal model's covariates.

    def __str__(self) -> str:
        return f"estimating function {getattr(self.function, '__name__', type(self.function).__name__)}"

    @property
    def variables(self) -> tuple[str, ...]:
        return self.columns or ()

    def reads(self, sample: Sample) -> tuple[str, ...]:
        return visible_columns(self.columns, sample)

    def record(self) -> dict[str, Any]:
        return {"kind": "equation", "formula": None, "function": self.function, "columns": self.columns}

    def bind(self, study: Study, sample: Sample, table: Table) -> list[Bound]:
        theta, y, identity = study.report.coef, np.resize(sample.y, len(table)), np.eye(len(study.terms))
        size = float(np.sqrt(np.mean(y**2))) or 1.0
        frame, unit = table.frame(self.reads(sample)), 1.0 if sample.binary else size
        first_steps = np.diag(np.maximum(1e-6 * np.abs(theta), 1e-9))
        equations = FunctionEquations(self.function, frame, unit, identity, identity, identity, first_steps)
        a, c = _affine_parts(equations, theta, y)

        # Recombine the equations to look like a score, whatever their order and units: that leaves their roots alone.
        whiten = np.linalg.inv(_full_rank(a, "must each depend on y, and none may repeat the others") / np.sqrt(len(a)))
        a, c = a @ whiten, c @ whiten
        mean = (a * c).sum(axis=1) / (a * a).sum(axis=1).clip(np.finfo(float).tiny)
        for _ in range(2):
            root = -whiten.T @ equations.jacobian(theta, mean, None) / len(a)
            _full_rank(root, "must be smooth in the coefficients, and determine each of them")
            equations = replace(equations, steps=np.linalg.inv(root) * (_STEP * size))
        equations = replace(equations, root=root, mixing=whiten @ root)
        # The equations now look like a score, so raising every response alike moves θ by this.
        level = np.linalg.solve(root, a.mean(axis=0))
        anatomy = Anatomy(level, (frozenset(frame.columns),) * len(theta))
        return [Bound(equations, study.terms, study.report, np.arange(len(theta)), anatomy)]


def _affine_parts(equations: FunctionEquations, theta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """a and c, once they are seen to reproduce H at the observed responses."""
    observed = equations.evaluate(theta, y)
    if not np.isfinite(observed).all():
        raise ValueError("The function is NaN or infinite at the reported coefficients. Check their order and units.")
    a, c = equations.parts(theta)
    if np.isfinite(a).all():
        sloped = a * y[:, None]
        if (np.abs(sloped - c - observed) <= _ROUNDING * (np.abs(sloped) + np.abs(c)).max(axis=0)).all():
            return a, c
    raise ValueError(
        "The function is not affine in each row's own y, so its expectation is not its value at the mean. Quantile, "
        "robust and variance equations cannot be used; for a transformed response, transform it in your model too."
    )


def _full_rank(matrix: np.ndarray, requirement: str) -> np.ndarray:
    """The triangular factor of a matrix whose columns must be independent."""
    triangle = np.asarray(np.linalg.qr(matrix, mode="r"))
    square = triangle.shape[0] == triangle.shape[1]
    if not (square and (np.abs(triangle.diagonal()) > _ROUNDING * np.abs(triangle).max(axis=0)).all()):
        raise ValueError(f"On these rows, the function's equations {requirement}.")
    return triangle


def in_order(values: Any, terms: tuple[str, ...] | None, what: str) -> Any:
    """Name a sequence's values after `terms`, or theta0, theta1, ... Anything else is left as it is."""
    if (isinstance(values, pd.Series) and not isinstance(values.index, pd.RangeIndex)) or np.ndim(values) != 1:
        return values
    if terms is not None and len(values) != len(terms):
        raise ValueError(f"{what} must have a value for each of the {len(terms)} coefficients, not {len(values)}.")
    return dict(zip(terms or (f"theta{j}" for j in range(len(values))), values, strict=True))
