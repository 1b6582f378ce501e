"""Maximum likelihood for a generalised linear model, on arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .._errors import ConvergenceError, SeparationError
from .basis import Basis, stable_basis
from .families import Family
from .likelihood import Likelihood, Sample, likelihood

_MAX_STEPS = 100
_MAX_HALVINGS = 40


@dataclass(frozen=True)
class GLMFit:
    """`dispersion` is Pearson's statistic over the residual degrees of freedom, or 1 for a family without one."""

    coef: np.ndarray
    cov: np.ndarray
    dispersion: float
    n_iter: int


def fit_glm(
    x: np.ndarray,
    y: np.ndarray,
    family: Family,
    terms: Sequence[str],
    *,
    offset: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    sandwich: bool = False,
    n_threads: int = 1,
) -> GLMFit:
    """Fit y, which may be fractional, on the finite float64 design `x`, whose columns `terms` names for errors.

    `cov` is the inverse expected information times the dispersion or, with `sandwich`, the HC0 estimate, for which
    `weights` are sampling weights.
    """
    basis = stable_basis(x, terms)
    sample = Sample(basis.columns, y, family, offset, weights)
    coef, sums, n_iter = _maximise(sample, basis, terms, n_threads)
    residual_df = len(y) - len(coef)
    if family.has_dispersion and residual_df == 0:
        raise ValueError(f"With {len(y)} rows and as many coefficients, the noise has no estimate. Use fewer terms.")
    dispersion = sums.pearson / residual_df if family.has_dispersion else 1.0
    if not (sandwich or family.is_canonical):
        sums = likelihood(sample, coef, "expected", n_threads)
    bread = np.linalg.inv(sums.information)
    cov = bread @ likelihood(sample, coef, "outer", n_threads).information @ bread if sandwich else dispersion * bread
    cov = basis.to_terms @ cov @ basis.to_terms.T
    return GLMFit(basis.to_terms @ coef, (cov + cov.T) / 2, dispersion, n_iter)


def _start(sample: Sample, basis: Basis) -> np.ndarray:
    """The coefficients nearest to a constant mean."""
    mean = np.average(sample.y, weights=sample.weights)
    if mean in sample.family.bounds:
        raise SeparationError(f"The response is {mean:g} in every row, so no model of it has a finite estimate.")
    target = np.full(len(sample.y), sample.family.link.predictor(mean))
    if sample.offset is not None:
        target -= sample.offset
    return np.linalg.solve(basis.gram, target @ sample.x)


def _maximise(sample: Sample, basis: Basis, terms: Sequence[str], n_threads: int) -> tuple[np.ndarray, Likelihood, int]:
    """Newton's method with step halving."""
    family = sample.family
    coef = _start(sample, basis)
    sums = likelihood(sample, coef, "observed", n_threads)
    size = len(sample.y) if sample.weights is None else sample.weights.sum()
    for n_iter in range(1, _MAX_STEPS + 1):
        _, step, failed = lapack.dposv(sums.information, sums.score)
        if failed or not np.isfinite(sums.loss):
            break
        gain = step @ sums.score
        # Under separation the likelihood levels off while the linear predictor keeps moving.
        moving = not family.has_dispersion and step @ basis.gram @ step > 1e-5
        if moving and gain < 1e-11 * size:
            _refuse_separated(sample, basis, terms, coef, step)
        # The step is 1e-9 of one row's noise, or lost in the rounding of the linear predictor.
        noise = sums.pearson if family.has_dispersion else size
        if not moving and gain <= 1e-18 * noise + 1e-28 * (coef @ sums.information @ coef):
            return coef + step, sums, n_iter
        for _ in range(_MAX_HALVINGS):
            trial = likelihood(sample, coef + step, "observed", n_threads)
            # The loss is convex, so it has fallen if it is still falling; that test survives its rounding.
            if trial.loss <= sums.loss or (np.isfinite(trial.loss) and trial.score @ step > -1e-3 * gain):
                break
            step, gain = step / 2, gain / 2
        else:
            break
        coef, sums = coef + step, trial
    advice = "Look for extreme values in the covariates, or use fewer terms."
    if (family.name, family.link.name) == ("binomial", "log"):
        advice = "Some fitted risks reach 1. Use the logit link, or family='poisson' with cov_type='sandwich'."
    raise ConvergenceError(f"The {family.name} model with the {family.link.name} link did not converge. {advice}")


def _refuse_separated(sample: Sample, basis: Basis, terms: Sequence[str], coef: np.ndarray, step: np.ndarray) -> None:
    """Raise if the likelihood rises for ever along `step` or `coef`: no row moves, except towards its own bound."""
    low, high = sample.family.bounds
    for direction in (step, coef):
        move = sample.x @ direction
        allowed = (np.abs(move) < 1e-9) | np.where(move > 0, sample.y == high, sample.y == low)
        if sample.weights is not None:
            allowed |= sample.weights == 0
        if allowed.all() and np.abs(move).max() > 1e-3:
            from_terms = np.linalg.inv(basis.to_terms)
            effect = np.abs(basis.to_terms @ direction) * (sample.x @ from_terms).std(axis=0)
            named = [terms[j] for j in np.argsort(-effect) if effect[j] > 1e-3 * effect.max()]
            raise SeparationError(
                f"The data are separated: {named} predict the response perfectly in {(np.abs(move) > 1e-3).sum()} of "
                f"{len(move)} rows, so no finite estimate exists. Merge sparse levels, or remove {named[0]!r}."
            )
