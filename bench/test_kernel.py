"""Fits and predictions at a given bandwidth."""

from functools import partial

import pytest

import borrowfit as bf
from bench.cases import finufft, fit_and_predict, numba, published_line, smoothing_error
from bench.shapes import SHAPES, partly_categorical, sample


@pytest.mark.parametrize(("n", "p"), [(10**6, 1), (10**6, 2), (10**6, 3), (10**7, 2)])
def test_large(compare, n, p):
    data = sample(n, p)
    error = partial(smoothing_error, data)
    compare(f"fit and predict, {data}", fit_and_predict(data), peer=finufft(data), speedup=2, error=error)


@pytest.mark.parametrize(("n", "p"), [(200, 2), (2000, 2), (30_000, 5)])
def test_small(compare, n, p):
    data = sample(n, p)
    compare(f"fit and predict, {data}", fit_and_predict(data), peer=numba(data), error=partial(smoothing_error, data))


def test_formula(compare):
    data = sample(10**6, 2)
    frame, model = data.frame(), bf.KernelRegressor("y ~ x0 + x1", bandwidth=data.bandwidth, standardize=False)
    work, error = lambda: model.fit(frame).predict(frame), partial(smoothing_error, data)
    compare(f"fit and predict by formula, {data}", work, peer=finufft(data), speedup=2, error=error)


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "normal"])
def test_shapes(compare, shape, p):
    data, normal = sample(10**6, p, shape), ("normal data", fit_and_predict(sample(10**6, p)))
    compare(f"{shape}, {data}", fit_and_predict(data), peer=normal, at_most=3, error=partial(smoothing_error, data))


@pytest.mark.parametrize("p", [1, 2, 3])
def test_partly_categorical(compare, p):
    data, frame = sample(10**6, p), partly_categorical(10**6, p)
    x, model = frame.drop(columns="y"), bf.KernelRegressor(bandwidth=[*[data.bandwidth] * p, 0.1], standardize=False)
    normal = "normal data", fit_and_predict(data)
    compare(f"with four categories, {data}", lambda: model.fit(x, frame["y"]).predict(x), peer=normal, at_most=3)


@pytest.mark.parametrize("degree", [1, 2])
def test_local_polynomials(compare, degree):
    data = sample(10**6, 2)
    compare(f"degree {degree}, {data}", fit_and_predict(data, degree=degree), peer=finufft(data), passes=True)


def test_compact_kernel(compare):
    data = sample(10**5, 2)
    compare(f"Epanechnikov, {data}", fit_and_predict(data, kernel="epanechnikov"), peer=finufft(data), passes=True)


def test_gradient(compare):
    data = sample(10**6, 2)
    model = bf.KernelRegressor(bandwidth=data.bandwidth)
    compare(
        f"fit and `gradient`, {data}",
        lambda: model.fit(data.x, data.y).gradient(data.x),
        peer=finufft(data),
        passes=True,
    )


def test_two_step(compare):
    data = sample(10**6, 2)
    bandwidths = dict.fromkeys(["bandwidth", "first_bandwidth"], data.bandwidth)
    model = bf.CKRegressor(external=published_line(2), method="two-step", **bandwidths)
    compare(
        f"two-step fit and predict, {data}",
        lambda: model.fit(data.x, data.y).predict(data.x),
        peer=finufft(data),
        passes=True,
    )
