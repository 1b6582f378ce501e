"""The variance of a local fit to rows that depend on each other within clusters."""

import numpy as np

from borrowfit._kernel.smoothers import Smoother, Space, part_totals
from borrowfit._kernel.smoothers.local_fit import Details
from borrowfit._kernel.tuning.splits import cluster_splits
from borrowfit._sums.cloud import Cloud
from borrowfit._sums.plan import SumPlan

# Each group takes a pass over the targets. More clusters are merged at random, which keeps the variance unbiased and
# widens a 95% interval by 2%.
MOST_GROUPS = 64


class ClusterTotals:
    def __init__(self, space: Space, y: np.ndarray, residuals: np.ndarray) -> None:
        self.space, self.unit = space, np.abs(residuals).max() or 1
        self.groups = []
        for split in cluster_splits(space, y, MOST_GROUPS):
            weights = space.relative_weights[split.test]
            self.groups.append((space.take(split.test).cloud, [weights, weights * residuals[split.test] / self.unit]))

    def variance(self, smoother: Smoother, targets: Cloud, tol: float, details: Details) -> tuple[np.ndarray, ...]:
        """The sum over clusters of (Σ ℓ r)², and its degrees of freedom.

        Those are Satterthwaite's for noise that a cluster's rows share in full, so they count the nearby clusters.
        """
        variance, squares, fourths = np.zeros((3, len(targets)))
        for group in self.groups:
            share, total = part_totals(self.space, SumPlan(*group), smoother, targets, tol, details)
            variance += total**2
            squares += share**2
            fourths += share**4
        return variance * self.unit**2, np.clip(squares**2 / fourths, 1, len(self.groups) - 1)
