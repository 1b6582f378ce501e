"""The coverage of kernel intervals in weighted, clustered and two-phase samples, at nine points."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

import borrowfit as bf

from .runner import chosen, print_table, read_options, replicate

_POINTS = pd.DataFrame([(x, z) for x in (-1.0, 0.0, 1.0) for z in (-1.0, 0.0, 1.0)], columns=["x", "z"])
_SHARED = 0.3  # of the noise's variance, within a cluster
_THRESHOLD = 2.0  # above which the response is an event
_SOURCE_ROWS = 10_000


class _Study(NamedTuple):
    rows: pd.DataFrame
    options: dict[str, str]
    cohort: pd.DataFrame | None = None


def _mean(rows: pd.DataFrame) -> pd.Series:
    return rows.x + 0.5 * np.sin(1.5 * rows.x) + 0.5 * rows.z


def _people(
    rng: np.random.Generator, binary: bool, clusters: int, size: int = 1, between: bool = False
) -> pd.DataFrame:
    """x is constant within a cluster if it is `between` them. z always varies within."""
    centre = np.repeat(np.arange(clusters), size)
    x, z, own = rng.normal(size=(3, len(centre)))
    level, shared = rng.normal(size=(2, clusters))[:, centre]
    rows = pd.DataFrame({"x": level if between else x, "z": z, "centre": centre})
    rows["noise"] = np.sqrt(_SHARED) * shared + np.sqrt(1 - _SHARED) * own
    y = _mean(rows) + rows.noise
    return rows.assign(y=(y > _THRESHOLD).astype(float) if binary else y)


def _drawn(rng: np.random.Generator, rows: pd.DataFrame, chances: Any) -> pd.DataFrame:
    return rows.assign(w=1 / chances)[rng.random(len(rows)) < chances]


def _clustered(rng: np.random.Generator, binary: bool, **shape: Any) -> _Study:
    return _Study(_people(rng, binary, **shape), {"cluster": "centre"})


def _informative(rng: np.random.Generator, binary: bool, **shape: Any) -> _Study:
    rows = _people(rng, binary, **shape)
    options = {"weights": "w"} | ({"cluster": "centre"} if "size" in shape else {})
    return _Study(_drawn(rng, rows, 0.04 + 0.16 * ndtr(rows.noise + 0.5 * rows.z)), options)


def _two_phase(rng: np.random.Generator, binary: bool) -> _Study:
    cohort = _people(rng, binary, 3000)
    chances = np.where(cohort.y > (0 if binary else _THRESHOLD), 0.8, 0.12)
    return _Study(_drawn(rng, cohort, chances), {"weights": "w"}, cohort)


_DESIGNS: dict[str, tuple[Callable[..., _Study], bool]] = {
    "informative weights": (partial(_informative, clusters=5000), False),
    "informative weights, 0/1": (partial(_informative, clusters=5000), True),
    "30 clusters, x within": (partial(_clustered, clusters=30, size=20), False),
    "30 clusters, x between": (partial(_clustered, clusters=30, size=20, between=True), False),
    "30 clusters, x between, 0/1": (partial(_clustered, clusters=30, size=20, between=True), True),
    "30 clusters, informative weights": (partial(_informative, clusters=30, size=170), False),
    "200 clusters of 3, x between": (partial(_clustered, clusters=200, size=3, between=True), False),
    "two-phase": (_two_phase, False),
    "two-phase, 0/1": (_two_phase, True),
}


def _trial(rng: np.random.Generator, draw: Callable[..., _Study], binary: bool) -> np.ndarray:
    rows, options, cohort = draw(rng, binary)
    truth = ndtr(_mean(_POINTS) - _THRESHOLD) if binary else _mean(_POINTS)
    others, shared = (_people(rng, binary, _SOURCE_ROWS), 0) if cohort is None else (cohort, "all")
    source = bf.External.from_data("y ~ x", others, family="binomial" if binary else "gaussian", shared=shared)
    models = [
        bf.KernelRegressor("y ~ x + z"),
        bf.KernelRegressor("y ~ x + z", **options),
        bf.CKRegressor("y ~ x + z", external=source, **options),
    ]
    results = []
    for model in models:
        found = model.fit(rows).predict_ci(_POINTS)
        covers = (found.lower <= truth) & (truth <= found.upper)
        results.append([covers, (model.predict(_POINTS) - truth) ** 2, found.upper - found.lower])
    rejects = np.full((3, len(_POINTS)), models[-1].compatibility_.pvalue < 0.05)
    return np.array([*results, rejects], float)


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=200, named=True)
    for name, design in chosen(_DESIGNS, options):
        ignored, alone, borrowed, rejects = replicate(_trial, options, *design).mean(axis=0)
        yield {
            "sample": name,
            "design ignored": ignored[0].mean(),
            "alone": alone[0].mean(),
            "lowest alone": alone[0].min(),
            "with a source": borrowed[0].mean(),
            "lowest with it": borrowed[0].min(),
            "squared error": borrowed[1].sum() / alone[1].sum(),
            "length": borrowed[2].sum() / alone[2].sum(),
            "test rejects at 5%": rejects.mean(),
        }


if __name__ == "__main__":
    print_table(_rows())
