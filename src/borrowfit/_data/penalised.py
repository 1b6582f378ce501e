"""The columns of `s(...)`, and how a design tells a fit which columns are penalised."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from borrowfit import _progress
from borrowfit._linalg import consecutive, require_usual_units
from borrowfit._models.glm import pieces_of
from borrowfit._models.smooths import LocalDesign, Splines
from borrowfit._models.smooths.thin_plate import ThinPlate, distinct_values

from .coding import Coding, LevelCoding, learn_coding, values_of
from .columns import Labels, as_numbers
from .factors import Factor
from .table import Table

# For each row, roughly: to learn a smooth, and again to write its columns.
_NANOSECONDS = 40.0


@dataclass(frozen=True, eq=False)
class PenalisedTerm:
    """Its penalty is λ Σ weights · β², over these columns of the design. A weight of 0 leaves a column free."""

    name: str
    columns: np.ndarray
    weights: np.ndarray
    smooth: bool


class Curve(NamedTuple):
    name: str
    level: int | None  # Its place among the levels of `by`, if that is a factor.
    basis: np.ndarray  # (spline, column)
    weights: np.ndarray

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}[{j + 1}]" for j in range(len(self.weights)))


@dataclass(frozen=True, eq=False)
class SmoothCoding:
    """Each curve is centred, and its first column is the straight line."""

    factor: Factor
    splines: Splines
    by: Coding | None  # The coding of that variable, if there is one.
    curves: tuple[Curve, ...]
    spans_intercept = False

    def names(self, reduced: bool) -> tuple[str, ...]:
        return tuple(name for curve in self.curves for name in curve.names)

    def columns(self, table: Table, reduced: bool, out: np.ndarray | None = None) -> list[np.ndarray]:
        """Those of `out`, which is filled a few rows at a time."""
        x, by = _argument(self.factor, table), _by_values(self.by, table)
        out = np.empty((len(x), len(self.names(reduced))), order="F") if out is None else out
        design, places = LocalDesign([(self.splines.margin(0),)]), consecutive(len(c.weights) for c in self.curves)
        for (curve, place), rows in product(zip(self.curves, places, strict=True), pieces_of(len(x))):
            out[rows, place] = design.times(x[rows, None], curve.basis)
            if by is not None:
                out[rows, place] *= (by[rows] if curve.level is None else by[rows] == curve.level)[:, None]
            _progress.advance(_NANOSECONDS * len(x[rows]) / len(self.curves))
        return list(out.T)


def learn_smooths(factors: Sequence[Factor], table: Table) -> dict[Factor, SmoothCoding]:
    """Once a variable has a curve for every row, its curves by level are differences from the reference level's."""
    codings: dict[Factor, SmoothCoding] = {}
    covered: set[Any] = set()
    seen: dict[tuple, Factor] = {}
    _progress.expect(2 * _NANOSECONDS * len(table) * len(factors))
    for factor in sorted(factors, key=lambda factor: len(factor.parts)):
        x, *others = factor.parts
        if (first := seen.setdefault(tuple(part.key for part in factor.parts), factor)) != factor:
            raise ValueError(f"{first.name} and {factor.name} are the same curve. Keep one of them.")
        by = learn_coding(others[0], table, boolean_levels=True) if others else None
        codings[factor] = _learn_smooth(factor, by, x.key in covered, table)
        _progress.advance(_NANOSECONDS * len(table))
        if by is None or isinstance(by, LevelCoding):
            covered.add(x.key)
    return codings


def _learn_smooth(factor: Factor, by: Coding | None, differences: bool, table: Table) -> SmoothCoding:
    variable, values = factor.parts[0].name, _by_values(by, table)
    x = require_usual_units(_argument(factor, table), factor.name)
    distinct = distinct_values(x)
    if len(distinct) < 3:
        raise ValueError(
            f"{factor.name} needs at least 3 different values of {variable}, and has {len(distinct)}. "
            f"Write {variable} without s()."
        )
    plate = ThinPlate.on(distinct, factor.size)
    groups: dict[str, int | None] = {factor.name: None}
    if isinstance(by, LevelCoding):
        prefix = "T." if differences else ""
        groups = {f"{factor.name}[{prefix}{level}]": by.levels.index(level) for level in by.kept(differences)}
    curves = []
    for name, level in groups.items():
        weights = np.ones(len(x)) if values is None else values**2 if level is None else (values == level) * 1.0
        curves.append(Curve(name, level, *plate.diagonalised(x, weights)))
        if not len(curves[-1].weights):
            raise ValueError(
                f"{name} needs at least 3 different values of {variable} in the rows that it applies to. "
                "Merge rare levels, or write a product without s()."
            )
    return SmoothCoding(factor, plate.splines, by, tuple(curves))


def _argument(factor: Factor, table: Table) -> np.ndarray:
    variable = factor.parts[0]
    values = values_of(variable, table)
    if isinstance(values, Labels) and any(isinstance(level, str) for level in values.levels):
        raise TypeError(
            f"{factor.name} needs numbers, but {variable.name!r} holds labels. Convert it with pd.to_numeric, or for "
            f"a factor write {variable.name} or ridge({variable.name})."
        )
    return as_numbers(values, variable.name)


def _by_values(by: Coding | None, table: Table) -> np.ndarray | None:
    if by is None:
        return None
    return by.codes(table) if isinstance(by, LevelCoding) else by.columns(table, False)[0]
