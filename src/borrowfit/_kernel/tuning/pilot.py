"""A small stand-in for a large sample, on which a search finds where to start."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from borrowfit._kernel.smoothers import Space
from borrowfit._sums.cloud import spatial_order

from .ranking import ranked_columns

LARGE_SAMPLE = 20_000  # rows; the most that a whole search is run on
_ROWS_AT_ONCE = 2**18  # so that Ctrl-C lands


class Pilot(NamedTuple):
    space: Space
    groups: np.ndarray  # (pilot row, the rows that it stands for)

    def means(self, values: np.ndarray) -> np.ndarray:
        return values[self.groups].mean(axis=1)


def condense(space: Space, y: np.ndarray) -> Pilot | None:
    """Average equal groups of neighbouring rows, or return None for a sample that is small already.

    Unlike a subsample, the averages keep the signal-to-noise ratio of all the rows, and so their best bandwidths.
    """
    if len(space) <= LARGE_SAMPLE:
        return None
    size = 1 << (len(space) // LARGE_SAMPLE).bit_length()
    points, p = space.cloud.points, space.p
    # Categories count as far apart, so that few groups mix them.
    scales = np.append(1 / (space.bulk * space.units[:p]), np.full(len(space.levels), 1e6))
    # Of two with as many levels, the formula's order must not decide which is split first.
    scales[ranked_columns(space, y)[p:]] *= 1 - 1e-6 * np.arange(len(space.levels))
    groups = spatial_order(points, scales, size, space.cloud.threads)[: len(space) // size * size].reshape(-1, size)
    centres = points[groups[:, 0]]
    step = max(1, _ROWS_AT_ONCE // size)
    for part in (slice(start, start + step) for start in range(0, len(groups), step)):
        for axis in range(p):
            centres[part, axis] += (points[:, axis][groups[part]] - centres[part, axis, None]).mean(axis=1)
    return Pilot(replace(space, cloud=space.targets(centres)), groups)
