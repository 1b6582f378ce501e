"""From a list of sources and a sample to `Moments`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from borrowfit._data import Sample, Table
from borrowfit._data.columns import listing
from borrowfit._data.design import offset_of
from borrowfit._data.factors import Factor
from borrowfit._sources.arguments import read_number
from borrowfit._sources.external import External
from borrowfit._sources.kinds.case_control import CaseControlKind
from borrowfit._sources.kinds.equations import Bound, GLMKind
from borrowfit._sources.kinds.estimating import EquationKind
from borrowfit._sources.kinds.means import MeansKind
from borrowfit._sources.kinds.predictor import PredictorKind
from borrowfit._sources.report import Report
from borrowfit._sources.study import same_rows

from .moments import Block, Moments


def as_sources(external: Any) -> tuple[External, ...]:
    """Read an estimator's `external` parameter."""
    sources = () if external is None else tuple(external) if isinstance(external, list | tuple) else (external,)
    for source in sources:
        if not isinstance(source, External):
            raise TypeError(f"external must be an External or a list of them, not {type(source).__name__}.")
    return sources


def source_variables(external: Any) -> tuple[str, ...]:
    """The columns that the sources read."""
    return tuple(dict.fromkeys(name for source in as_sources(external) for name in source._variables))


def offset_variables(external: Any, table: Table, offset: np.ndarray) -> tuple[str, ...]:
    """The columns that sources read for an offset which, on these rows, is `offset` up to a constant."""
    formulas = [s._kind.formula for s in as_sources(external) if isinstance(s._kind, GLMKind | CaseControlKind)]
    offsets = [(f, offset_of(f, table)) for f in formulas if set(f.variables) <= set(table.names)]
    same = [f for f, theirs in offsets if theirs is not None and np.ptp(theirs - offset) <= 1e-3 * np.ptp(offset)]
    return tuple(name for formula in same for factor in formula.offsets for name in factor.variables)


def bind(
    external: Any,
    sample: Sample,
    overlap: Mapping[tuple[str, str], float] | None = None,
    known: External | None = None,
) -> Moments | None:
    """Bind the sources to a sample that is complete in their variables. Without sources, return None.

    `known` is one more source, named, that an estimator's own options supply.
    """
    sources = as_sources(external)
    names = [
        source.name or ("external" if len(sources) == 1 else f"external {i}") for i, source in enumerate(sources, 1)
    ]
    if known is not None:
        sources, names = (*sources, known), [*names, str(known.name)]
    if len(set(names)) < len(names):
        raise ValueError(f"The sources need different names, but are called {listing(names)}.")
    inside = np.array([_inside(source, name, sample) for source, name in zip(sources, names, strict=True)])
    people = _overlap(sources, names, inside, len(sample.table), {} if overlap is None else overlap)
    if not sources:
        return None
    reference = _common_reference(sources)
    blocks: list[Block] = []
    labels: list[tuple[str, str]] = []
    origins: list[int] = []
    weights: list[float] = []
    for i, (source, name) in enumerate(zip(sources, names, strict=True)):
        _check_model(source, name, sample, reference or sample.table)
        try:
            pieces = _pieces(source, sample, reference or sample.table)
        except ValueError as error:
            raise ValueError(f"In the source {name!r}: {error}") from error.__cause__
        if not any((bound.positions >= 0).any() for bound, _ in pieces):
            raise ValueError(f"No row has any of the levels that the source {name!r} reports. Leave it out.")
        for bound, report in pieces:
            order = np.argsort(bound.positions)
            order = order[bound.positions[order] >= 0]
            report = replace(report.take(order), n=report.n and report.n * bound.weight)
            if inside[i] and inside[i] * len(sample.table) >= report.size * (1 - 1e-12) and report.n != np.inf:
                raise ValueError(
                    f"The source {name!r} has no people beyond the shared rows, so it adds nothing. Check n and shared."
                )
            columns = slice(len(labels), len(labels) + len(bound.terms))
            blocks.append(Block(bound.equations, columns, report, len(labels) + bound.positions[order], inside[i]))
            labels += [(name, term) for term in bound.terms]
            origins.append(i)
            weights.append(bound.weight)
    coef, reported, owner = np.zeros(len(labels)), np.zeros(len(labels), bool), np.zeros(len(labels), int)
    for i, block in enumerate(blocks):
        coef[block.published], reported[block.published], owner[block.columns] = block.report.coef, True, i
    # Shared internal rows fall into groups as the rows do, and other shared people as their study's do.
    internal = _internal_overlap(sources, inside, len(sample.table))[np.ix_(origins, origins)]
    people = internal + (people[np.ix_(origins, origins)] - internal) * np.minimum.outer(weights, weights)
    sizes = [block.report.size for block in blocks]
    np.fill_diagonal(people, sizes)
    share, removed = people / np.outer(sizes, sizes), np.zeros(len(labels))
    return Moments(tuple(blocks), tuple(labels), coef, reported, share[np.ix_(owner, owner)], removed, reference)


