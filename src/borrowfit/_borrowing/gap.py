"""The gap: what the study makes of each quantity that a source reported, less the reported value.

A model that can say how each row moves the gap and its own coefficients gets the test and the combined estimate.
"""

from typing import NamedTuple

import numpy as np

from borrowfit._linalg import solve_symmetric


class Unknowns(NamedTuple):
    """Further parameters z that the gap depends on, such as the prevalence behind a case-control sample."""

    slope: np.ndarray  # Of the gap in z.
    value: np.ndarray  # The z at which the gap was taken.
    vague: np.ndarray  # Which of them have a standard normal prior. The others have none.

    def step(self, difference: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change in z that best closes a gap, by generalised least squares, and the covariance of the result."""
        weighted = solve_symmetric(covariance, self.slope).T
        spread = solve_symmetric(weighted @ self.slope + np.diag(self.vague), np.eye(len(self.value)))
        return -spread @ (weighted @ difference + self.vague * self.value), spread


class Gap(NamedTuple):
    """For the reported values alone, on well-conditioned axes."""

    to_terms: np.ndarray
    refitted: np.ndarray
    difference: np.ndarray
    own: np.ndarray  # S, the covariance from sampling the study.
    external: np.ndarray  # V, that from the sources.
    unknowns: Unknowns

    @property
    def covariance(self) -> np.ndarray:
        return self.own + self.external


def combine(coef: np.ndarray, joint: np.ndarray, gap: Gap) -> tuple[np.ndarray, np.ndarray]:
    """Correct the study's own coefficients by their regression on the gap, after Chen and Chen.

    `joint` is the covariance of the coefficients and then the gap, from sampling the study. Return the corrected
    coefficients followed by the unknowns, and their covariance.
    """
    k, unknowns = len(coef), gap.unknowns
    own, cross = joint[:k, :k], joint[:k, k:]
    gain = solve_symmetric(gap.covariance, cross.T).T
    move, spread = unknowns.step(gap.difference, gap.covariance)
    along = np.vstack([-gain @ unknowns.slope, np.eye(len(move))])
    cov = along @ spread @ along.T
    cov[:k, :k] += own - gain @ cross.T
    return np.concatenate([coef - gain @ gap.difference, unknowns.value]) + along @ move, cov
