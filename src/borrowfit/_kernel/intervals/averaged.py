"""Averages of `Robust`'s estimates over many targets, and their joint covariance.

An average is Σ L y*, where L is the mean of the targets' weights on a row. Passes over random groups of the rows give
the totals of L times the residuals, whose squares estimate its variance.
"""

from collections.abc import Iterable

import numpy as np

from borrowfit._borrowing.constraint import weigh
from borrowfit._linalg import at_least
from borrowfit._results.limits import Averages
from borrowfit._sampling.units import totals_by

from .clustered import GroupTotals
from .robust import BIAS_SHARE, Robust


class RobustAverages:
    def __init__(self, robust: Robust) -> None:
        self.robust, response = robust, robust.response
        self.residuals = np.copysign(np.sqrt(response.noise), response.residuals)
        self.totals = GroupTotals(robust.space, robust.y, self.residuals)
        self.freedom = max(len(self.totals.groups) - 1, 1)

    def over(self, settings: Iterable[np.ndarray], shares: np.ndarray) -> Averages:
        """Each setting has a point for each share."""
        fits, totals, unreached = map(np.array, zip(*(self._one(points, shares) for points in settings), strict=True))
        covariance = self._covariance(totals, fits) * (1 + BIAS_SHARE)
        return Averages(fits[:, -1], covariance + np.diag(unreached**2) * self.robust.y.var())

    def _one(self, points: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The mean fit of each of `Robust`'s columns, each group's total, and the mean distance left unreached."""
        robust, tol = self.robust, self.robust.variance_tol
        points, places = np.unique(robust.narrow.warp(points), axis=0, return_inverse=True)
        shares = np.bincount(places, shares)
        fits, totals, unreached = np.zeros(len(robust.fit.spans)), np.zeros(len(self.totals.groups)), 0.0
        for smoother, rows, parts in robust.blend(points):
            targets, weights = robust.space.targets(points[rows]), shares[rows] * parts
            details = robust.fit.details(smoother, targets, robust.tol)
            fits += weights @ details.fits
            totals += [weights @ total for _, total in self.totals.each(smoother, targets, tol, details)]
            if len(far := np.flatnonzero(details.blend < 1)):
                unreached += weights[far] @ np.sqrt(robust.unreached(smoother, points[rows][far]))
        return fits, totals * self.totals.unit, unreached

    def _covariance(self, totals: np.ndarray, fits: np.ndarray) -> np.ndarray:
        space, shifted = self.robust.space, self.robust.response.shifted
        if shifted is None:
            return totals @ totals.T
        # The groups' estimate is too noisy to subtract the sources' gain from. So they measure only the noise that is
        # left, and the sources' own error is found from all the rows.
        along, terms = fits[:, : shifted.basis.shape[1]], weigh(weigh(shifted.basis, self.residuals), space.weights)
        left = totals - along @ shifted.gain @ totals_by(self.totals.labels, totals.shape[1], terms.__getitem__).T
        if space.clusters is not None:
            terms = totals_by(space.clusters, space.clusters.max() + 1, terms.__getitem__)
        noise, kept = terms.T @ terms, np.eye(len(shifted.gain)) - shifted.gain
        counted = shifted.saved + kept @ noise @ kept.T
        return left @ left.T + along @ (at_least(counted, noise) - counted) @ along.T
