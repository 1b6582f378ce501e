"""The internal-only fit, as the compatibility test sees it."""

import numpy as np

from borrowfit._borrowing.gaps import Comparison, cautious_covariance, compare_fitted, compare_responses
from borrowfit._borrowing.moments import Moments
from borrowfit._models.glm.columns import gram_of, product
from borrowfit._models.glm.fit import GLMFit
from borrowfit._models.glm.passes import IDENTITY
from borrowfit._models.glm.row_sums import Observations, row_sums

from .population import scores
from .problem import Problem
from .refit import Refit

# The test lets the log odds that a source identifies move this far, so that the value which does so is not tested.
_FREE_SD = 3.0


def compare(problem: Problem, moments: Moments) -> Comparison:
    rows, bound, internal, family = problem.rows, problem.population.rows, problem.internal, problem.rows.family
    assert rows.y is not None
    _refuse_exact_fit(rows, internal)
    moments = problem.prepared(moments)
    if problem.selection is None and problem.population.observed:
        return compare_responses(moments, rows.y)
    cov = _cautious_sandwich(rows, internal) if problem.sandwich else internal.cov
    if problem.selection is not None:
        return _compare_weighted(problem, moments, cov)
    return compare_fitted(
        moments, bound.x, problem.curves, lambda mean: internal.dispersion * family.variance(mean), cov
    )


def _compare_weighted(problem: Problem, moments: Moments, cov: np.ndarray) -> Comparison:
    """At the selection that suits the reported values best, which is then allowed its own uncertainty."""
    nuisance, population = problem.nuisance(moments), problem.population
    influence = problem.influence if population.observed else None
    refit = Refit.at(nuisance.psi(problem.internal.coef), population, moments, nuisance.theta, influence)
    slope, vague = refit.slope[:, len(cov) :] @ nuisance.axes, nuisance.precision.diagonal() > 0
    # The priors are centred on z = 0.
    back = slope[:, vague] @ nuisance.z[vague]
    noise = refit.covariance(cov if influence is None else gram_of(influence))
    noise += slope[:, vague] @ slope[:, vague].T
    return Comparison(refit.theta[moments.reported] - back, refit.difference - back, noise, _FREE_SD * slope[:, ~vague])


def _cautious_sandwich(rows: Observations, fit: GLMFit) -> np.ndarray:
    # On axes that make the information the identity, so that no unit is lost in rounding.
    axes = np.linalg.inv(np.linalg.cholesky(-row_sums(rows, fit.coef, curvature="expected").hessian)).T
    terms = product(scores(rows, fit.coef), axes)
    return axes @ cautious_covariance(gram_of(terms), [terms], fit.dispersion * np.eye(len(axes))) @ axes.T


def _refuse_exact_fit(rows: Observations, internal: GLMFit) -> None:
    """Raise if the residuals are only rounding: under 1e-6 of the response's spread, or 1e-13 of its size."""
    assert rows.y is not None
    if not rows.family.has_dispersion:
        return
    centre, constant = rows.y.mean(), np.broadcast_to(1.0, (len(rows.y), 1))
    spread = row_sums(Observations(constant, rows.y, IDENTITY), np.array([centre])).pearson / len(rows.y)
    if internal.dispersion * rows.family.variance(centre) <= 1e-12 * spread + 1e-26 * centre**2:
        raise ValueError(
            "The residual variance is zero: the model fits the response exactly, so there is nothing to borrow. "
            "Remove any covariate that copies the response, or pass external=None."
        )
