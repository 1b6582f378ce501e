"""The source's terms under default settings, when one exact external value is off by some internal standard errors.

The design is `make_missing_covariate`'s, with a random sample of 1,000. Errors are over those of the study alone.
"""

import argparse
import math
from collections.abc import Iterator

import numpy as np

import borrowfit as bf

from .runner import chosen, print_table, read_options, replicate

_SIZES = (-1000, -6, -4, -3, -2, -1, 1, 2, 2.5, 3, 4, 6, 10)
# name: (the term, its shift, same_population)
_SHIFTS = {"none, same population": ("x", 0.0, True), "none": ("x", 0.0, False)} | {
    f"{term} {size:+g}": (term, size, False) for term in ("Intercept", "x") for size in _SIZES
}


def _trial(rng: np.random.Generator, source: bf.External) -> np.ndarray:
    study = bf.datasets.make_missing_covariate(random_state=rng)
    model = bf.CMLRegressor(study.formula, family="binomial", external=source).fit(study.data)
    fit, truth = model.summary()[:2], study.coef[:2]
    errors = (fit.estimate - truth) ** 2, (fit.internal_estimate - truth) ** 2
    return np.array([*errors, (fit.lower <= truth) & (truth <= fit.upper), [bool(model.released_)] * 2])


def shifted_sources(options: argparse.Namespace) -> Iterator[tuple[str, bf.External]]:
    large = bf.datasets.make_missing_covariate(1_000_000, random_state=0)
    se = bf.External.from_data("y ~ x", large.data, family="binomial").se * math.sqrt(1000)
    for name, (term, size, same_population) in chosen(_SHIFTS, options):
        coef = large.external.coef + size * se * (se.index == term)
        yield name, bf.External("y ~ x", coef, family="binomial", n=math.inf, same_population=same_population)


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=1000, named=True)
    for name, source in shifted_sources(options):
        error, internal_error, coverage, released = replicate(_trial, options, source).mean(axis=0)
        errors = {
            f"squared error of {term}": ratio
            for term, ratio in zip(source.coef.index, error / internal_error, strict=True)
        }
        yield {"shift": name, **errors, "lower coverage": coverage.min(), "released": released[0]}


if __name__ == "__main__":
    print_table(_rows())
