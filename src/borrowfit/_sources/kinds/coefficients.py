"""The coefficients of a generalised linear model, fitted to a random sample."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from borrowfit._data import Factor, Formula, Sample, Table, listing, offset_of
from borrowfit._models.glm import Family
from borrowfit._sources.constants import Folding, constant_variables
from borrowfit._sources.scores import ScoreEquations
from borrowfit._sources.stored import NUMBER, Form, key_by
from borrowfit._sources.study import Study
from borrowfit._sources.terms.matching import match_terms

from .kind import Anatomy, Bound, Kind

# A source's n also counts people with other values of a term that is constant here. As for sex, half are taken to.
_SHARE_LIKE_OURS = 0.5


@dataclass(frozen=True)
class GLMKind(Kind):
    text: str
    formula: Formula
    family: Family
    baseline: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.family.name} with {self.family.link.name} link"

    @property
    def variables(self) -> tuple[str, ...]:
        return self.formula.variables

    @property
    def factors(self) -> tuple[Factor, ...]:
        factors = (*self.formula.factors, *self.formula.offsets)
        plain = ((f,) if f.tree is not None else map(Factor.of_column, f.variables) for f in factors)
        return tuple(dict.fromkeys(chain.from_iterable(plain)))

    @property
    def response(self) -> Factor | None:
        return self.formula.response

    def bind(self, study: Study, sample: Sample, table: Table) -> list[Bound]:
        spec, columns = match_terms(self.formula, study.terms, table, self.baseline)
        g, given = spec.matrix(table, "F"), dict(zip(columns, study.terms, strict=True))
        # A level or cell that no row has gives the equation 0 = 0.
        used = np.array(["[" not in name or g[:, j].any() for j, name in enumerate(spec.names)])
        terms = tuple(given.get(j, name) for j, name in enumerate(spec.names) if used[j])
        positions = np.where(used, np.cumsum(used) - 1, -1)[columns]
        g = g if used.all() else g[:, used]
        report, kept, weight = study.report, np.flatnonzero(used), 1.0
        if constant := constant_variables(self.formula, table):
            folding = Folding.of(g, np.array([bool(names & constant) for names in spec.variables])[used])
            g, terms, kept = np.asfortranarray(g[:, folding.kept]), folding.names(terms), kept[folding.kept]
            report, positions = folding.report(report, positions)
            # Shared rows are a part of all the source's people.
            weight = 1.0 if study.shared else _SHARE_LIKE_OURS
            if not len(positions):
                raise ValueError(
                    f"No reported value is left, since your rows do not vary in {listing(sorted(constant))}. Give the "
                    "source's other coefficients, with its intercept, or leave it out."
                )
        equations = ScoreEquations.on(g, self.family, terms, offset_of(self.formula, table))
        return [Bound(equations, terms, report, positions, Anatomy.of(spec, kept), weight)]

    def record(self) -> dict[str, Any]:
        model = {"formula": self.text, "family": self.family.name, "link": self.family.link.name}
        design = {"design": "random", "cases": None, "controls": None}
        return {"kind": "coefficients", "baseline": self.baseline, **model, **design}

    def offset_variables(self, table: Table, offset: np.ndarray) -> tuple[str, ...]:
        own = offset_of(self.formula, table) if set(self.variables) <= set(table.names) else None
        if own is None or np.ptp(own - offset) > 1e-3 * np.ptp(offset):
            return ()
        return tuple(name for factor in self.formula.offsets for name in factor.variables)


def _arguments(record: dict[str, Any]) -> dict[str, Any]:
    if record["cov"] is not None:
        if any(len(row) != len(record["cov"]) for row in record["cov"]):
            raise ValueError("The JSON's 'cov' must be square.")
        if any(value is not None for value in record["se"]):
            raise ValueError("The JSON has 'cov', so each entry of 'se' must be null.")
    if not record["terms"]:
        raise ValueError("The JSON's 'terms' is empty.")
    key_by(record, "terms", record.pop("terms"), "coef", "se", "heterogeneity", "decimals")
    return record


_SHAPES = {
    "formula": str,
    "family": str,
    "link": str,
    "design": str,
    "cases": (NUMBER, None),
    "controls": (NUMBER, None),
    "terms": [str],
    "coef": [NUMBER],
    "cov": ([[NUMBER]], None),
    "baseline": [str],
}
FORM = Form(_SHAPES, _arguments, optional=("baseline",))
