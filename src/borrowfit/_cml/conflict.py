"""The internal-only fit, as the compatibility test sees it."""

from .._external import Moments
from .._external.comparison import Comparison, compare_fitted
from .._glm.fit import GLMFit
from .._glm.row_sums import Observations


def compare(rows: Observations, reference: Observations | None, internal: GLMFit, moments: Moments) -> Comparison:
    """`moments` are on the `reference` rows, if there are any."""
    assert rows.y is not None
    bound, family = reference or rows, rows.family
    eta = bound.x @ internal.coef if bound.offset is None else bound.x @ internal.coef + bound.offset
    mean, gradient = family.link.mean(eta), bound.x * family.link.slope(eta)[:, None]
    variance = internal.dispersion * family.variance(mean)
    return compare_fitted(moments.independent(rows.y), mean, variance, gradient, internal.cov)
