"""The gap: what the study makes of each quantity that a source reported, less the reported value.

A model that can say how each row moves the gap and its own coefficients gets the test and the combined estimate.
"""

from typing import NamedTuple

import numpy as np

from borrowfit._linalg import pseudo_inverse, solve_symmetric

# A regression on the gap that rests on f clusters adds about (values / f) to the variance. It counts for half, beside
# the one from rows, at this many clusters for each value (bench/studies/samples.py).
_CLUSTERS_PER_VALUE = 100
# This many clusters set the gain without help from `Gap.by_rows`.
PLENTY = 10_000


class Unknowns(NamedTuple):
    """Further parameters z that the gap depends on, such as the prevalence behind a case-control sample."""

    slope: np.ndarray  # Of the gap in z.
    value: np.ndarray  # The z at which the gap was taken.
    vague: np.ndarray  # Which of them have a standard normal prior. The others have none.

    def step(self, difference: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change in z that best closes a gap, by generalised least squares, and the covariance of the result."""
        if not len(self.value):
            return self.value, np.empty((0, 0))
        weighted = solve_symmetric(covariance, self.slope).T
        spread = pseudo_inverse(weighted @ self.slope + np.diag(self.vague))
        return -spread @ (weighted @ difference + self.vague * self.value), spread


class Gap(NamedTuple):
    """For the reported values alone, on well-conditioned axes."""

    to_terms: np.ndarray
    refitted: np.ndarray
    difference: np.ndarray
    own: np.ndarray  # S, the covariance from sampling the study.
    external: np.ndarray  # V, that from the sources.
    unknowns: Unknowns
    joint: np.ndarray | None = None  # Like S, for the study's own coefficients and then the gap.
    scale: np.ndarray | None = None  # Of the differences to expect between populations, where S is no guide to them.
    allowance: np.ndarray | float = 0.0  # Added to V, for values that are to count for less.
    freedom: float = np.inf  # Of S.
    by_rows: np.ndarray | None = None  # What `joint` would be if clustered rows were independent.

    @property
    def covariance(self) -> np.ndarray:
        return self.own + self.external + self.allowance

    def at_prior(self) -> Gap:
        """With each vague unknown at the centre of its prior, whose spread joins S. The free ones are left."""
        slope, value, vague = self.unknowns
        back, own = slope[:, vague] @ value[vague], self.own + slope[:, vague] @ slope[:, vague].T
        free = Unknowns(slope[:, ~vague], value[~vague], vague[~vague])
        return self._replace(refitted=self.refitted - back, difference=self.difference - back, own=own, unknowns=free)


class Shift(NamedTuple):
    """What is known of the part of a gap that is a real difference between the populations."""

    mean: np.ndarray
    covariance: np.ndarray


def combine(coef: np.ndarray, gap: Gap, shift: Shift | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Correct the study's own coefficients by their regression on the gap, after Chen and Chen.

    Return the corrected coefficients followed by the unknowns, and their covariance.
    """
    assert gap.joint is not None
    k, unknowns = len(coef), gap.unknowns
    own, cross = gap.joint[:k, :k], _steadied_cross(gap, k)
    difference = gap.difference if shift is None else gap.difference - shift.mean
    gain = solve_symmetric(gap.covariance, cross.T).T
    move, spread = unknowns.step(difference, gap.covariance)
    along = np.vstack([-gain @ unknowns.slope, np.eye(len(move))])
    cov = along @ spread @ along.T
    cov[:k, :k] += own - gain @ cross.T
    pull = along @ spread @ solve_symmetric(gap.covariance, unknowns.slope).T
    pull[:k] += gain
    if shift is not None:
        cov += pull @ shift.covariance @ pull.T
        pull -= pull @ solve_symmetric(gap.covariance, shift.covariance).T
    # A steadied gain is judged by the covariance that the clusters show.
    unused = (gap.joint[:k, k:] - cross) @ pull.T
    cov[:k] -= unused
    cov[:, :k] -= unused.T
    return np.concatenate([coef - gain @ difference, unknowns.value]) + along @ move, cov


def steadied(gap: Gap, k: int) -> tuple[float, np.ndarray]:
    """Few clusters say too little to set the gain. So the covariance of any estimate with the gap is taken to be the
    first of these times the clusters' one, plus that from rows times the second. `joint` has k other estimates."""
    assert gap.joint is not None
    if gap.by_rows is None:
        return 1.0, np.zeros_like(gap.own)
    share = gap.freedom / (gap.freedom + _CLUSTERS_PER_VALUE * len(gap.own))
    return share, (1 - share) * solve_symmetric(gap.by_rows[k:, k:], gap.joint[k:, k:])


def _steadied_cross(gap: Gap, k: int) -> np.ndarray:
    assert gap.joint is not None
    share, by_rows = steadied(gap, k)
    return share * gap.joint[:k, k:] + (0 if gap.by_rows is None else gap.by_rows[:k, k:] @ by_rows)
