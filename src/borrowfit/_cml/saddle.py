"""A safeguarded solver for max over parameters of min over multipliers, which knows nothing of the model.

Newton's method on both at once is tried first. Where it stalls, the proximal method of multipliers takes over: adding
ridge/2 × |λ − anchor|² gives the inner minimum a finite value even where no weights meet the constraints, or L is
singular, so that a line search on it always makes progress. A weak penalty can lead it away from a thin
feasible set, so the last resort is to move onto the constraints first, and hold to them from there.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from borrowfit._errors import ConvergenceError
from borrowfit._linalg import ROUNDING, block_diagonal, unit_free_whitener

# Lengths are in standard errors. The last step is taken too, so the error left is about this tolerance squared.
_TOLERANCE = 1e-4
_NEWTON_RIDGE = 1e-10
_RIDGES = 10.0 ** -np.arange(0, 10, 0.5)

_INFEASIBLE = (
    "The constrained fit did not converge: no coefficients and weighting of the rows were found that reproduce "
    "the external values. Check their coding and units, that sources do not contradict each other, and that "
    "each has its true uncertainty; or add `heterogeneity` to the source."
)
_AT_EDGE = (
    "The constrained fit did not converge: meeting the external values takes some rows to the limit of a link, where "
    "risks reach 1 or a mean is infinite. Check the values' coding and units. In your own model use the logit link, "
    "or the log link for gamma; leave out rows beyond the range of covariates that the source studied."
)


@dataclass(frozen=True)
class Local:
    """A function's value and derivatives at `point`, which holds the parameters and then the multipliers."""

    point: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray


@dataclass(frozen=True)
class Scaling:
    """A point is `axes @ z`, where z is in standard errors and its first `split` entries are parameters."""

    axes: np.ndarray
    split: int


def natural_scaling(hessian: np.ndarray, n_informed: int, n_parameters: int) -> Scaling:
    """Unit-free axes from the Hessian at λ = 0, leaving out repeated constraints.

    The first `n_informed` parameters have information of their own; the rest are known through the constraints alone.
    """
    information, cross = -hessian[:n_parameters, :n_parameters], hessian[n_parameters:, :n_parameters]
    carried = cross[:, :n_informed] @ unit_free_whitener(information[:n_informed, :n_informed])
    spread = hessian[n_parameters:, n_parameters:] + carried @ carried.T
    dual = unit_free_whitener(spread)
    if dual.shape[1] < len(spread):
        # A constraint without noise can still tie unknowns together, as it does two case-control sources' prevalences.
        seen = dual.T @ cross[:, n_informed:]
        tied = cross[:, n_informed:] @ unit_free_whitener(seen.T @ seen)
        dual = unit_free_whitener(spread + tied @ tied.T)
    cross = dual.T @ cross
    primal = unit_free_whitener(information + cross.T @ cross)
    return Scaling(block_diagonal(primal, dual), primal.shape[1])


def model_noise(hessian: np.ndarray, n_parameters: int) -> np.ndarray:
    """The covariance of the gradient if the model is right, blockdiag(B, L), from the expected Hessian at λ = 0."""
    return block_diagonal(-hessian[:n_parameters, :n_parameters], hessian[n_parameters:, n_parameters:])


def saddle_inverse(hessian: np.ndarray, scaling: Scaling) -> np.ndarray:
    """H⁻¹. The β block of H⁻¹ `model_noise` H⁻¹ is Chen's (B + C L⁻¹ Cᵀ)⁻¹, but L may be singular."""
    values, vectors = np.linalg.eigh(scaling.axes.T @ hessian @ scaling.axes)
    # Constraints that differ at the start can coincide at the solution.
    kept = np.abs(values) > _NEWTON_RIDGE
    directions = scaling.axes @ vectors[:, kept]
    return (directions / values[kept]) @ directions.T


def find_saddle(evaluate: Callable[[np.ndarray], Local], start: Local, scaling: Scaling) -> tuple[np.ndarray, int]:
    """The saddle point, searched for from `start`, and the number of evaluations it took."""
    search = _Search(evaluate, start.point, scaling)
    here = search.scaled(start, np.zeros(scaling.axes.shape[1]))
    # Far trial points overflow, and are turned down for not being finite.
    with np.errstate(over="ignore", invalid="ignore"):
        found = search.newton(here, max_steps=20)
        if found is None:
            found = search.proximal(here, _RIDGES)
        if found is None:
            feasible = search.restore(here)
            found = search.newton(feasible, max_steps=20)
            if found is None:
                found = search.proximal(feasible, _RIDGES[6:])
    if found is None:
        raise ConvergenceError(_AT_EDGE if search.met_edge else _INFEASIBLE)
    return start.point + scaling.axes @ found, search.n_evaluations


