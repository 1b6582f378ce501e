"""An order of the covariates that the data decide, for the steps of a search that must take them in some order."""

import numpy as np

from borrowfit._kernel.smoothers import Space

_MOST_ROWS = 50_000  # any order serves, so a part of a large sample can decide it


def ranked_columns(space: Space, y: np.ndarray) -> np.ndarray:
    """Continuous columns and then categorical ones, each from the most to the least related to y.

    Neither units, signs, labels nor the order of the formula can change it.
    """
    part = slice(None, None, 1 + len(y) // _MOST_ROWS)
    points, response = space.cloud.points[part], _standardised(y[part])
    strengths = [(_standardised(column) @ response) ** 2 for column in points.T[: space.p]]
    for codes in points.T[space.p :].astype(np.intp):
        strengths.append((np.bincount(codes, response) ** 2 / np.bincount(codes).clip(1)).sum())
    categorical = np.arange(len(strengths)) >= space.p
    return np.lexsort((-np.array(strengths), categorical))


def _standardised(values: np.ndarray) -> np.ndarray:
    """Centred, and of length 1 unless constant."""
    # Scaling first keeps the squares in range.
    scaled = values / (np.abs(values).max() or 1)
    centred = scaled - scaled.mean()
    return centred / (np.linalg.norm(centred) or 1)
