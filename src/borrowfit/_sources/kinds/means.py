"""Means or prevalences, overall or by group: u = 1(row in group) (μ − θ)."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from borrowfit._data import Factor, Sample, Table, listing, parse_formula
from borrowfit._models.glm import IDENTITY
from borrowfit._sources.scores import ScoreEquations
from borrowfit._sources.stored import INFINITIES, NUMBER, Form, key_by
from borrowfit._sources.study import Study
from borrowfit._sources.terms.groups import Group, Grouping

from .kind import Anatomy, Bound, Kind


@dataclass(frozen=True)
class MeansKind(Kind):
    outcome: str
    grouping: Grouping
    means: dict[Group, float]
    sizes: tuple[float, ...] | None  # The people in each group, where reported.

    def __str__(self) -> str:
        return "means"

    @property
    def variables(self) -> tuple[str, ...]:
        return self.grouping.by

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(
            replace(factor, categorical=edges is None)
            for factor, edges in zip(super().factors, self.grouping.bins, strict=True)
        )

    @property
    def response(self) -> Factor | None:
        try:
            return parse_formula(f"{self.outcome} ~ 1", external=True).response
        except ValueError:
            # A name with spaces or symbols needs no backticks here.
            return Factor.of_column(self.outcome)

    def bind(self, study: Study, sample: Sample, table: Table) -> list[Bound]:
        """Each group that has rows is a study of its own, since its size need not follow the rows' proportions."""
        low, high = min(self.means.values()), max(self.means.values())
        if sample.binary and not 0 <= low <= high <= 1:
            raise ValueError(
                f"The response is 0 or 1, but the means run from {low:g} to {high:g}. "
                "Give prevalences as proportions: divide percentages, and their se, by 100."
            )
        members = self.grouping.members(tuple(self.means), table)
        part = members.mean(axis=1)
        present = np.flatnonzero(part)
        if self.sizes is None:
            # Groups with no rows are taken to be of average size, and the others to share the rest as the rows do.
            held = part / (part.sum() or 1) * len(present) / len(part)
        else:
            held = np.array(self.sizes) / sum(self.sizes)
        bounds, anatomy = [], Anatomy(np.ones(1), (frozenset(self.variables),))
        for j in present:
            terms, positions = (study.terms[j],), np.where(np.arange(len(part)) == j, 0, -1)
            equations = ScoreEquations.on(members[j, :, None].astype(float), IDENTITY, terms)
            group = None if self.sizes is None else members[j]
            bounds.append(Bound(equations, terms, study.report, positions, anatomy, held[j] / part[j], group))
        return bounds

    def record(self) -> dict[str, Any]:
        by, bins = self.grouping.by, self.grouping.bins
        facts = {"kind": "means", "formula": f"{self.outcome} ~ {':'.join(by) or 1}", "response": self.outcome}
        table = {"by": by, "bins": bins, "groups": tuple(self.means), "means": tuple(self.means.values())}
        # The sizes stand in for their total.
        return facts | table | {"sizes": self.sizes} | ({"n": None} if self.sizes else {})


def read_means(response: Any, means: Any, by: Any, bins: Any, n: Any, options: dict) -> tuple[MeansKind, Study]:
    if not isinstance(response, str) or not response.strip():
        raise TypeError(f"response must be the name of a column, not {response!r}.")
    grouping = Grouping.read(by, bins, means)
    values = grouping.values(means, "means")
    groups, labelled = tuple(values), {grouping.label(group): value for group, value in values.items()}
    by_group, sizes = grouping.by_label(n, "n", groups, low=1), None
    if isinstance(by_group, dict):
        if absent := [label for label in labelled if label not in by_group]:
            raise ValueError(f"n has no value for {listing(absent)}. Give every group's size, or one total.")
        sizes, n = tuple(by_group.values()), sum(by_group.values())
    for option in options.keys() & {"se", "heterogeneity", "decimals"}:
        options[option] = grouping.by_label(options[option], option, groups)
    if options.get("se") is not None and not isinstance(options["se"], dict):
        options["se"] = dict.fromkeys(labelled, options["se"])
    return MeansKind(response, grouping, values, sizes), Study.read(labelled, None, grouping.by, n=n, **options)


def _arguments(record: dict[str, Any]) -> dict[str, Any]:
    key_by(record, "by", record["by"], "bins")
    bins = record["bins"] or {}
    record["bins"] = {name: [INFINITIES.get(edge, edge) for edge in edges] for name, edges in bins.items()}
    groups = [_read_group(group, record["by"], bins) for group in record.pop("groups")]
    if not groups or not record["response"].strip():
        raise ValueError("The JSON's 'groups' or 'response' is empty.")
    arrays = ["means", "se", "heterogeneity", "decimals"]
    if (sizes := record.pop("sizes")) is not None:
        if record["n"] is not None:
            raise ValueError("The JSON has 'sizes', so 'n' must be null.")
        record["n"] = sizes
        arrays.append("n")
    key_by(record, "groups", groups, *arrays)
    if not record["by"]:
        record |= {key: record[key] and record[key][()] for key in arrays}
    return record


def _read_group(group: list[Any], by: list[str], bins: dict[str, Any]) -> tuple[Any, ...]:
    if len(group) != len(by):
        raise ValueError("Each of the JSON's 'groups' must have one entry for each of 'by'.")
    parts = tuple(-math.inf if name in bins and part == "-inf" else part for name, part in zip(by, group, strict=True))
    if any(name in bins and type(part) not in NUMBER for name, part in zip(by, parts, strict=True)):
        raise ValueError("In the JSON's 'groups', a band must be given as its lower edge.")
    return parts


_SHAPES = {
    "response": str,
    "by": [str],
    "bins": [([(NUMBER, *INFINITIES)], None)],
    "groups": [[(str, bool, NUMBER)]],
    "means": [NUMBER],
    "sizes": ([NUMBER], None),
}
FORM = Form(_SHAPES, _arguments)