class _Search:
    """The search in scaled coordinates, centred on the start."""

    def __init__(self, evaluate: Callable[[np.ndarray], Local], origin: np.ndarray, scaling: Scaling) -> None:
        self.evaluate, self.origin, self.axes = evaluate, origin, scaling.axes
        self.primal, self.dual = slice(scaling.split), slice(scaling.split, None)
        self.identity = np.eye(scaling.axes.shape[1] - scaling.split)
        self.n_evaluations = 1
        self.last_inside, self.met_edge = np.zeros(scaling.axes.shape[1]), False

    def scaled(self, local: Local, z: np.ndarray) -> Local:
        hessian = self.axes.T @ local.hessian @ self.axes
        value = local.value if np.isfinite(hessian).all() else np.nan
        if np.isfinite(value):
            self.last_inside = z
        elif np.abs(z - self.last_inside).max() < _TOLERANCE:
            self.met_edge = True
        return Local(z, value, local.gradient @ self.axes, hessian)

    def at(self, z: np.ndarray) -> Local:
        self.n_evaluations += 1
        return self.scaled(self.evaluate(self.origin + self.axes @ z), z)

    def step(self, here: Local, ridge: float, force_ascent: bool = False) -> np.ndarray | None:
        """Newton's step with the multipliers eliminated. None where the curvature is not that of a maximum."""
        primal, dual, hessian, gradient = self.primal, self.dual, here.hessian, here.gradient
        right = np.column_stack([hessian[dual, primal], gradient[dual]])
        _, solved, failed = lapack.dposv(hessian[dual, dual] + ridge * self.identity, right)
        if failed:
            return None
        carried = hessian[primal, dual] @ solved
        curvature, slope = carried[:, :-1] - hessian[primal, primal], gradient[primal] - carried[:, -1]
        _, step, failed = lapack.dposv(curvature, slope)
        if failed:
            if not force_ascent:
                return None
            values, vectors = np.linalg.eigh(curvature)
            step = vectors @ (slope @ vectors / np.maximum(np.abs(values), 1e-2))
        return np.concatenate([step, -solved[:, -1] - solved[:, :-1] @ step])

    def newton(self, here: Local, max_steps: int) -> np.ndarray | None:
        """Newton's method, damped so that the gradient shrinks. None if it stalls."""
        for _ in range(max_steps):
            step = self.step(here, _NEWTON_RIDGE) if np.isfinite(here.value) else None
            if step is None:
                return None
            residual = here.gradient @ here.gradient
            if max(step @ step, residual) < _TOLERANCE**2:
                return here.point + step
            for length in (1, 1 / 2, 1 / 4, 1 / 8):
                trial = self.at(here.point + length * step)
                if np.isfinite(trial.value) and trial.gradient @ trial.gradient < residual:
                    break
            else:
                return None
            here = trial
        return None

    def restore(self, here: Local) -> Local:
        """Parameters that meet the constraints with the multipliers unchanged, or come nearest, by Gauss–Newton."""
        primal, dual, step = self.primal, self.dual, np.zeros(len(here.point))
        for _ in range(50):
            gap = here.gradient[dual]
            if not np.isfinite(here.value) or gap @ gap < ROUNDING**2:
                break
            step[primal] = np.linalg.lstsq(here.hessian[dual, primal], -gap, rcond=ROUNDING)[0]
            for length in 0.5 ** np.arange(25):
                trial = self.at(here.point + length * step)
                if np.isfinite(trial.value) and trial.gradient[dual] @ trial.gradient[dual] < gap @ gap:
                    break
            else:
                break
            here = trial
        return here

    def proximal(self, here: Local, ridges: np.ndarray) -> np.ndarray | None:
        """Solve ever less regularised problems, each anchored at the last multipliers, until Newton can finish."""
        if np.isfinite(here.value):
            for ridge in ridges:
                here = self.at(self.maximise(here, here.point[self.dual], ridge))
                found = self.newton(here, max_steps=10)
                if found is not None:
                    return found
        return None

    def maximise(self, here: Local, anchor: np.ndarray, ridge: float) -> np.ndarray:
        """Ascend the regularised inner minimum, by Newton's method with a line search."""
        here = self.minimise(here.point, anchor, ridge)
        for _ in range(50):
            step = self.step(here, ridge, force_ascent=True)
            if step is None or not (gain := step[self.primal] @ here.gradient[self.primal]) > 1e-7:
                break
            for length in 0.5 ** np.arange(25):
                trial = self.minimise(here.point + length * step, anchor, ridge)
                if trial.value > here.value + 1e-4 * length * gain:
                    break
            else:
                break
            here = trial
        return here.point

    def minimise(self, z: np.ndarray, anchor: np.ndarray, ridge: float) -> Local:
        """The convex problem in the multipliers. The ridge is in the value and gradient returned, not the Hessian."""
        dual = self.dual

        def regularised(z: np.ndarray) -> Local:
            local, shift = self.at(z), z[dual] - anchor
            local.gradient[dual] += ridge * shift
            return replace(local, value=local.value + ridge / 2 * (shift @ shift))

        here, step = regularised(z), np.zeros(len(z))
        for _ in range(50):
            _, step[dual], failed = lapack.dposv(here.hessian[dual, dual] + ridge * self.identity, -here.gradient[dual])
            if failed or not np.isfinite(here.value):
                break
            gain = -step @ here.gradient
            if gain < 1e-9 + 1e-13 * abs(here.value):
                return here
            for length in 0.5 ** np.arange(40):
                trial = regularised(here.point + length * step)
                if trial.value < here.value - 1e-4 * length * gain:
                    break
            else:
                return here
            here = trial
        # Short of the minimum the value is too high, and would pass for an ascent.
        return replace(here, value=np.nan)
