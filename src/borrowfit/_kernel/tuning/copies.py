"""Rows that were entered more than once, as in a bootstrap sample. Held out alone, each is predicted by its copy."""

import numpy as np

from borrowfit._sums.cloud import distinct_rows

from .splits import FOLDS

_FEW = 0.05  # of the rows
# Rows that share their covariates are copies if they differ in y this much less often than any two rows do.
_RARELY = 0.1
_SCREEN_FROM, _TOO_FEW_TO_SCREEN = 100_000, 500  # rows in the sample, and in the part of it that is screened


def originals(points: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """For each row, the number of the one that it copies; None if few rows are copies, or ties are natural."""
    if len(y) > _SCREEN_FROM and not _copies_in_part(points, y):
        return None
    most = int((1 - _FEW) * len(y))
    if (places := distinct_rows(points, most)) is None:
        return None
    if (rows := distinct_rows(np.column_stack([points, y]), most)) is None or len(rows[0]) < FOLDS:
        return None
    differing = (len(rows[0]) - len(places[0])) / (len(y) - len(places[0]))
    by_chance = 1 - np.square(np.unique(y, return_counts=True)[1] / len(y)).sum()
    return rows[1] if differing < _RARELY * by_chance else None


def _copies_in_part(points: np.ndarray, y: np.ndarray) -> bool:
    """Look at one row in 64, chosen by its contents so that its copies come along."""
    codes = (points @ np.sqrt(np.arange(2, 2 + points.shape[1])) + y).astype(np.float32).view(np.uint32)
    part = np.flatnonzero(codes * np.uint32(0x9E3779B1) >> 26 == 0)
    rows = np.column_stack([points[part], y[part]])
    return len(part) < _TOO_FEW_TO_SCREEN or distinct_rows(rows, int((1 - _FEW / 2) * len(part))) is not None
