"""The design matrix of a regression, with the columns, order and names that formulaic would give it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import product
from typing import Any, Literal

import numpy as np

from borrowfit._linalg import consecutive, require_usual_units
from borrowfit._native import stacked

from .coding import Coding, LevelCoding, NumberCoding, learn_coding
from .columns import listing
from .factors import Factor, as_python
from .formula import Formula, parse_formula
from .identifiers import refuse_wide_design
from .penalised import PenalisedTerm, SmoothCoding, learn_smooths
from .table import Table

INTERCEPT = "Intercept"

# Factors to multiply, each with whether its reference level is left out. The empty product is the intercept.
type Product = tuple[tuple[Factor, bool], ...]


def full_rank_products(
    formula: Formula, categorical: set[Factor], given: Iterable[frozenset[Factor]] = ()
) -> tuple[Product, ...]:
    """Code each term so that it adds just what earlier terms do not span, by the rule of patsy and formulaic."""
    spanned = set(given)
    products: list[Product] = []
    for term in ((),) * formula.intercept + formula.terms:
        choices = [(factor, None) if factor in categorical else (factor,) for factor in term]
        subsets = [tuple(filter(None, choice)) for choice in product(*choices)]
        pieces = [{f: f in categorical for f in subset} for subset in subsets if frozenset(subset) not in spanned]
        spanned.update(map(frozenset, subsets))
        products += [tuple(piece.items()) for piece in _merge(pieces)]
    return tuple(products)


def _merge(pieces: list[dict[Factor, bool]]) -> list[dict[Factor, bool]]:
    """A piece, together with its product with a reduced factor, is its product with the full factor."""
    merged: list[dict[Factor, bool]] = []
    for piece in sorted(pieces, key=len):
        for smaller in merged:
            extra = [factor for factor in piece if factor not in smaller]
            if len(extra) == 1 and piece[extra[0]] and smaller.items() <= piece.items():
                merged = _merge([other for other in merged if other is not smaller] + [piece | {extra[0]: False}])
                break
        else:
            merged.append(piece)
    return merged


def crossed(parts: list) -> Iterator[tuple]:
    """Every combination of one item from each part, the first varying fastest."""
    return (combination[::-1] for combination in product(*parts[::-1]))


def offset_of(formula: Formula, table: Table) -> np.ndarray | None:
    """The sum of the formula's offsets, as a new array."""
    columns = [NumberCoding(factor).columns(table, False)[0] for factor in formula.offsets]
    return np.sum(columns, axis=0) if columns else None


