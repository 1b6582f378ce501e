"""Covariates that strain a grid, and queries that strain its error bound."""

import numpy as np

SHAPES = ("normal", "lognormal", "t3", "clustered", "integer", "outlier", "offset", "two points")


def covariates(shape, n, p, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    if shape == "outlier":
        x[n // 2] = 1e7
    elif shape == "two points":
        # Every error has the same sign, and a few rows sit in the shadow of very many.
        x[20:] = 0.137
    return {
        "lognormal": lambda: np.exp(x),
        "t3": lambda: rng.standard_t(3, size=(n, p)),
        "clustered": lambda: 0.3 * x + 40 * rng.normal(size=(4, p))[rng.integers(4, size=n)],
        "integer": lambda: np.round(1.5 * x),
        "offset": lambda: x + 3.5e6,
    }.get(shape, lambda: x)()


def queries(points, h, m, seed=1):
    """The most extreme rows, then rows moved by anything up to 30 bandwidths, then unmoved ones; m in all."""
    rng = np.random.default_rng(seed)
    chosen = points[rng.integers(len(points), size=m)]
    chosen[:10] = points[np.argsort(-np.abs(points - np.median(points, axis=0)).max(axis=1))[:10]]
    chosen[10:50] += h * np.geomspace(0.1, 30, 40)[:, None] * rng.normal(size=(40, points.shape[1]))
    return chosen
