"""A likelihood maximised under penalties, which REML chooses afresh on the quadratic of each Newton step.

Penalties come as `shapes`, with a row for each coefficient and a column for each term: the term's penalty is λ times
the sum of its entries times the squared coefficients. A coefficient is in at most one.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from borrowfit._errors import ConvergenceError
from borrowfit._linalg import ROUNDING, scales_of, solve_symmetric, square_root

from .smooths import Penalised, Penalties, Quadratic, choose_penalties, penalised

_MAX_STEPS, _MAX_HALVINGS = 200, 40
# The penalties can swing between two values. After the first of these many steps each swing halves their pace, and
# after the second they stay.
_FREE_STEPS, _CHOOSING_STEPS = 8, 60
# The last step's squared length in standard errors, for each row and at most. It leaves an error of about its square.
_SHORT_PER_ROW, _SHORT = 1e-7, 1e-2
_FAINT = 1e-4  # The precision of log λ, which keeps it finite for a straight line.
# REML often takes a slight curve for a line, whose interval would then have no room for one. So intervals raise each
# term's variance 1/λ by this many of its standard errors at zero. bench/studies/smooths.py checks it.
_UNSEEN = 0.5
# One λ cannot suit a curve that bends sharply where rows are crowded and is straight in a long tail. So in intervals a
# column that is r times as rough as a curve's first has its fitted and its unseen variance raised by these powers of r.
# bench/studies/smooths.py checks them.
_SHARP_FITTED, _SHARP_UNSEEN = 0.25, 0.75
# Near separation the likelihood flattens, and Wald's statistic collapses. One below the first of these is mended if
# the likelihood falls over the second times as far as it says.
_DECISIVE, _FLATTENED = 200.0, 2.0

# At some coefficients: the log-likelihood, which need not be finite, and its quadratic. Both are without the penalty.
Likelihood = Callable[[np.ndarray], tuple[float, Quadratic]]


class Penalty(NamedTuple):
    """S, as a normal prior. Scores of variance M give estimates the covariance `inverse` (M + `prior`) `inverse`."""

    shapes: np.ndarray
    diagonal: np.ndarray
    inverse: np.ndarray  # Of the information plus S.
    prior: np.ndarray  # The variance of S β, by coefficient.
    scales: np.ndarray  # By term, the scores' variance over the information, as REML took it to be.
    flattening: np.ndarray  # By term, the likelihood ratio over Wald's statistic where that has collapsed, or else 1.
    room: np.ndarray  # By term, the variance that intervals allow for over that which REML found.

    @property
    def freedom(self) -> np.ndarray:
        """Each coefficient's effective degrees of freedom."""
        return 1 - self.diagonal * self.inverse.diagonal()

    @property
    def root(self) -> np.ndarray:
        """R, where `inverse` = R Rᵀ."""
        scales = scales_of(self.inverse)
        return scales[:, None] * square_root(self.inverse / np.outer(scales, scales))

    def with_sharp_bends(self, smooths: Sequence[bool]) -> Penalty:
        """`smooths` marks the terms that are curves, whose shapes start from 1."""
        roughness = self.shapes[:, list(smooths)].sum(axis=1).clip(1)
        fitted = self.diagonal * ((self.shapes > 0) @ self.scales)
        unseen = (self.prior - fitted).clip(0)
        return self._replace(prior=fitted * roughness**_SHARP_FITTED + unseen * roughness**_SHARP_UNSEEN)

    def bias(self, bread: np.ndarray) -> np.ndarray:
        """The covariance that it adds to estimates with this bread, whose first equations are the penalised ones."""
        own = bread[:, : len(self.prior)]
        return (own * self.prior) @ own.T


def inverse_with(information: np.ndarray, penalty: Penalty | None) -> np.ndarray:
    """Of the information plus any penalty."""
    if penalty is None:
        return np.linalg.inv(information)
    zeros = np.zeros(len(information))
    return penalised(Quadratic(zeros, zeros, information), penalty.diagonal).inverse


class PenalisedFit(NamedTuple):
    coef: np.ndarray
    penalty: Penalty
    n_iter: int


def maximise_penalised(
    likelihood: Likelihood,
    start: np.ndarray,
    shapes: np.ndarray,
    scales: np.ndarray | float,
    n_rows: int,
    is_quadratic: bool = False,
    may_flatten: bool = False,
) -> PenalisedFit:
    """The free coefficients must have a finite estimate. A quadratic with a `size` overrules `scales`."""
    value, quadratic = likelihood(start)
    if not np.isfinite(value):
        raise _failure()
    by_term = np.broadcast_to(scales, shapes.shape[1])
    penalties = _centred(quadratic.information, shapes)
    theta, move, pace = np.zeros(len(by_term)), np.zeros(len(by_term)), np.ones(len(by_term))
    for n_iter in range(1, _MAX_STEPS + 1):
        if n_iter <= _CHOOSING_STEPS:
            last, move = move, _chosen(quadratic, penalties, theta, by_term) - theta
            pace[(move * last < 0) & (n_iter > _FREE_STEPS)] /= 2
            theta = theta + pace * move
        coef, diagonal = quadratic.coef, penalties.diagonal(theta, len(start))
        fit = penalised(quadratic, diagonal)
        if quadratic.size is not None:
            left = quadratic.size - len(start) + len(penalties.columns)
            by_term = np.full(len(theta), max(fit.least, ROUNDING * quadratic.residual) / max(left, 1))
        step = fit.coef - coef
        gain = step @ (quadratic.gradient - diagonal * coef)
        if is_quadratic or gain <= min(_SHORT_PER_ROW * n_rows, _SHORT) * by_term.min() + ROUNDING**2:
            room = _room(quadratic.information, shapes, diagonal)
            prior = diagonal * ((shapes > 0) @ (room * by_term))
            flattening = np.ones(len(by_term))
            for j in range(len(by_term) if may_flatten else 0):
                flattening[j] = _flattening(
                    likelihood, value + gain / 2 - diagonal @ coef**2 / 2, fit, shapes[:, j] > 0
                )
            penalty = Penalty(shapes, diagonal, fit.inverse, prior, by_term, flattening, room)
            return PenalisedFit(fit.coef, penalty, n_iter)
        value, quadratic = _ascended(likelihood, value, coef, step, diagonal)
    raise _failure()


