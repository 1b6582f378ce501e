"""What the sources say about a case-control sample's selection, and where to start looking for it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from borrowfit._borrowing.moments import Moments
from borrowfit._cml.population import Population
from borrowfit._cml.refit import Refit, solve_symmetric
from borrowfit._models.glm.fit import GLMFit, pilot_step
from borrowfit._sampling.case_control import Selection

# Parameters that the sources hardly depend on would drift without bound, so they get normal priors with these standard
# deviations: on the log odds of the outcome, and on the log of each stratum's share of the population.
_LOG_ODDS_SD = 2.0
_LOG_SHARE_SD = 1.0
# The reported values identify a shift in the log odds if they carry this share of what the rows would say about it.
_INFORMATIVE = 0.02
_MAX_STEPS = 25


@dataclass(frozen=True)
class Nuisance:
    """The entries of ψ after the coefficients are `centre + axes @ z`. The first `n_vague` of z are standard normal."""

    centre: np.ndarray
    axes: np.ndarray
    n_vague: int
    z: np.ndarray
    theta: np.ndarray | None = None  # The external models refitted near z, on standardized axes.
    slope: np.ndarray | None = None  # Of its reported entries in z.

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0), np.empty((0, 0)), 0, np.empty(0))

    def psi(self, coef: np.ndarray) -> np.ndarray:
        return np.concatenate([coef, self.centre + self.axes @ self.z])

    @property
    def precision(self) -> np.ndarray:
        """Of the prior on z."""
        return np.diag(np.arange(len(self.z)) < self.n_vague).astype(float)


def locate(selection: Selection, population: Population, internal: GLMFit, moments: Moments) -> Nuisance:
    """The selection under which the refitted external models come nearest to the standardized `moments`."""
    n = len(population.rows.x)
    if step := pilot_step(n):
        pilot = population.thinned(step), moments.subset(np.arange(0, n, step))
        mean, _ = replace(pilot[0], observed=True).means(np.zeros(population.width))
        # A pilot that lacks a rare level, or a stratum's cases, cannot speak for the rest.
        seen = (
            np.bincount(selection.strata[::step], mean, len(selection.log_ratios))
            if population.rows.y is not None
            else 10
        )
        if np.min(seen) >= 10 and np.all(np.count_nonzero(pilot[1].parts(moments.coef)[0], axis=0) >= 50):
            population, moments = pilot
    nuisance, k = _directions(selection, replace(population, observed=False), internal, moments), len(internal.coef)
    for _ in range(_MAX_STEPS):
        refit = Refit.at(nuisance.psi(internal.coef), population, moments, nuisance.theta)
        slope, prior = refit.slope[:, k:] @ nuisance.axes, nuisance.precision
        weighted = solve_symmetric(refit.covariance(internal.cov), slope).T
        move = -solve_symmetric(weighted @ slope + prior, weighted @ refit.difference + prior @ nuisance.z)
        length = np.abs(move).max(initial=0)
        nuisance = replace(nuisance, z=nuisance.z + move / max(1, length), theta=refit.theta, slope=slope)
        if length < (1e-6 if population.observed else 1e-2):
            break
    return nuisance


def _directions(selection: Selection, population: Population, internal: GLMFit, moments: Moments) -> Nuisance:
    """Split ρ into the directions that the reported values identify and those that they do not."""
    hidden, n_shares = selection.hidden, population.width - selection.hidden.stop
    centre = np.concatenate([selection.centre, np.zeros(n_shares)])
    psi = np.concatenate([internal.coef, centre])
    refit, (mean, weights) = Refit.at(psi, population, moments), population.means(psi)
    variance = mean * (1 - mean) * (1 if weights is None else weights)
    carried, shifts = moments.parts(refit.theta)[0] @ refit.bread.T, population.shifts(hidden)
    noise, whole = (carried.T * variance) @ carried, (shifts.T * variance) @ shifts
    # The ridges keep sources that repeat each other, and levels that reference rows lack, from counting as evidence.
    noise += 0.05 * np.diag(noise.diagonal())
    whole += 1e-10 * np.diag(np.where(whole.diagonal() > 0, whole.diagonal(), 1e10))
    slope = refit.slope[:, hidden]
    share, vectors = linalg.eigh(slope.T @ solve_symmetric(noise, slope), whole)
    vague = share < _INFORMATIVE
    vectors = vectors * np.sqrt(variance.sum()) * np.where(vague, _LOG_ODDS_SD, 1)
    axes = linalg.block_diag(vectors, _LOG_SHARE_SD * np.eye(n_shares))
    vague = np.concatenate([vague, np.ones(n_shares, bool)])
    return Nuisance(centre, axes[:, np.argsort(~vague, kind="stable")], vague.sum(), np.zeros(len(vague)), refit.theta)
