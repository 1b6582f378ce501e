import numpy as np
import pytest

import borrowfit as bf
from bench.cases import finufft, smoothing_error
from bench.shapes import sample


def two_step(p, **options):
    published = bf.External.from_data("y ~ x0", sample(100_000, p, seed=1).frame())
    return bf.CKRegressor(external=published, method="two-step", standardize=False, **options)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_given_bandwidth(compare, p):
    data = sample(10**6, p)
    model = bf.KernelRegressor(bandwidth=data.bandwidth, standardize=False)
    compare(
        f"`KernelRegressor` fit and predict, {data}",
        lambda: model.fit(data.x, data.y).predict(data.x),
        peer=finufft(data),
        speedup=2,
        error=lambda estimates: smoothing_error(data, estimates),
    )


@pytest.mark.parametrize("n", [2000, 10**5, 10**6])
def test_cross_validated(compare, n):
    data = sample(n, 2)
    model = bf.KernelRegressor(bandwidth="cv-common", cv=10, standardize=False)
    compare(
        f"`KernelRegressor` 10-fold search and predict, {data}",
        lambda: model.fit(data.x, data.y).predict(data.x),
        peer=finufft(data),
        error=lambda estimates: smoothing_error(data, estimates, np.asarray(model.bandwidth_)[0]),
    )


def test_two_step_given_bandwidths(compare):
    data = sample(10**6, 2)
    model = two_step(2, bandwidth=data.bandwidth, first_bandwidth=data.bandwidth)
    compare(f"two-step fit and predict, {data}", lambda: model.fit(data.x, data.y).predict(data.x), peer=finufft(data))


@pytest.mark.parametrize(("n", "passes"), [(2000, None), (10**5, None), (10**6, 100)])
def test_two_step_cross_validated(compare, n, passes):
    data = sample(n, 2)
    model = two_step(2)
    compare(f"two-step 10-fold search, {data}", lambda: model.fit(data.x, data.y), peer=finufft(data), at_most=passes)
