"""Seeded data sets whose covariates stress different parts of the engine."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


def _clustered(rng, size):
    n, p = size
    centres = rng.normal(scale=10, size=(8, p))
    return centres[rng.integers(len(centres), size=n)] + rng.normal(scale=0.3, size=size)


def _outlier(rng, size):
    x = rng.normal(size=size)
    x[0] = 1e6
    return x


SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
    "t3": lambda rng, size: rng.standard_t(3, size=size),
    "clustered": _clustered,
    "integer": lambda rng, size: rng.poisson(4, size=size).astype(float),
    "outlier": _outlier,
}


@dataclass(frozen=True)
class Sample:
    x: np.ndarray
    y: np.ndarray
    bandwidth: float  # the usual rate, n^(−1/(p+4)), in the units of x

    def __str__(self):
        n, p = self.x.shape
        return f"n = {n:,}, p = {p}"

    def frame(self):
        """Columns x0, x1, ... and y."""
        return pd.DataFrame(self.x).add_prefix("x").assign(y=self.y)


def sample(n, p, shape="normal", seed=0):
    rng = np.random.default_rng(seed)
    x = SHAPES[shape](rng, (n, p))
    return Sample(x, np.sin(x).sum(axis=1) + rng.normal(scale=0.5, size=n), n ** (-1 / (p + 4)))


def partly_categorical(n, p, levels=4, seed=0):
    """The frame of a normal sample, with a further covariate, ``group``, that shifts y."""
    frame = sample(n, p, seed=seed).frame()
    codes = np.random.default_rng([seed, levels]).integers(levels, size=n)
    groups = pd.Categorical.from_codes(codes, [f"g{level}" for level in range(levels)])
    return frame.assign(group=groups, y=frame["y"] + codes / levels)
