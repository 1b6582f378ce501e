"""Checks and copies on several threads. On one, they would take a quarter of the time of a large kernel fit."""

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


def copy_column(values: np.ndarray, out: np.ndarray, centre: float = 0.0, scale: float = 1.0) -> None:
    """Write (values − centre) × scale."""
    values = values if _plain(values) else values.astype(float)
    sweeps.copy(values, out, centre, scale, threads_for(0.4 * len(values), current_threads()))


def copied(values: np.ndarray) -> np.ndarray:
    """As float64, in C order."""
    if not (_plain(values) and values.flags.c_contiguous):
        return np.array(values, dtype=float, order="C")
    out = np.empty(values.shape)
    copy_column(values.reshape(-1), out.reshape(-1))
    return out
