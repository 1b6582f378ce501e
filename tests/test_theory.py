import math
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from threadpoolctl import threadpool_limits

from borrowfit._sums.kernels import KERNELS
from borrowfit.theory import rho

RATIOS = np.r_[0, 1e-300, np.geomspace(1e-9, 1e9, 37), 0.999, 1.001]


def quad(function, edges):
    return sum(integrate.quad(function, a, b, epsabs=1e-13, epsrel=1e-12)[0] for a, b in pairwise(edges))


def dense_rho(r, density, reach):
    """(2.10) as printed, for a density that is smooth on [−reach, reach] and zero outside."""

    def convolution(w):
        ends = max(-reach, (w - reach) / r), min(reach, (w + reach) / r)
        return integrate.fixed_quad(lambda v: density(w - r * v) * density(v), *ends, n=100)[0]

    return quad(lambda w: convolution(w) ** 2, reach * np.array([-1 - r, -abs(1 - r), abs(1 - r), 1 + r]))


def box_rho(r):
    """The convolution of two boxes is a trapezium; this is for the box on [−1, 1]."""
    wide, narrow = np.maximum(r, 1), np.minimum(r, 1)
    return (1 - narrow / wide / 3) / (2 * wide)


@pytest.mark.parametrize("p", [1, 2, 5])
def test_gaussian_matches_example_1(p):
    assert_allclose(rho(RATIOS, p), (4 * np.pi * (1 + RATIOS**2)) ** (-p / 2), rtol=1e-11)


@pytest.mark.parametrize("name", KERNELS)
def test_named_kernels_match_quadrature(name):
    kernel = KERNELS[name]
    reach = 1 if kernel.compact else 10
    area = quad(kernel, [-reach, reach])
    ratios = [1e-6, 0.03, 0.7, 1, 2.5, 1e4]
    expected = [dense_rho(r, lambda z: kernel(z) / area, reach) for r in ratios]
    assert_allclose(rho(ratios, kernel=name), expected, rtol=1e-10)
    roughness = quad(lambda z: (kernel(z) / area) ** 2, [-reach, reach])
    assert_allclose(rho([0, 1e12], kernel=name), [roughness, roughness / 1e12], rtol=1e-10)


@pytest.mark.parametrize("width", [1e-12, 0.3, 1, 1.0001, math.sqrt(3), 7e9])
@pytest.mark.parametrize("centre", [0, 0.2, 1])
def test_jumps_at_any_scale_and_place(width, centre):
    values = rho(RATIOS, kernel=lambda z: np.abs(z / width - centre) <= 1)
    assert_allclose(values * width, box_rho(RATIOS), rtol=1e-10)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (stats.cauchy.pdf, lambda r: 1 / (2 * np.pi * (1 + r))),
        (stats.expon.pdf, lambda r: 1 / (2 * (1 + r))),
        (lambda z: 5 * np.exp(-np.abs(z)), lambda r: (1 + 3 * r + r**2) / (4 * (1 + r) ** 3)),
        (lambda z: math.exp(-z * z / 2), lambda r: 1 / np.sqrt(4 * np.pi * (1 + r**2))),
        (lambda z: 1 if abs(z) < 1 else 0, box_rho),
    ],
)
def test_callables_with_closed_forms(kernel, expected):
    assert_allclose(rho(RATIOS, kernel=kernel), expected(RATIOS), rtol=1e-10)


@pytest.mark.parametrize(
    ("kernel", "roughness"),
    [
        (lambda z: np.exp(z) / (1 + np.exp(z)) ** 2, 1 / 6),
        (lambda z: 1 / math.cosh(z), 2 / np.pi**2),
        (lambda z: np.where(np.abs(z) < 1, np.sqrt(1 - z**2), 0), 16 / (3 * np.pi**2)),
        (lambda z: max(0, 1 - abs(z) / 0.7), 2 / (3 * 0.7)),
    ],
)
def test_callables_that_overflow_or_have_kinks(kernel, roughness):
    assert_allclose(rho(0, kernel=kernel), roughness, rtol=1e-10)


def test_result_has_the_shape_of_r():
    ratios = np.arange(6).reshape(2, 3).T
    assert isinstance(rho(1), float)
    assert rho([]).shape == (0,)
    assert_allclose(rho(ratios), [[rho(r) for r in row] for row in ratios], rtol=1e-14)


def test_blocks_and_threads_change_nothing():
    ratios = np.linspace(0, 3, 60_000)
    with threadpool_limits(1):
        serial = rho(ratios)
    assert_allclose(serial, 1 / np.sqrt(4 * np.pi * (1 + ratios**2)), rtol=1e-11)
    assert_allclose(rho(ratios), serial, rtol=1e-14)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"r": -1}, "at least 0"),
        ({"r": [1, np.nan]}, "finite"),
        ({"r": np.inf}, "finite"),
        ({"r": "1"}, "real number"),
        ({"r": 1j}, "real number"),
        ({"p": 0}, "positive integer"),
        ({"p": 1.5}, "positive integer"),
        ({"kernel": "box"}, "one of"),
        ({"kernel": np.zeros_like}, "positive integral"),
        ({"kernel": np.ones_like}, "finite, positive integral"),
        ({"kernel": lambda z: 1 - z**2}, "finite, positive integral"),
        ({"kernel": lambda z: z * np.exp(-(z**2))}, "positive integral"),
        ({"kernel": lambda z: np.sqrt(1 - z**2)}, "0 outside its support"),
        ({"kernel": lambda z: np.exp(-np.abs(z)) / np.sqrt(np.abs(z))}, "bounded"),
        ({"kernel": lambda z: np.exp(-z @ z)}, "one real number for each"),
        ({"kernel": lambda z: np.exp(-(z**2)) * (2 + np.sign(np.sin(1e4 * z)))}, "too rough"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rho(**{"r": 1.0, **arguments})
