"""Checks and copies on several threads. On one, they would take a quarter of the time of a large kernel fit."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from . import sweeps
from .threads import current_threads, threads_for


def _plain(values: np.ndarray) -> bool:
    return values.dtype == np.float64 and values.flags.aligned


def all_finite(values: np.ndarray) -> bool:
    """One pass with no temporary, unless the sum overflows."""
    if _plain(values) and values.flags.forc:
        total = sweeps.total(values.ravel("K"), threads_for(0.2 * values.size, current_threads()))
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            total = values.sum()
    return bool(np.isfinite(total) or np.isfinite(values).all())


def stacked(
    columns: Iterable[np.ndarray],
    n_rows: int,
    order: Literal["C", "F"],
    centres: np.ndarray | None = None,
    scales: np.ndarray | None = None,
) -> np.ndarray:
    """A new float64 matrix of (column − centre) × scale."""
    plain = list(columns)
    out = np.empty((n_rows, len(plain)), order=order)
    for j, column in enumerate(plain):
        if not _plain(column) or column.shape != (n_rows,):
            out[:, j] = column
            plain[j] = out[:, j]
    if out.size:
        centres = np.zeros(len(plain)) if centres is None else centres
        scales = np.ones(len(plain)) if scales is None else scales
        sweeps.copy(plain, out, centres, scales, threads_for(0.4 * out.size, current_threads()))
    return out


def copied(values: np.ndarray) -> np.ndarray:
    """As float64, in C order."""
    if values.ndim == 1 or values.flags.c_contiguous:
        return stacked([values.reshape(-1)], values.size, "C").reshape(values.shape)
    return stacked(values.T, len(values), "C")


def add_by_group(groups: np.ndarray, rows: np.ndarray, totals: np.ndarray) -> None:
    """Add each row to its group's row of `totals`."""
    sweeps.add_by_group(np.ascontiguousarray(groups, np.intp), rows, totals)
