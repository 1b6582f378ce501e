"""The same work on more threads, and on more rows."""

import pytest

import borrowfit as bf
from bench.cases import fit_and_predict, published_line
from bench.shapes import sample
from bench.test_cml import SADDLE_POINT, published, study


def kernel_fit(p):
    return lambda n, **options: fit_and_predict(sample(n, p), **options)


def default_fit(n, **options):
    data, model = sample(n, 2), bf.CKRegressor(external=published_line(2), **options)
    return lambda: model.fit(data.x, data.y).predict(data.x)


def auto_fit(n, **options):
    data, model = sample(n, 2), bf.KernelRegressor(**options)
    return lambda: model.fit(data.x, data.y).predict(data.x)


def cml_fit(n, **options):
    model = bf.CMLRegressor(family="binomial", external=published(10**6, 4, 2), **SADDLE_POINT, **options)
    x, y = study(n, 4, seed=0)
    return lambda: model.fit(x, y).summary()


WORK = {f"fit and predict, p = {p}": kernel_fit(p) for p in (1, 2, 3, 5)} | {
    "default fit and predict, p = 2": auto_fit,
    "default CK fit and predict, p = 2": default_fit,
    "logistic CML": cml_fit,
}


@pytest.mark.parametrize("name", WORK)
def test_threads(compare, name):
    n = 50_000 if "p = 5" in name else 4 * 10**6
    two, one = (WORK[name](n, n_threads=count) for count in (2, 1))
    compare(f"two threads: {name}, n = {n:,}", two, peer=("one thread", one), speedup=1.7)


@pytest.mark.parametrize("n", [10**6, 10**7])
@pytest.mark.parametrize("name", [name for name in WORK if "p = 5" not in name])
def test_rows(compare, name, n):
    fewer = "a tenth of the rows", WORK[name](n // 10)
    compare(f"{name}, n = {n:,}", WORK[name](n), peer=fewer, at_most=12, peer_memory=True)