def _pieces(source: External, sample: Sample, table: Table) -> list[tuple[Bound, Report]]:
    """The source's blocks of equations, each with the values that its `positions` place."""
    kind, report = source._kind, source._study.report
    if isinstance(kind, MeansKind):
        if sample.binary and not (0 <= report.coef.min() <= report.coef.max() <= 1):
            raise ValueError(
                f"The response is 0 or 1, but the means run from {report.coef.min():g} to {report.coef.max():g}. "
                "Give prevalences as proportions: divide percentages, and their se, by 100."
            )
        return [(bound, report) for bound in kind.bind_groups(table)]
    bound = (kind.given(sample) if isinstance(kind, PredictorKind | EquationKind) else kind).bind(table)
    # A predictor's one value, an error of zero, holds for each term of g.
    return [(bound, report.take(np.zeros(len(bound.terms), int)) if isinstance(kind, PredictorKind) else report)]


def _check_model(source: External, name: str, sample: Sample, table: Table) -> None:
    if absent := [variable for variable in source._variables if variable not in table.names]:
        raise ValueError(
            f"The source {name!r} uses {listing(absent)}, but the data have only {listing(table.names, 30)}. Add or "
            "rename the column. Deleting the term from the external formula is invalid: the other coefficients were "
            "adjusted for it."
        )
    theirs, ours = source._response, sample.formula.response or Factor.of_column("y")
    # Studies may call one response by different names, so only a response that these data can tell apart is refused.
    if theirs is None or theirs.key == ours.key or not set(theirs.variables) <= {*sample.table.names, *ours.variables}:
        return
    if sample.formula.response or theirs.key != ("column", theirs.variables[0]):
        raise ValueError(
            f"The source {name!r} models {theirs.name}, but this model is of {ours.name}. They must agree."
        )


def _inside(source: External, name: str, sample: Sample) -> float:
    """The part of the internal rows that were in the study, taking dropped rows to be like the others."""
    n_given = len(sample.table) + sample.n_dropped
    part = 1.0 if source._study.shared == "all" else float(source._study.shared) / n_given
    if part > 1:
        raise ValueError(
            f"The source {name!r} has shared={source._study.shared}, but there are only {n_given} internal rows."
        )
    return part


def _internal_overlap(sources: tuple[External, ...], inside: np.ndarray, n_rows: int) -> np.ndarray:
    counted = inside * [source.n not in (None, np.inf) for source in sources]
    return np.outer(counted, counted) * n_rows


def _overlap(
    sources: tuple[External, ...], names: list[str], inside: np.ndarray, n_rows: int, overlap: Any
) -> np.ndarray:
    """The people in each pair of studies. Unless told otherwise, they meet only in the internal rows."""
    if not isinstance(overlap, Mapping):
        raise TypeError("overlap must map pairs of source names to counts, as in {('a', 'b'): 1500}.")
    sizes = np.array([source._study.report.size for source in sources])
    people = _internal_overlap(sources, inside, n_rows)
    np.fill_diagonal(people, sizes)
    for pair, count in overlap.items():
        if not (isinstance(pair, tuple) and len(pair) == len(set(pair) & set(names)) == 2):
            raise ValueError(f"overlap has {pair!r}, which is not a pair of the sources' names: [{listing(names)}].")
        s, t = map(names.index, pair)
        if {sources[s].n, sources[t].n} & {None, np.inf}:
            raise ValueError(f"overlap needs a finite n for both of {pair!r}.")
        if not people[s, t] <= read_number(count, f"overlap[{pair!r}]", low=0) <= min(sizes[s], sizes[t]):
            raise ValueError(f"overlap[{pair!r}] must lie between {people[s, t]:g} and {min(sizes[s], sizes[t]):g}.")
        people[s, t] = people[t, s] = count
    if overlap and np.linalg.eigvalsh(people)[0] < -1e-9 * sizes.max():
        raise ValueError("No set of studies can have these overlaps. Give the count for every pair that shares people.")
    return people


def _common_reference(sources: tuple[External, ...]) -> Table | None:
    first = sources[0]._study.reference
    if not all(same_rows(first, source._study.reference) for source in sources[1:]):
        raise ValueError("The sources must describe one population: give them all the same reference rows, or none.")
    return first
