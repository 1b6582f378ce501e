"""The internal-only fit, as the compatibility test sees it."""

import numpy as np

from .._external import Moments
from .._external.comparison import Comparison, cautious_covariance, compare_fitted
from .._glm.fit import GLMFit
from .._glm.row_sums import Observations


def compare(
    rows: Observations, reference: Observations | None, internal: GLMFit, moments: Moments, sandwich: bool
) -> Comparison:
    """`moments` are on the `reference` rows, if there are any."""
    assert rows.y is not None
    _refuse_exact_fit(rows, internal)
    bound, family = reference or rows, rows.family
    eta = _predictor(bound, internal)
    return compare_fitted(
        moments.independent(rows.y),
        family.link.mean(eta),
        lambda mean: internal.dispersion * family.variance(mean),
        bound.x * family.link.slope(eta)[:, None],
        _cautious_sandwich(rows, internal) if sandwich else internal.cov,
    )


def _predictor(rows: Observations, fit: GLMFit) -> np.ndarray:
    return rows.x @ fit.coef if rows.offset is None else rows.x @ fit.coef + rows.offset


def _cautious_sandwich(rows: Observations, fit: GLMFit) -> np.ndarray:
    eta, family = _predictor(rows, fit), rows.family
    weight = family.score_weight(eta)
    # On axes that make the information the identity, so that no unit is lost in rounding.
    axes = np.linalg.inv(np.linalg.cholesky((rows.x.T * (weight * family.link.slope(eta))) @ rows.x)).T
    scores = rows.x @ axes * (weight * (rows.y - family.link.mean(eta)))[:, None]
    return axes @ cautious_covariance(scores, fit.dispersion * np.eye(len(axes))) @ axes.T


def _refuse_exact_fit(rows: Observations, internal: GLMFit) -> None:
    """Raise if the residuals are only rounding: under 1e-6 of the response's spread, or 1e-13 of its size."""
    assert rows.y is not None
    if not rows.family.has_dispersion:
        return
    centre = rows.y.mean()
    if internal.dispersion * rows.family.variance(centre) <= 1e-12 * rows.y.var() + 1e-26 * centre**2:
        raise ValueError(
            "The residual variance is zero: the model fits the response exactly, so there is nothing to borrow. "
            "Remove any covariate that copies the response, or pass external=None."
        )
