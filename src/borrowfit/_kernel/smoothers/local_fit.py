"""Local polynomial smoothing of one or more responses; Nadaraya and Watson's at degree 0."""

import functools
import math
from typing import NamedTuple

import numpy as np

from borrowfit._native import load, stacked, threads_for
from borrowfit._sums.buffers import aligned
from borrowfit._sums.cloud import Cloud
from borrowfit._sums.forecast import announce
from borrowfit._sums.plan import SumPlan
from borrowfit._sums.request import Request, Sums, terms_up_to

from .space import Smoother, Space

_solve = load("_kernel.smoothers.solve")

# A fit is plain least squares up to 20 standard deviations of its window from the window's centre of mass. Further out
# its weight against degree 0 falls as the fourth power of that distance, so the sizes of the weights sum to at most 20.
MAX_INFLATION = 400.0
# The variance of a power of z below which a window counts as having no spread in it.
_FLOOR = 1e-6


class Details(NamedTuple):
    """A local fit at each target. `mean` and `coefficients` are the last response's, scaled to a range of 1."""

    fits: np.ndarray  # (target, response)
    total: np.ndarray  # Σ K is exp(log_scale) times this, where K includes each row's relative weight
    log_scale: np.ndarray
    inflation: np.ndarray  # the weight of a row at the target itself, over what degree 0 would give it
    blend: np.ndarray  # the weight on the polynomial, against degree 0
    mean: np.ndarray
    dual_size: np.ndarray  # the weighted mean of (φᵀ dual)², which is dual[0] unless a ridge was needed
    dual: np.ndarray  # the polynomial's weight on row j is K_j φ_jᵀ dual / Σ K
    coefficients: np.ndarray  # empty unless asked for


@functools.lru_cache(maxsize=64)
def products(p: int, degree: int) -> np.ndarray:
    """For each two powers of z up to `degree`, the position of their product among the powers."""
    powers = terms_up_to(p, (2 * degree,)).powers
    position = {tuple(power): i for i, power in enumerate(powers)}
    basis = powers[: math.comb(p + degree, degree)]
    return np.array([[position[tuple(a + b)] for b in basis] for a in basis], dtype=np.int32)


def error_roots(sums: Sums, pairs: np.ndarray) -> np.ndarray:
    """The moment of φ_a φ_b is within `sums.error` times roots[a] times roots[b]."""
    errors = sums.output_error[pairs]
    return (errors / np.sqrt(errors.diagonal())).max(axis=1)


def row_variances(left_out_residuals: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """A held-out residual also carries its prediction's noise: about the leverage's worth, and 1 for a lone row."""
    return np.square(left_out_residuals) / (1 + leverage)


def refuse_overflow(low: np.ndarray | float, high: np.ndarray | float) -> None:
    if np.max(high / 2 - low / 2) > 1e150:
        raise ValueError("The response spans more than 1e150, so its squares overflow. Change its units.")


class LocalFit:
    def __init__(self, space: Space, responses: np.ndarray, lasting: bool = False) -> None:
        """`responses` has shape (n,) or (n, responses), and is copied. A `lasting` fit is part of a fitted model."""
        self.space, self.flat, self.lasting = space, responses.ndim == 1, lasting
        table = np.ascontiguousarray(responses).reshape(len(space), -1)
        low, high, _ = space.targets(table).summary
        refuse_overflow(low, high)
        # Centring makes the error independent of an offset in y.
        self.middles, self.spans = low / 2 + high / 2, np.where(high - low > 1e-300, high - low, 1.0)
        self.scaled = stacked(table.T, len(table), "F", self.middles, 1 / self.spans)

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "plan"}

    @functools.cached_property
    def plan(self) -> SumPlan:
        weights = self.space.relative_weights
        columns = self.scaled.T if self.space.weights is None else self.scaled.T * weights
        return SumPlan(self.space.cloud, [weights, *columns], self.lasting)

    @functools.cached_property
    def lightness(self) -> float:
        """The sums' errors follow the heaviest row, and their sizes the typical one, which is this much of it."""
        return 1.0 if self.space.weights is None else float(self.space.relative_weights.mean())

    def announce(self, smoother: Smoother, targets: Cloud, tol: float, passes: float) -> None:
        """Give notice of about this many passes."""
        run, window = functools.partial(self.predict, smoother, tol=tol), self.space.window(smoother.bandwidths)
        announce(run, self.space.cloud, targets, window, tol, passes)

    def predict(self, smoother: Smoother, targets: Cloud, tol: float, leave_out: bool = False) -> np.ndarray:
        """Within `tol` times each response's range, and NaN where the window holds no weight."""
        fits = self._run(smoother, targets, tol, leave_out, 0)
        return fits[:, 0] if self.flat else fits

    def details(self, smoother: Smoother, targets: Cloud, tol: float, coefficients: bool = False) -> Details:
        k, count = len(products(self.space.p, smoother.degree)), len(self.spans)
        results = self._run(smoother, targets, tol, False, 6 + k + k * coefficients)
        fits, fields, dual, beta = np.split(results, np.cumsum([count, 6, k]), axis=1)
        return Details(fits, *fields.T, dual=dual, coefficients=beta)  # type: ignore[misc]

    def left_out(self, smoother: Smoother, tol: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's fits from the other rows, shape (n, responses), and its leverage: its weight in its own fit."""
        results = self._run(smoother, self.space.cloud, tol, True, 3)
        total, log_scale, inflation = results[:, -3:].T
        others = total * np.exp(log_scale) if log_scale.any() else total
        own = inflation * self.space.kernel.shape[0] ** self.space.p * self.space.relative_weights
        return results[:, :-3], own / (own + np.abs(others))

    def _run(self, smoother: Smoother, targets: Cloud, tol: float, leave_out: bool, extras: int) -> np.ndarray:
        space, degree = self.space, smoother.degree
        window, pairs = space.window(smoother.bandwidths), products(space.p, degree)
        terms = terms_up_to(space.p, (2 * degree,) + (degree,) * len(self.spans))
        k, threads = len(pairs), space.cloud.threads
        floors, sums_tol = np.zeros(1), tol / 1.3
        if degree:
            # A window wider than the data has small z, which is no sign of poor conditioning.
            widths = np.clip(space.cloud.spread[: space.p] * window.scales[: space.p], 1e-60, 1)
            floors = _FLOOR * (widths ** (2 * terms.powers[:k])).prod(axis=1)
            # Errors δ in the moments move a fit on tied values by δ² / floor.
            sums_tol = min(tol / 2**degree, 0.1 * math.sqrt(tol * _FLOOR))

        def finish(sums: Sums, results: np.ndarray, kept: np.ndarray) -> None:
            roots = error_roots(sums, pairs)
            scratch = aligned(threads_for(len(kept) * k * (k + len(self.spans)), threads), 8 * k * (k + 4))
            _solve.solve(
                sums, pairs, floors, roots, self.middles, self.spans, MAX_INFLATION, tol, scratch, results, kept
            )

        request = Request(window, terms, sums_tol * self.lightness, finish, len(self.spans) + extras)
        return self.plan.run(request, targets, leave_out)
