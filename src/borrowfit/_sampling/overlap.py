"""The people that the sources share with the study, and with each other."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from borrowfit._data import Sample, listing, read_number


def part_inside(shared: float | str, name: str, sample: Sample) -> float:
    """The part of the internal rows that were in a source's study, taking dropped rows to be like the others."""
    n_given = len(sample.table) + sample.n_dropped
    part = 1.0 if shared == "all" else float(shared) / n_given
    if part > 1:
        raise ValueError(f"The source {name!r} has shared={shared}, but there are only {n_given} internal rows.")
    return part


def people_in_both(sizes: dict[str, float | None], internal: np.ndarray, overlap: Any) -> np.ndarray:
    """For each pair of named studies. Unless `overlap` says otherwise, they meet only in the `internal` rows.

    A size is None where it is unknown or infinite.
    """
    if not isinstance(overlap, Mapping):
        raise TypeError("overlap must map pairs of source names to counts, as in {('a', 'b'): 1500}.")
    names, people = list(sizes), internal.copy()
    np.fill_diagonal(people, [size or 1 for size in sizes.values()])
    for pair, count in overlap.items():
        if not (isinstance(pair, tuple) and len(pair) == len(set(pair) & set(names)) == 2):
            raise ValueError(f"overlap has {pair!r}, which is not a pair of the sources' names: [{listing(names)}].")
        if None in (sizes[pair[0]], sizes[pair[1]]):
            raise ValueError(f"overlap needs a finite n for both of {pair!r}.")
        s, t = map(names.index, pair)
        most = min(people[s, s], people[t, t])
        if not people[s, t] <= read_number(count, f"overlap[{pair!r}]", low=0) <= most:
            raise ValueError(f"overlap[{pair!r}] must lie between {people[s, t]:g} and {most:g}.")
        people[s, t] = people[t, s] = count
    if overlap and np.linalg.eigvalsh(people)[0] < -1e-9 * people.max():
        raise ValueError("No set of studies can have these overlaps. Give the count for every pair that shares people.")
    return people
