import tracemalloc

import numpy as np
import pytest
from reference import kernel_matrix
from samples import SHAPES, covariates, queries

import borrowfit as bf

CHECKED = 70
ROUNDING = 700 * 4 * np.finfo(float).eps  # an exponent of up to 700 is rounded four times, in the dense formula too


def achieved(sums, sources, weights, targets, h, kernel="gaussian"):
    """The worst error in the first targets, in the units of the promise."""
    exact = kernel_matrix(sources, targets[:CHECKED], h, kernel, shifted=False)[0] @ weights
    mass = kernel_matrix(sources, targets[:CHECKED], h, shifted=False)[0].sum(axis=1)
    return (np.abs(sums[:CHECKED] - exact) / np.abs(weights).max(axis=0) / np.maximum(mass, 1e-290)[:, None]).max()


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_achieved_error_is_within_tol(shape, p, path):
    n, h = 3000, 0.15 * p
    sources = covariates(shape, n, p)
    targets, y = queries(sources, h, n), np.random.default_rng(2).normal(size=n)
    for threads, tol in enumerate([1e-2, 1e-4, 1e-7, 1e-9, 1e-11, 0]):
        # With and without a constant column, which the bound uses where it is there.
        weights = np.column_stack([y, np.full(n, -2.0) if threads // 2 % 2 else np.sign(y), y + 1e6])
        sums = bf.kernel_sum(sources, weights, targets, bandwidth=h, tol=tol, n_threads=1 + threads % 2)
        assert achieved(sums, sources, weights, targets, h) <= max(tol, ROUNDING)


@pytest.mark.parametrize("shape", ["normal", "t3", "clustered"])
@pytest.mark.parametrize(("p", "h"), [(1, 0.001), (2, 0.03), (2, 2.0), (3, 0.2)])
def test_the_cost_models_own_choice_keeps_the_promise(shape, p, h):
    sources = covariates(shape, 60_000, p)
    sources[:CHECKED] = queries(sources, h, CHECKED)
    weights = np.column_stack([np.ones(len(sources)), np.sin(sources[:, 0])])
    one, two = (bf.kernel_sum(sources, weights, bandwidth=h, n_threads=threads) for threads in (1, 2))
    assert achieved(two, sources, weights, sources, h) <= 1e-7
    assert (np.abs(one - two) <= 1e-12 * one[:, :1]).all()


@pytest.mark.parametrize("n", [1, 2, 63, 64, 65, 257, 1025, 2100])
@pytest.mark.parametrize("p", [1, 5])
@pytest.mark.parametrize("kernel", ["gaussian", "gaussian4", "epanechnikov", "biweight"])
def test_exact_sums_at_the_sources(n, p, kernel):
    rng = np.random.default_rng(n)
    sources, weights, h = rng.normal(size=(n, p)), rng.normal(size=(n, 2)), rng.uniform(0.3, 1.5, size=p)
    rows = rng.integers(n, size=100)
    exact = kernel_matrix(sources, sources[rows], h, kernel)[0] @ weights
    sums = bf.kernel_sum(sources, weights, bandwidth=h, kernel=kernel, tol=0)
    np.testing.assert_allclose(sums[rows], exact, rtol=0, atol=1e-12)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_fourth_order_kernel_on_the_grid(p, grids):
    sources = covariates("normal", 3000, p)
    targets, weights = queries(sources, 0.6, 3000), np.ones((3000, 1))
    sums = bf.kernel_sum(sources, weights, targets, bandwidth=0.6, kernel="gaussian4")
    assert grids
    assert achieved(sums, sources, weights, targets, 0.6, "gaussian4") <= 1e-7


def test_log_density_is_right_in_the_tails():
    far = np.array([10.0, 20.0, 30.0, 37.0])
    np.testing.assert_allclose(np.log(bf.kernel_sum([0.0], targets=far, bandwidth=1)), -(far**2) / 2, rtol=1e-14)
    assert bf.kernel_sum([0.0, 1.0], targets=[1e3, 1e200, -1e308], bandwidth=0.1).tolist() == [0, 0, 0]


def test_shapes_and_layouts_of_input():
    x = np.arange(24.0).reshape(12, 2) ** 0.5
    expected = bf.kernel_sum(x, np.ones((12, 1)), bandwidth=1)
    assert expected.shape == (12, 1)
    frozen = x.copy()
    frozen.flags.writeable = False
    for same in (np.asfortranarray(x), np.repeat(x, 2, axis=0)[::2], frozen, x.tolist()):
        np.testing.assert_array_equal(bf.kernel_sum(same, bandwidth=[1, 1]), expected[:, 0])


@pytest.mark.parametrize(("p", "tol"), [(2, 1e-7), (5, 0)])
def test_memory_is_linear(p, tol):
    sources = covariates("normal", 20_000, p)
    tracemalloc.start()
    bf.kernel_sum(sources, bandwidth=0.2, tol=tol)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * len(sources)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sources": [1.0, np.nan]}, "sources has NaN or infinite"),
        ({"targets": [np.inf]}, "targets has NaN or infinite"),
        ({"weights": [1.0, -np.inf]}, "weights has NaN or infinite"),
        ({"sources": []}, "not be empty"),
        ({"sources": np.ones((2, 2, 2))}, "must have shape"),
        ({"sources": ["a", "b"]}, "real numbers"),
        ({"sources": [1j, 2j]}, "real numbers"),
        ({"weights": [1.0]}, "one row for each source"),
        ({"targets": [[1.0, 2.0]]}, "2 column"),
        ({"bandwidth": 0}, "bandwidth must be a positive"),
        ({"bandwidth": np.nan}, "bandwidth must be a positive"),
        ({"bandwidth": [1, 2]}, "bandwidth must be a positive"),
        ({"tol": -1}, "tol must be"),
        ({"kernel": "box"}, "kernel must be one of"),
        ({"n_threads": 0}, "n_threads must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bf.kernel_sum(**{"sources": [1.0, 2.0], "bandwidth": 1.0} | arguments)
