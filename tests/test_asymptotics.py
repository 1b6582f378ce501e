"""Theorem 1 against simulation, away from the boundary."""

import numpy as np
import pytest

import borrowfit as bf
from borrowfit import theory

N, B = 6000, 0.02  # the theory neglects terms of relative order b
C = N * B**5
POINTS = np.linspace(-2.3, 2.3, 24)[:, None]


def mean(x):
    return 40 * np.cos(2 * x) + x


def simulate(r, replicates=150):
    """√(n b) times the errors at POINTS. X is uniform on ±π, where the mean's regression on (1, x) is x itself."""
    x, rng = np.linspace(-np.pi, np.pi, N), np.random.default_rng(0)
    options = {"bandwidth": B, "standardize": False}
    source = bf.External("y ~ x0", {"Intercept": 0, "x0": 1}, n=np.inf)
    model = bf.KernelRegressor(**options)
    if r:
        model = bf.CKRegressor(external=source, method="two-step", first_bandwidth=r * B, on_conflict="keep", **options)
    fits = [model.fit(x[:, None], mean(x) + rng.normal(size=N)).predict(POINTS) for _ in range(replicates)]
    return np.sqrt(N * B) * (np.array(fits) - mean(POINTS[:, 0]))


def factor(x):
    return theory.bias_factor(1 - 80 * np.sin(2 * x), -160 * np.cos(2 * x)[..., None], np.zeros_like(x))


@pytest.mark.parametrize("r", [0, 1.5])
def test_bias_variance_and_amise_match_a_simulation(r):
    errors, a, density = simulate(r), factor(POINTS), 1 / (2 * np.pi)
    # Over the whole range A is orthogonal to (1, x), so A_g is 0.
    assert np.polyfit(theory.bias(a, C, r), errors.mean(axis=0), 1)[0] == pytest.approx(1, abs=0.1)
    assert errors.var(axis=0).mean() == pytest.approx(theory.variance(1, density, r), rel=0.1)
    assert np.mean(errors**2) == pytest.approx(theory.amise(a, 1, density, C, r), rel=0.1)


def test_the_constraint_removes_the_first_steps_bias_along_g():
    x = np.random.default_rng(0).normal(size=200_000)
    source = bf.External("y ~ x0", dict(zip(["x0", "Intercept"], np.polyfit(x, x**2, 1), strict=True)), n=np.inf)
    model = bf.CKRegressor(external=source, method="two-step", bandwidth=0.1, first_bandwidth=0.1, standardize=False)
    a = theory.bias_factor(2 * x[:, None], np.full((len(x), 1, 1), 2), -x[:, None])
    predicted = theory.bias(a, 0.1**4, 1, np.column_stack([np.ones_like(x), x]))
    inner = np.abs(x) < 1
    errors = model.fit(x[:, None], x**2).predict(x[inner, None]) - x[inner] ** 2
    assert errors.mean() == pytest.approx(predicted[inner].mean(), rel=0.1)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_max_c_is_where_the_two_amises_cross(kernel):
    x = np.linspace(-1, 1, 101)
    a, g = np.exp(x), np.column_stack([np.ones_like(x), x])
    c = theory.max_c(0.7, theory.tau(a, 2, 0.5, g), 2, kernel)
    assert theory.amise(a, 2, 0.5, c, 0.7, g, 2, kernel) == pytest.approx(theory.amise(a, 2, 0.5, c, 0, g, 2, kernel))


def test_max_c_has_example_ones_form_and_its_limit():
    r = np.array([0.3, 1, 4])
    np.testing.assert_allclose(theory.max_c(r, 3, 2), 3 * (1 - 1 / (1 + r**2)) / (4 * np.pi * r**2 * (2 + r**2)))
    assert theory.max_c(0, 3, 2) == pytest.approx(3 / (8 * np.pi), rel=1e-5)
    with pytest.raises(ValueError, match="tau"):
        theory.max_c(1, -1)
