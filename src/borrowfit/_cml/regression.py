"""Chen and Chen's generalised regression: correct the internal fit by its regression on the refitted external one."""

import numpy as np

from borrowfit._borrowing.moments import Moments
from borrowfit._models.glm.columns import gram_of

from .problem import Estimate, Problem
from .refit import Refit, solve_symmetric


def fit_gr(problem: Problem, moments: Moments) -> Estimate:
    """Every covariance comes from the rows' influence, so the external variables need not be in the internal model."""
    moments, internal, influence = problem.prepared(moments), problem.internal, problem.influence
    nuisance, k = problem.nuisance(moments), len(internal.coef)
    refit = Refit.at(nuisance.psi(internal.coef), problem.population, moments, nuisance.theta, influence)
    own = gram_of(influence)
    assert refit.cross is not None
    noise, cross = refit.covariance(own), refit.cross + own @ refit.slope[:, :k].T

    # Generalised least squares for the selection, then the regression on what that leaves unexplained.
    slope, prior = refit.slope[:, k:] @ nuisance.axes, nuisance.precision
    weighted, gain = solve_symmetric(noise, slope).T, solve_symmetric(noise, cross.T).T
    spread = solve_symmetric(weighted @ slope + prior, np.eye(len(prior)))
    move = -spread @ (weighted @ refit.difference + prior @ nuisance.z)
    along = np.vstack([-gain @ slope, nuisance.axes])
    psi = nuisance.psi(internal.coef - gain @ refit.difference) + along @ move
    cov = along @ spread @ along.T
    cov[:k, :k] += own - gain @ cross.T
    return Estimate(psi, cov, internal.dispersion, internal.n_iter, np.empty(0))
