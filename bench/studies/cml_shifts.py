"""The intercept under default settings, when one exact external value is off by some internal standard errors.

The design is the slides' missing covariate, with a random sample of 1,000.
"""

import math
from collections.abc import Iterator

import numpy as np

import borrowfit as bf

from .runner import chosen, print_table, read_options, replicate

_SHIFTS = {"none": ("Intercept", 0.0)} | {
    f"{term} {size:+g}": (term, size) for term in ("Intercept", "x") for size in (-6, -3, -2.5, -2, 2, 2.5, 3, 6, 10)
}


def _trial(rng: np.random.Generator, source: bf.External) -> tuple[float, ...]:
    study = bf.datasets.make_missing_covariate(random_state=rng)
    model = bf.CMLRegressor(study.formula, family="binomial", external=source).fit(study.data)
    fit, truth = model.summary().loc["Intercept"], study.coef["Intercept"]
    errors = (fit.estimate - truth) ** 2, (fit.internal_estimate - truth) ** 2
    return *errors, fit.lower <= truth <= fit.upper, bool(model.released_)


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=1000, named=True)
    large = bf.datasets.make_missing_covariate(1_000_000, random_state=0)
    se = bf.External.from_data("y ~ x", large.data, family="binomial").se * math.sqrt(1000)
    for name, (term, size) in chosen(_SHIFTS, options):
        coef = large.external.coef + size * se * (se.index == term)
        source = bf.External("y ~ x", coef, family="binomial", n=math.inf)
        error, internal_error, coverage, released = replicate(_trial, options, source).mean(axis=0)
        ratio = error / internal_error
        yield {"shift": name, "squared error / internal fit's": ratio, "coverage": coverage, "released": released}


if __name__ == "__main__":
    print_table(_rows())