@dataclass(frozen=True, eq=False)
class DesignSpec:
    codings: Mapping[Factor, Coding | SmoothCoding]
    products: tuple[Product, ...]
    written: tuple[tuple[Factor, ...], ...] = field(default=(), kw_only=True)  # The formula's terms.
    ridges: Mapping[Factor, Mapping[str, float]] = field(default_factory=dict, kw_only=True)  # Columns' variances.

    @classmethod
    def learn(cls, formula: Formula, table: Table) -> DesignSpec:
        smooths = learn_smooths([factor for factor in formula.factors if factor.penalty], table)
        formula = _with_effects_of_by(formula)
        codings = {factor: smooths.get(factor) or learn_coding(factor, table) for factor in formula.factors}
        for factor, coding in codings.items():
            if isinstance(coding, LevelCoding) and coding.reference not in coding.levels:
                raise ValueError(
                    f"No row has the reference level {coding.reference!r} of {factor.name}. "
                    f"Choose among {listing(coding.levels)}."
                )
            if isinstance(coding, LevelCoding) and len(coding.levels) == 1:
                raise ValueError(f"{factor.name!r} is {coding.reference!r} in every row. Remove it from the model.")
        categorical = {factor for factor, coding in codings.items() if coding.spans_intercept}
        products = full_rank_products(formula, categorical, _lines_in(smooths.values(), formula))
        spec = cls(codings, products, written=formula.terms)
        widths = [{f.name: len(codings[f].names(r)) for f, r in term} for term in spec.products]
        refuse_wide_design(widths, len(table), penalised=bool(formula.ridges))
        if repeated := sorted(name for name, count in Counter(spec.names).items() if count > 1):
            raise ValueError(f"Two terms would both be called {listing(repeated)}. Rename the column.")
        return replace(spec, ridges={ridge: spec._variances(ridge.parts, table) for ridge in formula.ridges})

    def _variances(self, members: tuple[Factor, ...], table: Table) -> dict[str, float]:
        alone = set(members)
        parts = [(self.codings[p[0][0]], p[0][1]) for p in self.products if len(p) == 1 and p[0][0] in alone]
        return {
            name: float(np.var(require_usual_units(column, f"{name}, in ridge(),")))
            for coding, reduced in parts
            for name, column in zip(coding.names(reduced), coding.columns(table, reduced), strict=True)
        }

    @cached_property
    def penalties(self) -> tuple[PenalisedTerm, ...]:
        """One for each curve and each ridge, in the order of the columns."""
        places = {name: j for j, name in enumerate(self.names)}
        curves = [curve for c in self.codings.values() if isinstance(c, SmoothCoding) for curve in c.curves]
        blocks = [(curve.name, dict(zip(curve.names, curve.weights, strict=True)), True) for curve in curves]
        blocks += [(ridge.name, dict(variances), False) for ridge, variances in self.ridges.items() if variances]
        terms = [
            PenalisedTerm(name, np.array([places[column] for column in weights]), np.array([*weights.values()]), smooth)
            for name, weights, smooth in blocks
        ]
        return tuple(sorted(terms, key=lambda term: term.columns[0]))

    @property
    def intercept(self) -> bool:
        """Whether the first column is the intercept."""
        return () in self.products

    @cached_property
    def terms(self) -> dict[Product, tuple[str, ...]]:
        """The names of each term's columns."""
        parts = {factors: [self.codings[f].names(reduced) for f, reduced in factors] for factors in self.products}
        return {factors: tuple(":".join(p) or INTERCEPT for p in crossed(names)) for factors, names in parts.items()}

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for names in self.terms.values() for name in names)

    @property
    def variables(self) -> list[frozenset[str]]:
        """Those that each column reads."""
        reads = {factors: frozenset(name for f, _ in factors for name in f.variables) for factors in self.terms}
        return [reads[factors] for factors, names in self.terms.items() for _ in names]

    @property
    def pooled(self) -> list[tuple[frozenset[str], np.ndarray]]:
        """Where a factor has a column for every level, their sum does not depend on it. Each such sum's coefficients,
        after the variables that it does read."""
        sums: dict[tuple, np.ndarray] = {}
        cells = [(p, names) for p in self.terms for names in crossed([self.codings[f].names(r) for f, r in p])]
        for j, (factors, names) in enumerate(cells):
            options = [
                [(f, name), None] if self.codings[f].spans_intercept and not reduced else [(f, name)]
                for (f, reduced), name in zip(factors, names, strict=True)
            ]
            for choice in product(*options):
                if None in choice:
                    sums.setdefault((factors, tuple(filter(None, choice))), np.zeros(len(cells)))[j] = 1
        return [(frozenset(v for f, _ in left for v in f.variables), total) for (_, left), total in sums.items()]

    def columns_of(self, term: str) -> list[str]:
        """The column with this name, or else all those of a term, in any spelling and with or without `C()`."""
        if term in self.names:
            return [term]
        for penalty in self.penalties:
            if _squeezed(penalty.name) == _squeezed(term):
                return [self.names[j] for j in penalty.columns]
        columns = [name for name in self.names if _squeezed(name) == _squeezed(term)]
        if len(columns) == 1:
            return columns
        # A column's name without its backticks, or the inside of C(age > 50), cannot be parsed as a formula.
        known = {re.sub(r"^C\(`?([^,`]+)`?(,.*)?\)$", r"\1", factor.name): factor for factor in self.codings}
        known |= {factor.name: factor for factor in self.codings}
        known |= {f.parts[0].name: f.parts[0] for f in self.codings if f.penalty and f.parts[0].name not in known}
        parts = [term] if term in known else term.split(":")
        if all(part in known for part in parts):
            return self._columns_of_factors({known[part] for part in parts})
        try:
            asked = parse_formula(term)
        except ValueError:
            return []
        found = [self._columns_of_factors({self._factor_like(f) for f in factors}) for factors in asked.terms]
        return [name for names in found for name in names] if all(found) and asked.response is None else []

    def _factor_like(self, asked: Factor) -> Factor:
        """The model's factor that is meant, if there is one. With both x and C(x), the spelling decides."""
        if asked.penalty:
            return asked
        alike = [factor for factor in self.codings if _variable(factor) == _variable(asked)]
        return min(alike, key=lambda f: (f.name != asked.name, f.categorical != asked.categorical), default=asked)

    def _columns_of_factors(self, factors: set[Factor]) -> list[str]:
        products = [p for p in self.products if p and factors in (set(dict(p)), self._written_term(p))]
        return [name for p in self._smooths_of(factors) or products for name in self.terms[p]]

    def _smooths_of(self, factors: set[Factor]) -> list[Product]:
        """`age` and `s(age)` mean s(age, k=20) too, or failing that its curves by level, which `age:sex` also means."""
        asked = {_variable(part) for factor in factors for part in (factor.parts if factor.penalty else [factor])}
        smooths = {p: [_variable(part) for part in p[0][0].parts] for p in self.products if p and p[0][0].penalty}
        if exact := [p for p, variables in smooths.items() if set(variables) == asked]:
            return exact
        if not any(factor.penalty for factor in factors) and any(set(dict(p)) == factors for p in self.products):
            return []
        return [p for p, variables in smooths.items() if {variables[0]} == asked]

    def _written_term(self, product: Product) -> set[Factor]:
        """The term that brought these columns in: `a:b` brings those of a main effect that the formula lacks."""
        own = set(dict(product))
        for term in map(set, self.written):
            if own <= term and all(self.codings[factor].spans_intercept for factor in term - own):
                return term
        return own

    def matrix(self, table: Table, order: Literal["C", "F"] = "C") -> np.ndarray:
        """Return a new float64 array with a column for each of `names`. The rows must be complete."""
        needed = dict.fromkeys(part for factors in self.products for part in factors)
        ones = np.broadcast_to(1.0, len(table))
        values = {
            (f, reduced): [ones] * len(self.codings[f].names(reduced))
            if f.penalty
            else self.codings[f].columns(table, reduced)
            for f, reduced in needed
        }
        columns = [
            reduce(np.multiply, parts) if parts else ones
            for factors in self.products
            for parts in crossed([values[part] for part in factors])
        ]
        matrix = stacked(columns, len(table), order)
        # Smooths are written in place, so that their many columns are never held twice.
        for factors, place in zip(self.products, consecutive(map(len, self.terms.values())), strict=True):
            if factors and isinstance(smooth := self.codings[factors[0][0]], SmoothCoding):
                smooth.columns(table, False, out=matrix[:, place])
        return matrix


