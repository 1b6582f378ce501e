"""What a fit remembers about each factor, so that new rows are coded the same way."""

import warnings
from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError

from .columns import NO_LEVEL, Column, Labels, as_labels, as_numbers, find_level, listing
from .expressions import evaluate, require_finite
from .factors import Factor
from .identifiers import refuse_contrasts_of_identifier, refuse_identifier
from .table import Table

# Text with more distinct values than this, mostly numerals, is a numeric column that was read as text.
_MAX_NUMERAL_LEVELS = 12


@dataclass(frozen=True)
class NumberCoding:
    factor: Factor
    indicator: bool = False  # Known to hold only 0 and 1.
    spans_intercept = False

    def names(self, reduced: bool) -> tuple[str, ...]:
        return (self.factor.name,)

    def columns(self, table: Table, reduced: bool) -> list[np.ndarray]:
        return [as_numbers(values_of(self.factor, table), self.factor.name)]


@dataclass(frozen=True)
class LevelCoding:
    """One indicator per level. The reduced form leaves out the reference."""

    factor: Factor
    levels: tuple[Any, ...]
    reference: Any
    ordered: bool = False
    spans_intercept = True

    def kept(self, reduced: bool) -> tuple[Any, ...]:
        return tuple(level for level in self.levels if not (reduced and level == self.reference))

    def names(self, reduced: bool) -> tuple[str, ...]:
        return tuple(f"{self.factor.name}[{'T.' if reduced else ''}{level}]" for level in self.kept(reduced))

    def codes(self, table: Table) -> np.ndarray:
        return as_labels(values_of(self.factor, table)).recode(self.levels, self.factor.name)

    def columns(self, table: Table, reduced: bool) -> list[np.ndarray]:
        codes = self.codes(table)
        return [codes == self.levels.index(level) for level in self.kept(reduced)]


@dataclass(frozen=True, eq=False)
class BasisCoding:
    """Splines, polynomials and other contrasts, which formulaic computes. `specs` holds its full and reduced forms."""

    factor: Factor
    specs: tuple[Any, Any]

    @property
    def spans_intercept(self) -> bool:
        return len(self.names(reduced=True)) < len(self.names(reduced=False))

    def names(self, reduced: bool) -> tuple[str, ...]:
        names = self.specs[reduced].column_names[int(reduced) :]
        return tuple(self.factor.name + name.rpartition(")")[2] if self.factor.basis else name for name in names)

    def columns(self, table: Table, reduced: bool) -> list[np.ndarray]:
        matrix = np.asarray(_materialize(self.specs[reduced], self.factor, table), dtype=float)
        return list(require_finite(matrix[:, int(reduced) :], self.factor.name).T)


Coding = NumberCoding | LevelCoding | BasisCoding


def values_of(factor: Factor, table: Table) -> Column:
    if factor.tree is not None:
        return evaluate(factor.tree, table, factor.name)
    columns = learn_coding(factor, table).columns(table, reduced=False)
    if len(columns) != 1:
        raise ValueError(f"{factor.name} gives {len(columns)} columns where one is needed.")
    return columns[0]


def learn_coding(factor: Factor, table: Table, *, boolean_levels: bool = False) -> Coding:
    """Decide from the rows how to code a factor. Levels that no row has are left out."""
    if factor.tree is None:
        refuse_contrasts_of_identifier(factor, table)
        full, reduced = (_materialize(f"{one} + {{{_source(factor)}}}", factor, table).model_spec for one in "01")
        return BasisCoding(factor, (full, reduced))
    if table.array is not None and factor.tree[0] == "column" and not factor.categorical:
        return NumberCoding(factor)
    values = values_of(factor, table)
    if not (factor.categorical or (isinstance(values, Labels) and (boolean_levels or not values.boolean))):
        return NumberCoding(factor)
    labels = as_labels(values)
    levels = labels.observed()
    if not (factor.categorical or labels.declared) and len(levels) > _MAX_NUMERAL_LEVELS:
        _refuse_numerals(factor, levels)
    refuse_identifier(factor.name, len(levels), len(labels))
    if factor.levels is not None:
        labels.recode(factor.levels, factor.name)
        levels = tuple(level for level in factor.levels if level in levels)
    reference = levels[0] if factor.reference is None else find_level(factor.reference, levels)
    if factor.by_position and reference not in levels[factor.reference - 1 : factor.reference]:
        raise ValueError(
            f"In {factor.name}, R takes {factor.reference} as a position, not a level. Put the level in quotes, "
            f"choosing among {listing(levels)}."
        )
    reference = factor.reference if reference is NO_LEVEL else reference
    return LevelCoding(factor, levels, reference, labels.ordered)


def _refuse_numerals(factor: Factor, levels: tuple[Any, ...]) -> None:
    numerals = pd.Series(levels, dtype=object).str.fullmatch(r"\s*[-+]?[\d.,]+\s*").to_numpy(dtype=bool)
    if numerals.mean() > 0.5:
        others = [level for level, numeral in zip(levels, numerals, strict=True) if not numeral]
        raise ValueError(
            f"{factor.name!r} holds numbers as text{f', beside {listing(others, 4)}' if others else ''}. Convert it "
            "with pd.to_numeric, or with .astype('category') if its values are labels."
        )


def _source(factor: Factor) -> str:
    """The code for formulaic to run. An allow-listed basis is rewritten from its checked constants alone."""
    if factor.basis is None:
        return factor.name
    function, _, *options = factor.basis
    return f"{function}(x, {', '.join(f'{option}={value!r}' for option, value in options)})"


def _materialize(spec: Any, factor: Factor, table: Table) -> Any:
    if factor.basis is None:
        frame = table.frame(factor.variables)
    else:
        frame = pd.DataFrame({"x": as_numbers(evaluate(factor.basis[1], table, factor.name), factor.name)})
    if isinstance(spec, str):
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].cat.remove_unused_categories()
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            return formulaic.model_matrix(spec, frame, context={}, output="numpy", na_action="ignore")
    except DataMismatchWarning as error:
        raise ValueError(f"{factor.name} has an unseen level. Recode or remove those rows. {error}") from None
    except FormulaicError as error:
        raise ValueError(f"Cannot compute {factor.name}: {error}") from None