def _flattening(likelihood: Likelihood, highest: float, fit: Penalised, held: np.ndarray) -> float:
    """For the hypothesis that the `held` coefficients are zero. `highest` is the penalised log-likelihood at `fit`."""
    pull, diagonal, left = solve_symmetric(fit.inverse[np.ix_(held, held)], fit.coef[held]), fit.penalty, ~held
    wald, nearest = pull @ fit.coef[held], left * (fit.coef - fit.inverse[:, held] @ pull)
    if not 1 < wald < _DECISIVE:
        return 1.0

    def fall(value: float, coef: np.ndarray) -> float:
        return (2 * (highest - value) + diagonal @ coef**2) / wald

    if fall(likelihood(nearest)[0], nearest) < _FLATTENED:
        return 1.0
    value, quadratic = likelihood(np.zeros(len(held)))
    with suppress(ConvergenceError):
        for _ in range(_MAX_STEPS if np.isfinite(value) else 0):
            coef, gradient, information = quadratic[:3]
            step = np.zeros(len(held))
            slope = (gradient - diagonal * coef)[left]
            step[left] = solve_symmetric((information + np.diag(diagonal))[np.ix_(left, left)], slope)
            if step[left] @ slope < _SHORT:
                return max(fall(value, coef), 1.0)
            value, quadratic = _ascended(likelihood, value, coef, step, diagonal)
    return 1.0


def _ascended(
    likelihood: Likelihood, value: float, coef: np.ndarray, step: np.ndarray, diagonal: np.ndarray
) -> tuple[float, Quadratic]:
    for length in 0.5 ** np.arange(_MAX_HALVINGS):
        trial = coef + length * step
        new_value, quadratic = likelihood(trial)
        if np.isfinite(new_value) and np.isfinite(quadratic.information).all():
            # A concave function that is still rising has risen; that test survives the rounding of its value.
            rising = step @ (quadratic.gradient - diagonal * trial) >= 0
            if rising or new_value - value >= diagonal @ (trial**2 - coef**2) / 2:
                return new_value, quadratic
    raise _failure()


def _failure() -> ConvergenceError:
    return ConvergenceError(
        "The model with s() or ridge() did not converge. Look for extreme values, use fewer terms, or use the "
        "family's default link."
    )


def _chosen(quadratic: Quadratic, penalties: Penalties, theta: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Each term's log λ, as REML would have it if that term's scale were the whole likelihood's."""
    if quadratic.size is not None:
        return choose_penalties(quadratic, penalties, theta)[0]
    chosen = theta.copy()
    for scale in np.unique(scales):
        scaled = Quadratic(quadratic.coef, quadratic.gradient / scale, quadratic.information / scale)
        found = choose_penalties(scaled, penalties._replace(base=penalties.base - np.log(scale)), theta)[0]
        chosen[scales == scale] = found[scales == scale]
    return chosen


def _standardized(information: np.ndarray, shapes: np.ndarray) -> list[np.ndarray]:
    """Each term's information once the free columns are taken out, on axes where its shape is the identity."""
    free = ~shapes.any(axis=1)
    explained = solve_symmetric(information[np.ix_(free, free)], information[free])
    blocks = []
    for shape in shapes.T:
        at = np.flatnonzero(shape)
        own, roots = information[np.ix_(at, at)], np.sqrt(shape[at])
        # A term that the free columns span still needs a scale.
        left = own - information[np.ix_(at, free)] @ explained[:, at] + 1e-8 * np.diag(own.diagonal())
        blocks.append(left / np.outer(roots, roots))
    return blocks


def _centred(information: np.ndarray, shapes: np.ndarray) -> Penalties:
    """At θ = 0 each term's middling column is shrunk by half, whatever its units."""
    columns = np.flatnonzero(shapes.any(axis=1))
    levels = np.array([np.median(block.diagonal()) for block in _standardized(information, shapes)]).clip(1e-100)
    return Penalties(
        columns, np.log(shapes[columns] @ levels), 1.0 * (shapes[columns] > 0), _FAINT * np.eye(len(levels))
    )


def _room(information: np.ndarray, shapes: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    errors = np.array([np.sqrt(2) / np.linalg.norm(block) for block in _standardized(information, shapes)])
    lambdas = diagonal @ (shapes > 0) / shapes.sum(axis=0)
    return 1 + _UNSEEN * errors * lambdas
