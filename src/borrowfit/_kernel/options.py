"""Checks of the kernel estimators' options."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from borrowfit._sums.kernels import Kernel

from .embedding import Embedding
from .smoothers import Space

RULES = ("auto", "cv", "cv-common")
_MAX_MOMENTS = 5000  # sums behind one local polynomial: 16 covariates at degree 2, or 98 at degree 1


def read_degree(degree: Any, kernel: Kernel) -> int | None:
    """None stands for "auto"."""
    if isinstance(degree, str) and degree == "auto":
        return None
    if isinstance(degree, bool) or not isinstance(degree, Integral) or degree not in (0, 1, 2):
        raise ValueError(f"degree must be 0, 1, 2 or 'auto'; got {degree!r}.")
    if degree and kernel.name == "gaussian4":
        raise ValueError("kernel='gaussian4' is for degree 0 only. For less bias, use kernel='gaussian' with degree=2.")
    return int(degree)


def check_size(p: int, degree: int) -> None:
    if math.comb(p + 2 * degree, p) > _MAX_MOMENTS:
        raise ValueError(
            f"degree={degree} is too costly for {p} continuous covariates. Lower it, or pass transformer=bf.SIR(2)."
        )


def read_rule(bandwidth: Any, name: str) -> str | None:
    """The rule that chooses a bandwidth, or None if it is given."""
    if not isinstance(bandwidth, str):
        return None
    if bandwidth not in RULES:
        raise ValueError(f"{name} must be a number, one for each covariate, or one of {RULES}; got {bandwidth!r}.")
    return bandwidth


def read_bandwidths(given: Any, name: str, embedding: Embedding, space: Space) -> tuple[float, ...]:
    """A number, or one for each covariate in the user's order or by name, as one for each column of the space."""
    names = embedding.names
    if isinstance(given, Mapping) or (isinstance(given, pd.Series) and given.index.inferred_type == "string"):
        if set(given.keys()) != set(names):
            raise ValueError(f"{name} must name exactly the covariates {list(names)}; got {list(given.keys())}.")
        given = [given[covariate] for covariate in names]
    values = np.asarray(given) if isinstance(given, Iterable | int | float | np.number) else np.array(None)
    if values.dtype.kind not in "iuf" or values.shape not in ((), (len(names),)):
        raise ValueError(f"{name} must be a number, or one for each of the covariates {list(names)}; got {given!r}.")
    bandwidths = np.ones(len(space.units))
    bandwidths[embedding.columns] = values
    for covariate, column in zip(names, embedding.columns, strict=True):
        if column < space.p and not 0 < bandwidths[column] < np.inf:
            raise ValueError(f"{name} must be positive and finite, but is {bandwidths[column]:g} for {covariate!r}.")
        if column >= space.p and not 0 <= bandwidths[column] <= 1:
            raise ValueError(
                f"{name} for the categorical {covariate!r} is the weight λ on other levels, from 0 to 1, but is "
                f"{bandwidths[column]:g}. Give one bandwidth for each covariate."
            )
    return tuple(bandwidths.tolist())


def read_grid(grid: Any, embedding: Embedding, space: Space) -> list[tuple[float, ...]]:
    if isinstance(grid, str | Mapping) or not isinstance(grid, Iterable) or not len(candidates := list(grid)):
        raise ValueError(f"bandwidth_grid must be a non-empty list of bandwidths; got {grid!r}.")
    name = "Each bandwidth in bandwidth_grid"
    return list(dict.fromkeys(read_bandwidths(candidate, name, embedding, space) for candidate in candidates))
