"""Gaussian Nadaraya-Watson estimates by the fastest means that other packages offer, and an exact one to judge by.

Each function takes sources (n, p), a response (n,), targets (m, p) and a bandwidth, and returns the m estimates.
"""

import functools
import math

import finufft
import numba
import numpy as np

LOG_2 = math.log(2)
LOG2_E = 1 / LOG_2
EXP_SERIES = tuple(1 / math.factorial(power) for power in reversed(range(13)))
# A grid with fewer modes fits in cache, where FINUFFT's sort costs more than it saves.
CACHED_MODES = 200_000


def exact(sources, y, targets, bandwidth):
    """One target at a time, with weights relative to the nearest source so that none underflows."""
    coordinates = sources.T.copy()

    def estimate(target):
        squares = sum(np.square(row - value) for row, value in zip(coordinates, target, strict=True))
        return np.average(y, weights=np.exp(-0.5 * (squares - squares.min()) / bandwidth**2))

    return np.array([estimate(target) for target in targets])


@numba.njit(fastmath=True, inline="always")
def _exp_of_negative(exponent):
    # LLVM cannot vectorise a loop that calls libm, so: a series on the remainder, times a power of two made of bits.
    exponent = max(exponent, -700.0)
    twos = np.floor(exponent * LOG2_E + 0.5)
    remainder = exponent - twos * LOG_2
    series = 0.0
    for coefficient in EXP_SERIES:
        series = series * remainder + coefficient
    return series * np.int64((np.int64(twos) + 1023) << 52).view(np.float64)


@functools.cache
def _all_pairs(p):
    """Compiled for each p, so that the loop over coordinates unrolls."""

    @numba.njit(parallel=True, fastmath=True, error_model="numpy")
    def estimates(coordinates, y, targets):
        result = np.empty(len(targets))
        for target in numba.prange(len(targets)):
            weighted = total = 0.0
            for source in range(coordinates.shape[1]):
                exponent = 0.0
                for axis in range(p):
                    exponent -= (targets[target, axis] - coordinates[axis, source]) ** 2
                weight = _exp_of_negative(exponent)
                weighted += weight * y[source]
                total += weight
            result[target] = weighted / total
        return result

    return estimates


def numba_loop(sources, y, targets, bandwidth):
    """Every pair, threaded and vectorised."""
    factor = math.sqrt(0.5) / bandwidth
    arrays = map(np.ascontiguousarray, (sources.T * factor, y, targets * factor))
    return _all_pairs(sources.shape[1])(*arrays)


def finufft_pass(sources, y, targets, bandwidth, tol=1e-7):
    """For p ≤ 3: transform, damp each frequency by the Gaussian's spectrum, and transform back.

    ``tol`` is relative to the largest sum, so estimates are less accurate than that where data are sparse.
    """
    p = sources.shape[1]
    clouds = [points.T.copy() for points in ([sources] if targets is sources else [sources, targets])]
    low = np.min([cloud.min(axis=1) for cloud in clouds], axis=0)
    high = np.max([cloud.max(axis=1) for cloud in clouds], axis=0)
    # The Gaussian, and so its spectrum, falls to tol at this many standard deviations.
    reach = math.sqrt(-2 * math.log(tol))
    margin = reach * bandwidth
    fundamental = 2 * math.pi / (np.maximum(high - low, margin) + margin)
    highest = np.ceil(reach / (bandwidth * fundamental)).astype(int)
    for cloud in clouds:
        cloud -= (low + high)[:, None] / 2
        cloud *= fundamental[:, None]

    modes = 2 * highest + 1
    options = {"spread_sort": 0} if p < 3 and modes.prod() < CACHED_MODES else {}
    plan = finufft.Plan(1, tuple(modes), eps=tol, isign=-1, **options)
    plan.setpts(*clouds[0])
    # The kernel is real, so one complex transform carries the denominator and the numerator apart.
    packed = np.empty(len(y), dtype=complex)
    packed.real, packed.imag = 1.0, y
    spectrum = plan.execute(packed)
    for frequencies in np.ix_(*(step * np.arange(-k, k + 1) for step, k in zip(fundamental, highest, strict=True))):
        spectrum *= np.exp(-0.5 * np.square(bandwidth * frequencies))
    if targets is not sources:
        plan.setpts(*clouds[1])
    sums = plan.execute_adjoint(spectrum)
    return sums.imag / sums.real
