"""Coverage of one slope under each `cov_type`, without a source, and the interval's length over the model's."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import borrowfit as bf

from .populations import POPULATIONS
from .runner import chosen, print_table, read_options, replicate

_TYPES = ("model", "sandwich", "auto")
# name: (family, rows, the rows in which x is 1 if it marks a rare group, how the noise's spread grows with x)
_DESIGNS = {name: (name, 400, 0, 0.0) for name in ("Gaussian", "logit", "Poisson", "gamma, log")} | {
    "Gaussian, 20 rows": ("Gaussian", 20, 0, 0.0),
    "Gaussian, a group of 3": ("Gaussian", 400, 3, 0.0),
    "Gaussian, unequal noise": ("Gaussian", 400, 0, 0.5),
    "Gaussian, unequal noise, 50 rows": ("Gaussian", 50, 0, 0.5),
}


def _trial(rng: np.random.Generator, name: str, n: int, group: int, growth: float) -> np.ndarray:
    population = POPULATIONS[name]
    rows: pd.DataFrame = population.sample(rng, n)
    if group or growth:
        x = 1.0 * (np.arange(n) < group) if group else rows.x
        rows = rows.assign(x=x, y=population.coef[1] * x + rng.normal(size=n) * np.exp(growth * x))
    model = bf.CMLRegressor("y ~ x + s + z", family=population.family, link=population.link)
    fits = pd.DataFrame(model.set_params(cov_type=kind).fit(rows).summary().loc["x"] for kind in _TYPES)
    return np.array([(fits.lower <= population.coef[1]) & (population.coef[1] <= fits.upper), fits.se])


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=2000, named=True)
    for name, design in chosen(_DESIGNS, options):
        coverage, se = replicate(_trial, options, *design).mean(axis=0)
        yield {"design": name, **dict(zip(_TYPES, coverage, strict=True)), "length of auto": se[2] / se[0]}


if __name__ == "__main__":
    print_table(_rows())
