"""Wald tests and intervals from estimates and their covariance."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from borrowfit._models.glm.families import Family


def standard_errors(cov: np.ndarray) -> np.ndarray:
    # Exact external values can pin a coefficient, whose variance then rounds to either side of zero.
    return np.sqrt(np.maximum(cov.diagonal(), 0))


def coefficient_table(
    coef: np.ndarray,
    cov: np.ndarray,
    internal_coef: np.ndarray,
    internal_cov: np.ndarray,
    quantile: float,
    exponentiate: bool,
) -> dict[str, np.ndarray]:
    """The columns of `summary`. Standard errors stay on the linear predictor's scale."""
    se, internal_se = standard_errors(cov), standard_errors(internal_cov)
    shown = np.exp if exponentiate else np.asarray
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        z = coef / se
        return {
            "estimate": shown(coef),
            "se": se,
            "z": z,
            "pvalue": 2 * ndtr(-np.abs(z)),
            "lower": shown(coef - quantile * se),
            "upper": shown(coef + quantile * se),
            "internal_estimate": shown(internal_coef),
            "internal_se": internal_se,
            "variance_ratio": (se / internal_se) ** 2,
        }


def bounded_mean(family: Family, eta: np.ndarray) -> np.ndarray:
    """The mean, held in its range: beyond the fitted rows, a log risk can pass 0 and an inverse mean fall below it."""
    if family.link.name == "inverse":
        with np.errstate(divide="ignore"):
            return 1 / np.maximum(eta, 0)
    return np.clip(family.link.mean(eta), *family.bounds)


def mean_interval(family: Family, eta: np.ndarray, se: np.ndarray, quantile: float) -> tuple[np.ndarray, ...]:
    """The mean, its standard error and its limits, which are set on the linear predictor's scale."""
    ends = bounded_mean(family, eta - quantile * se), bounded_mean(family, eta + quantile * se)
    return bounded_mean(family, eta), np.abs(family.link.slope(eta)) * se, np.minimum(*ends), np.maximum(*ends)


class WaldTest(NamedTuple):
    statistic: float
    df: int
    pvalue: float


def wald_test(coef: np.ndarray, loadings: np.ndarray, cov: np.ndarray, se: np.ndarray) -> WaldTest:
    """Test that `loadings @ coef` is zero, on orthonormal axes, since the terms can be nearly collinear."""
    scale = np.where(se > 0, se, 1)
    axes = np.linalg.qr((loadings * scale).T)[0] / scale[:, None]
    values, vectors = np.linalg.eigh(axes.T @ cov @ axes)
    # Exact external values can pin a combination, and then any difference from zero is certain.
    statistic = float(np.sum((coef @ axes @ vectors) ** 2 / values.clip(1e-20)))
    return WaldTest(statistic, len(loadings), float(chdtrc(len(loadings), statistic)))