def _with_effects_of_by(formula: Formula) -> Formula:
    """Curves are centred, so s(age, by=sex) needs sex beside it, unless each sex has its own baseline hazard."""
    present = {_variable(factor) for factor in formula.strata}
    present |= {_variable(term[0]) for term in formula.terms if len(term) == 1}
    present |= {_variable(f.parts[0]) for f in formula.factors if f.penalty and len(f.parts) == 1}
    terms: list[tuple[Factor, ...]] = []
    for term in formula.terms:
        for by in term[0].parts[1:]:
            if _variable(by) not in present:
                present.add(_variable(by))
                terms.append((by,))
        terms.append(term)
    return replace(formula, terms=tuple(terms))


def _lines_in(smooths: Iterable[SmoothCoding], formula: Formula) -> Iterator[frozenset[Factor]]:
    """The ordinary terms that the smooths already span, as s(age) does age, in each of the formula's spellings."""
    for smooth in smooths:
        by_level = isinstance(smooth.by, LevelCoding)
        spellings = [formula.spelled.get(part.key, ()) for part in smooth.factor.parts]
        spellings[0] = tuple(factor for factor in spellings[0] if not factor.categorical)
        yield from map(frozenset, product(*spellings))
        if by_level:
            yield from (frozenset([factor]) for factor in spellings[0])


def _squeezed(name: str) -> str:
    return "".join(as_python(name).split()).replace('"', "'")


def _variable(factor: Factor) -> Any:
    """Equal for all spellings of a factor, whatever its contrasts."""
    if contrasted := re.fullmatch(r"C\(`?([^,`()]+)`?,.*\)", factor.name):
        return factor.key or ("column", contrasted[1])
    return factor.key or factor.name
