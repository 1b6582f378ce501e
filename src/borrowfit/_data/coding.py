"""What a fit remembers about each factor, so that new rows are coded the same way."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor as FormulaicFactor
from formulaic.parser.types import Term

from borrowfit._linalg import require_usual_units

from .columns import NO_LEVEL, Column, Labels, as_labels, as_numbers, listing
from .expressions import evaluate, require_finite
from .factors import QUOTED, Factor
from .identifiers import refuse_contrasts_of_identifier, refuse_identifier
from .intervals import find_printed_level
from .rewriting import frozen
from .rowwise import is_plain_transform, is_row_wise
from .spline_syntax import SPLINE_CALL
from .splines import Spline
from .table import Table, as_table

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
    """Polynomials and other contrasts, which formulaic computes. `specs` holds its full and reduced forms."""

    factor: Factor
    specs: tuple[Any, Any]

    @property
    def spans_intercept(self) -> bool:
        return len(self.names(reduced=True)) < len(self.names(reduced=False))

    def names(self, reduced: bool) -> tuple[str, ...]:
        names = self.specs[reduced].column_names[int(reduced) :]
        return tuple(self.factor.name + name.removeprefix(_source(self.factor)) for name in names)

    def columns(self, table: Table, reduced: bool) -> list[np.ndarray]:
        matrix = _numbers(self.specs[reduced], self.factor, _frame(self.factor, table))
        return list(require_finite(matrix[:, int(reduced) :], self.factor.name).T)


@dataclass(frozen=True)
class SplineCoding:
    """Where the columns span the intercept, the reduced form leaves out the first."""

    factor: Factor
    variable: NumberCoding | BasisCoding
    spline: Spline

    @property
    def spans_intercept(self) -> bool:
        return self.spline.spans_intercept

    def names(self, reduced: bool) -> tuple[str, ...]:
        """As R gives them for ns and rcs, and formulaic for the others."""
        function, width = self.spline.function, self.spline.width
        if function == "rcs":
            ends = [self.factor.variables[0] + "'" * j for j in range(width)]
        elif function == "ns":
            ends = [str(j + 1) for j in range(width)] if width > 1 else [""]
        else:
            ends = [f"[{j + 1 - self.spline.intercept}]" for j in range(width)]
        return tuple(self.factor.name + end for end in ends[int(reduced) :])

    def columns(self, table: Table, reduced: bool) -> list[np.ndarray]:
        (x,) = self.variable.columns(table, False)
        with _blaming(self.factor):
            values = self.spline.at(x)
        return list(require_finite(values[:, int(reduced) :], self.factor.name).T)


Basis = BasisCoding | SplineCoding
type Coding = NumberCoding | LevelCoding | Basis


def values_of(factor: Factor, table: Table) -> Column:
    if factor.tree is not None:
        return evaluate(factor.tree, table, factor.name)
    return _unlisted_values(factor, table)


def learn_coding(factor: Factor, table: Table, *, boolean_levels: bool = False) -> Coding:
    """Decide from the rows how to code a factor. Levels that no row has are left out."""
    if factor.spline:
        return learn_spline(factor, table)
    if factor.key is None:
        factor = frozen(factor, _frame(factor, table))
    if factor.tree is None:
        refuse_contrasts_of_identifier(factor, table)
        basis = _learn_basis(factor, table)
        _require_row_wise(basis, table)
        return basis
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
    reference = levels[0] if factor.reference is None else find_printed_level(factor.reference, levels)
    if factor.by_position and reference not in levels[factor.reference - 1 : factor.reference]:
        raise ValueError(
            f"In {factor.name}, R takes {factor.reference} as a position, not a level. Put the level in quotes, "
            f"choosing among {listing(levels)}."
        )
    reference = factor.reference if reference is NO_LEVEL else reference
    return LevelCoding(factor, levels, reference, labels.ordered)


def learn_spline(factor: Factor, table: Table) -> SplineCoding:
    if factor.spline and factor.spline.computed:
        factor = frozen(factor, _frame(factor, table))
    assert factor.spline
    if factor.spline.computed:
        raise ValueError(f"Cannot compute the options of {factor.name}. Write them as numbers, as in knots=c(40, 60).")
    part = factor.parts[0]
    variable = learn_coding(part, table) if part.tree is None else NumberCoding(part)
    if not isinstance(variable, NumberCoding | BasisCoding) or len(variable.names(False)) != 1:
        raise ValueError(f"{factor.name} needs one column of numbers, which {part.name} is not.")
    x = require_usual_units(variable.columns(table, False)[0], factor.name)
    with _blaming(factor):
        return SplineCoding(factor, variable, factor.spline.placed(x))


@contextmanager
def _blaming(factor: Factor) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{factor.name} {error}") from None


def _refuse_numerals(factor: Factor, levels: tuple[Any, ...]) -> None:
    numerals = pd.Series(levels, dtype=object).str.fullmatch(r"\s*[-+]?[\d.,]+\s*").to_numpy(dtype=bool)
    if numerals.mean() > 0.5:
        others = [level for level, numeral in zip(levels, numerals, strict=True) if not numeral]
        raise ValueError(
            f"{factor.name!r} holds numbers as text{f', beside {listing(others, 4)}' if others else ''}. Convert it "
            "with pd.to_numeric, or with .astype('category') if its values are labels."
        )


def _learn_basis(factor: Factor, table: Table) -> BasisCoding:
    code = QUOTED.sub("x", factor.name)
    if code.startswith(("te(", "ti(", "t2(", "pspline(")):
        raise ValueError(f"A formula cannot hold {factor.name}. Write s(age), or s(age, by=sex).")
    if SPLINE_CALL.search(code):
        raise ValueError(f"In {factor.name}, the spline must be a term of its own, as in 'y ~ ns(log(age), df=4)'.")
    frame = _frame(factor, table)
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.remove_unused_categories()
    term = Term([FormulaicFactor(_source(factor), eval_method="python")])
    full = _materialize(formulaic.Formula([term]), factor, frame).model_spec
    reduced = _materialize(formulaic.Formula(["1", term]), factor, frame).model_spec
    return BasisCoding(factor, (full, reduced))


def _require_row_wise(coding: BasisCoding, table: Table) -> None:
    factor = coding.factor
    if factor.basis is not None or is_plain_transform(factor):
        return
    if not is_row_wise(lambda frame: _numbers(coding.specs[0], factor, frame), _frame(factor, table)):
        raise ValueError(
            f"{factor.name} depends on other rows, so a person's prediction would change with who else is in the "
            "frame. Compute it as a column before fitting. (A formula does remember a mean, median, std, var, min, "
            "max, sum or quantile of a whole column.)"
        )


def _unlisted_values(factor: Factor, table: Table) -> np.ndarray:
    """A response or stratum is read afresh from each frame, so it may learn nothing from it, not even a mean."""

    def compute(frame: pd.DataFrame) -> np.ndarray:
        rows = as_table(frame)
        fixed = frozen(factor, _frame(factor, rows))
        coding = _learn_basis(fixed, rows) if fixed.tree is None else NumberCoding(fixed)
        return np.column_stack(coding.columns(rows, reduced=False))

    frame = table.frame(factor.variables)
    values = compute(frame)
    if values.shape[1] != 1:
        raise ValueError(f"{factor.name} gives {values.shape[1]} columns where one is needed.")
    if not is_row_wise(compute, frame):
        raise ValueError(
            f"{factor.name} depends on other rows, so it would mean something else in each frame. Compute "
            "it as a column before fitting, or give its constants, as in I((y - 120) / 15)."
        )
    return values[:, 0]


def _source(factor: Factor) -> str:
    """The code for formulaic to run. An allow-listed basis is rewritten from its checked constants alone."""
    if factor.basis is None:
        return factor.code or factor.name
    function, _, *options = factor.basis
    return f"{function}(x, {', '.join(f'{option}={value!r}' for option, value in options)})"


def _frame(factor: Factor, table: Table) -> pd.DataFrame:
    """The columns that `_source` reads."""
    if factor.basis is not None:
        return pd.DataFrame({"x": as_numbers(evaluate(factor.basis[1], table, factor.name), factor.name)})
    frame = table.frame(factor.variables)
    for name, dtype in frame.dtypes.items():
        if dtype.kind in "iu" and dtype.itemsize < 8:  # In a byte, the square of 50 wraps round.
            frame[name] = frame[name].astype(np.int64)
        elif dtype == "category" and factor.name.startswith((f"C({name},", f"C(`{name}`,")):
            # formulaic recodes it to the fit's levels, and pandas warns of any other, even if no row has it.
            frame[name] = frame[name].cat.remove_unused_categories()
    return frame


def _numbers(spec: Any, factor: Factor, frame: pd.DataFrame) -> np.ndarray:
    return np.asarray(_materialize(spec, factor, frame), dtype=float)


def _materialize(spec: Any, factor: Factor, frame: pd.DataFrame) -> Any:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            return formulaic.model_matrix(spec, frame, context={}, output="numpy", na_action="ignore")
    except DataMismatchWarning as error:
        raise ValueError(f"{factor.name} has an unseen level. Recode or remove those rows. {error}") from None
    except (FormulaicError, ValueError) as error:
        raise ValueError(f"Cannot compute {factor.name}: {error}") from None
