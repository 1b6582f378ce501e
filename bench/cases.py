"""The peers, sources and error measure that cases on a `Sample` share, in the form that ``compare`` takes."""

import numpy as np

import borrowfit as bf
from bench import peers
from bench.shapes import sample


def finufft(data, tol=1e-7):
    name = "FINUFFT" if tol == 1e-7 else f"FINUFFT at {tol:g}"
    return name, lambda: peers.finufft_pass(data.x, data.y, data.x, data.bandwidth, tol)


def numba(data):
    return "numba loop", lambda: peers.numba_loop(data.x, data.y, data.x, data.bandwidth)


def published_line(p):
    return bf.External.from_data("y ~ x0", sample(10**6, p, seed=1).frame(), same_population=True)


def fit_and_predict(data, **options):
    """At the sample's bandwidth, on its own rows."""
    model = bf.KernelRegressor(bandwidth=data.bandwidth, standardize=False, **options)
    return lambda: model.fit(data.x, data.y).predict(data.x)


def smoothing_error(data, estimates):
    """The worst error of Nadaraya-Watson estimates at the sample's own rows, over the range of y.

    Checking every row would be quadratic. This takes 32 arbitrary ones and the 32 most remote, where grids do worst.
    """
    remoteness = np.square(data.x - np.median(data.x, axis=0)).sum(axis=1)
    rows = np.r_[:32, np.argpartition(remoteness, -32)[-32:]]
    return np.abs(estimates[rows] - peers.exact(data.x, data.y, data.x[rows], data.bandwidth)).max() / np.ptp(data.y)
