"""A logarithm for skewed covariates, on whose scale one bandwidth suits both the crowded end and the tail."""

from dataclasses import dataclass

import numpy as np

from borrowfit._kernel.smoothers.space import Space

# The reach from the median to the 95th centile, over that to the 5th. It is 5.2 for a standard lognormal.
_SKEWED, _MOST_SKEWED = 2.5, 50.0


@dataclass(frozen=True)
class Warp:
    columns: tuple[tuple[int, float, float], ...]  # axis, origin and unit

    @classmethod
    def of(cls, space: Space) -> "Warp":
        columns = []
        for axis, (low, middle, high) in enumerate(space.centiles.T):
            short, long = sorted([middle - low, high - middle])
            if long > _SKEWED * short:
                ratio = long / max(short, long / _MOST_SKEWED)
                # log(x − origin) has the three centiles evenly spaced.
                distance = long / (ratio - 1) * (1 if high - middle == long else -1)
                columns.append((axis, middle - distance, abs(distance) / ratio / 2))
        return cls(tuple(columns))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        warped = points.copy() if self.columns else points
        for axis, origin, unit in self.columns:
            # Unlike the logarithm, this is defined beyond the origin too.
            warped[:, axis] = np.arcsinh((points[:, axis] - origin) / unit)
        return warped
