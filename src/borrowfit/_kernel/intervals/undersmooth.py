"""Dai and Shao's intervals (section 2.4): refit at narrower bandwidths, and plug in Theorem 1's variance."""

from numbers import Real
from typing import Any

import numpy as np

from borrowfit._kernel.smoothers import LocalFit, Smoother, Space
from borrowfit._sums.cloud import Cloud
from borrowfit._sums.convolution import rho


def read_constant(value: Any, name: str, default: float) -> float:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise ValueError(f"{name} narrows a bandwidth, so it must be above 0 and at most 1; got {value!r}.")
    return float(value)


def narrowed(smoother: Smoother, constant: float, p: int) -> Smoother:
    bandwidths = smoother.bandwidths
    return smoother._replace(bandwidths=(*(constant * b for b in bandwidths[:p]), *bandwidths[p:]))


def unit_variance(
    fit: LocalFit, bandwidths: tuple[float, ...], c_b: float, ratios: np.ndarray, targets: Cloud, tol: float
) -> np.ndarray:
    """ρ(r) / (n bᵖ f̂(u)) at b = c_b × `bandwidths`. f̂ is estimated at `bandwidths` themselves, where it is steadier."""
    space, p = fit.space, fit.space.p
    constant = np.prod(rho(ratios, 1, space.kernel.name) * space.kernel.moment(0) / c_b)
    log_mass = _log_mass(fit, bandwidths, targets, tol)
    if space.levels:
        # Rows of other levels enter the variance by λ², and the fit by λ.
        log_mass = 2 * log_mass - _log_mass(fit, (*bandwidths[:p], *np.square(bandwidths[p:])), targets, tol)
    with np.errstate(over="ignore"):
        return constant * np.exp(-log_mass)


def _log_mass(fit: LocalFit, bandwidths: tuple[float, ...], targets: Cloud, tol: float) -> np.ndarray:
    details = fit.details(Smoother(bandwidths, 0), targets, tol)
    return np.log(np.where(details.total > 0, details.total, np.nan)) + details.log_scale


def noise_variance(
    space: Space, residuals: np.ndarray, bandwidths: tuple[float, ...] | None, targets: Cloud, tol: float
) -> np.ndarray | float:
    """σ̂²(u) at these bandwidths, or the constant σ̂²."""
    if bandwidths is None:
        return float(np.mean(residuals**2))
    return LocalFit(space, residuals**2).predict(Smoother(bandwidths, 0), targets, tol).clip(0)
