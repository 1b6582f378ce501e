"""Terms as a paper shows them: some of them, in the reader's words and units. For a table or a forest plot."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from borrowfit._data import DesignSpec, Factor, listing, read_names, read_number
from borrowfit._data.coding import BasisCoding, LevelCoding, SplineCoding
from borrowfit._data.design import crossed
from borrowfit._printing import with_intervals

_LIMITS = ["estimate", "lower", "upper"]


class Labelled(NamedTuple):
    names: list[str]
    limits: np.ndarray  # (fit, term, the estimate and its limits). The second fit, if any, is the study's alone.
    texts: list[list[str]]  # (fit, term)
    pvalues: np.ndarray

    @classmethod
    def of(
        cls,
        model: Any,
        terms: Any,
        *,
        labels: Any,
        units: Any,
        exponentiate: bool,
        level: float,
        intercept: bool,
        internal: bool,
        decimals: Any,
    ) -> Labelled:
        model._require_scale(exponentiate)
        if decimals is not None and decimals not in range(11):
            raise ValueError(f"decimals must be a whole number from 0 to 10, not {decimals!r}.")
        chosen = _chosen(model, terms, intercept)
        steps, names = _steps(model._design, chosen, units), _names(model._design, chosen, labels)
        table = model.summary(level).loc[chosen]
        prefixes = ["", "internal_"] if internal and model.borrowed_ is not None else [""]
        limits = np.array([table[[prefix + column for column in _LIMITS]] for prefix in prefixes])
        limits *= [[steps[term][0]] for term in chosen]
        limits[..., 1:].sort()  # A negative unit swaps them.
        limits = np.exp(limits.clip(-300, 300)) if exponentiate else limits
        texts = with_intervals(limits.reshape(-1, 3).tolist(), exponentiate, decimals and int(decimals))
        names = [name + steps[term][1] for term, name in zip(chosen, names, strict=True)]
        return cls(names, limits, np.reshape(texts, limits.shape[:2]).tolist(), table["pvalue"].to_numpy())


def is_curve(design: DesignSpec, factor: Factor) -> bool:
    """Whether it is a polynomial or a spline without a penalty, and not a factor under other contrasts."""
    coding = design.codings[factor]
    if isinstance(coding, BasisCoding):
        return not factor.name.startswith("C(") and len(coding.names(False)) > 1
    return isinstance(coding, SplineCoding)


def single_terms(model: Any) -> list[str]:
    """Those whose coefficient means something by itself."""
    design, curved = model._design, set(model._basis_columns)
    for product, names in design.terms.items():
        if any(is_curve(design, factor) for factor, _ in product):
            curved.update(names)
    return [name for name in design.names if name not in curved]


def _chosen(model: Any, terms: Any, intercept: bool) -> list[str]:
    if model.params_.empty:
        raise ValueError("The model has no coefficients. Use plots.survival.")
    single, first = single_terms(model), ["Intercept"] * (intercept and model._design.intercept)
    if terms is None:
        chosen = [name for name in single if name != "Intercept" or len(model.params_) == 1]
        if not chosen:
            raise ValueError("The model has only smooths or splines, with no single coefficient. Use plots.curve.")
        chosen = [name for name in first + chosen if name not in model._withheld] or chosen
    else:
        chosen = list(first)
        for term in read_names(terms, "terms"):
            columns = model._design.columns_of(term) or [term]
            model._coefficients.positions(columns)
            if not set(columns) <= set(single):
                raise ValueError(f"{term!r} is a curve, whose columns mean nothing one by one. Use plots.curve.")
            chosen += columns
    model._positions(chosen)
    return list(dict.fromkeys(chosen))


def _by_column(design: Any, chosen: list[str], given: Any, option: str) -> list[tuple[str, str, Any]]:
    """Each column that an entry is for, with the entry's key and value."""
    if given is not None and not isinstance(given, Mapping | pd.Series):
        raise TypeError(f"{option} must be a mapping whose keys are terms, among {listing(chosen, 30)}.")
    found = []
    for key, value in ({} if given is None else given).items():
        if not (columns := [name for name in design.columns_of(str(key)) if name in chosen]):
            raise ValueError(f"{option} names {key!r}, which is not shown. Choose among {listing(chosen, 30)}.")
        found += [(column, str(key), value) for column in columns]
    return found


def _parts(design: DesignSpec) -> dict[str, tuple[tuple[Factor, str, str], ...]]:
    """For each column, the factors that it multiplies, each with its name and the words for any level."""

    def of_factor(factor: Factor, reduced: bool) -> list[tuple[Factor, str, str]]:
        coding = design.codings[factor]
        if not isinstance(coding, LevelCoding):
            if not factor.name.startswith("C("):
                return [(factor, name.replace("`", ""), "") for name in coding.names(reduced)]
            contrasts = [name.removeprefix(factor.name)[1:-1] for name in coding.names(reduced)]
            return [
                (factor, factor.name.replace("`", ""), re.sub(r"^S\.(.*)", r"\1 vs the average", contrast))
                for contrast in contrasts
            ]
        name = factor.variables[0] if factor.tree and factor.tree[0] == "column" else factor.name.replace("`", "")
        return [
            (factor, name, f"{kept} vs {coding.reference}" if reduced else str(kept)) for kept in coding.kept(reduced)
        ]

    return {
        name: parts
        for product, names in design.terms.items()
        for name, parts in zip(names, crossed([of_factor(*each) for each in product]), strict=True)
    }


def _names(design: DesignSpec, chosen: list[str], labels: Any) -> list[str]:
    """A factor's label reaches its interactions too."""
    parts, of_factor, of_column = _parts(design), {}, {}
    for column, key, text in _by_column(design, chosen, labels, "labels"):
        levels = [level for *_, level in parts[column] if level]
        if len(parts[column]) == 1 and not (key == column and levels):
            of_factor[parts[column][0][0]] = str(text)
        elif len(design.columns_of(key)) == 1:
            of_column[column] = str(text)
        else:
            of_column[column] = f"{text}: {' × '.join(levels)}"

    def words(factor: Factor, name: str, level: str) -> str:
        return ": ".join(filter(None, [of_factor.get(factor, name), level]))

    return [of_column.get(column) or " × ".join(words(*part) for part in parts[column]) or column for column in chosen]


def _steps(design: Any, chosen: list[str], units: Any) -> dict[str, tuple[float, str]]:
    """Each term's multiplier, and the words for it."""
    steps, parts = dict.fromkeys(chosen, (1.0, "")), _parts(design)
    for column, key, unit in _by_column(design, chosen, units, "units"):
        size, word = unit if isinstance(unit, tuple | list) and len(unit) == 2 else (unit, "")
        if all(level for *_, level in parts[column]):
            raise ValueError(f"{key!r} is not a quantity, and so has no unit. Remove it from units.")
        if not (size := read_number(size, f"units[{key!r}], a number or a pair such as (10, 'years'),")):
            raise ValueError(f"units[{key!r}] is 0. Give the change that the estimate is for, such as 10.")
        steps[column] = size, f", per {size:g} {word}".rstrip()
    return steps
