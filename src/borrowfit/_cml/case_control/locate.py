"""What the sources say about a case-control sample's selection, and where to start looking for it."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from borrowfit._borrowing import Evidence
from borrowfit._cml.nuisance import Nuisance
from borrowfit._cml.population import Population
from borrowfit._linalg import solve_symmetric
from borrowfit._models.glm import GLMFit, pilot_step
from borrowfit._sampling.case_control import Selection

# Parameters that the sources hardly depend on would drift without bound, so they get normal priors with these standard
# deviations: on the log odds of the outcome, and on the log of each stratum's share of the population.
_LOG_ODDS_SD = 2.0
_LOG_SHARE_SD = 1.0
# The reported values identify a shift in the log odds if they carry this share of what the rows would say about it.
_INFORMATIVE = 0.02
_MAX_STEPS = 25
# The fewest cases in a stratum, and rows of a level, with which a pilot can speak for the rest.
_PILOT_CASES, _PILOT_LEVEL = 10, 50


def locate(selection: Selection, population: Population, internal: GLMFit, evidence: Evidence) -> Nuisance:
    """The selection under which the refitted external models come nearest to the reported values."""
    population, evidence = _pilot(selection, population, evidence)
    nuisance, k = _directions(selection, replace(population, observed=False), internal, evidence), len(internal.coef)
    for _ in range(_MAX_STEPS):
        psi = nuisance.psi(internal.coef)
        refit = population.refit(evidence, psi, nuisance.theta)
        slope = population.slope(refit, psi)
        own = refit.spread + slope[:, :k] @ internal.cov @ slope[:, :k].T
        gap = refit.gap(own, nuisance.unknowns(slope[:, k:]))
        move, _ = gap.unknowns.step(gap.difference, gap.covariance)
        length = np.abs(move).max(initial=0)
        nuisance = replace(nuisance, z=nuisance.z + move / max(1, length), theta=refit.theta, slope=gap.unknowns.slope)
        if length < (1e-6 if population.observed else 1e-2):
            break
    return nuisance


def _pilot(selection: Selection, population: Population, evidence: Evidence) -> tuple[Population, Evidence]:
    """A few thousand rows of a large sample, unless they lack a stratum's cases or a rare level."""
    n = len(population.rows.x)
    if step := pilot_step(n):
        few, on_few = population.thinned(step), evidence.subset(np.arange(0, n, step))
        y, strata = few.rows.y, selection.strata[::step]
        has_cases = y is None or np.bincount(strata, y, len(selection.log_ratios)).min() >= _PILOT_CASES
        if has_cases and np.count_nonzero(on_few.moments.parts(evidence.coef)[0], axis=0).min() >= _PILOT_LEVEL:
            return few, on_few
    return population, evidence


def _directions(selection: Selection, population: Population, internal: GLMFit, evidence: Evidence) -> Nuisance:
    """Split ρ into the directions that the reported values identify and those that they do not."""
    hidden, n_shares = selection.hidden, population.width - selection.hidden.stop
    centre = np.concatenate([selection.centre, np.zeros(n_shares)])
    psi = np.concatenate([internal.coef, centre])
    refit = population.refit(evidence, psi)
    variance = refit.mean * (1 - refit.mean) * (1 if refit.weights is None else refit.weights)
    carried, shifts = evidence.moments.parts(refit.theta)[0] @ refit.bread.T, population.shifts(hidden)
    noise, whole = (carried.T * variance) @ carried, (shifts.T * variance) @ shifts
    # The ridges keep sources that repeat each other, and levels that reference rows lack, from counting as evidence.
    noise += 0.05 * np.diag(noise.diagonal())
    whole += 1e-10 * np.diag(np.where(whole.diagonal() > 0, whole.diagonal(), 1e10))
    slope = population.slope(refit, psi)[:, hidden]
    share, vectors = linalg.eigh(slope.T @ solve_symmetric(noise, slope), whole)
    vague = share < _INFORMATIVE
    vectors = vectors * np.sqrt(variance.sum()) * np.where(vague, _LOG_ODDS_SD, 1)
    axes = linalg.block_diag(vectors, _LOG_SHARE_SD * np.eye(n_shares))
    vague = np.concatenate([vague, np.ones(n_shares, bool)])
    return Nuisance(centre, axes[:, np.argsort(~vague, kind="stable")], vague.sum(), np.zeros(len(vague)), refit.theta)
