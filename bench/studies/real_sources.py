"""Intervals and errors when the source is a real study of other people, over the terms that the source has.

`error` is the mean squared error and `length` the mean length of an interval, each over that of the study alone. Across
terms and pairs they are geometric means. Needs the `bench` group.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
from scipy.stats import gmean

from .real_pairs import COX_PAIRS, FIRST_FIVE, HELD_OUT, NEXT_SIX, PAIRS
from .runner import chosen, print_table, read_options, replicate

SETTINGS = {"default": {}, "as they stand": {"on_conflict": "release", "cov_type": "model"}}
SETTINGS |= {f"Cox, {name}": options for name, options in SETTINGS.items()}


@functools.cache
def prepared(name: str) -> tuple:
    """The population, the model with its source, and the true values of the source's terms."""
    pair = (PAIRS | COX_PAIRS)[name]()
    source, model = pair.source(), pair.model()
    truth = model.fit(pair.own).params_[source.coef.index]
    return pair.own, model.set_params(external=source), truth


def _trial(rng: np.random.Generator, pair: tuple, n: int, options: dict) -> np.ndarray:
    own, model, truth = pair
    study = own.sample(n, replace=True, random_state=rng)
    fit = type(model)(**model.get_params() | options).fit(study).summary().loc[truth.index]
    errors = (fit.estimate - truth) ** 2, (fit.internal_estimate - truth) ** 2
    return np.array([(fit.lower <= truth) & (truth <= fit.upper), *errors, fit.se, fit.internal_se])


def _figures(terms: np.ndarray) -> dict[str, float]:
    coverage, error, internal_error, se, internal_se = terms
    errors = {"error": gmean(error / internal_error), "worst error": max(error / internal_error)}
    return {"coverage": coverage.mean(), "lowest": coverage.min(), **errors, "length": gmean(se / internal_se)}


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=500, named=True)
    groups = {"first five": FIRST_FIVE, "next six": NEXT_SIX, "held out": HELD_OUT, "all": PAIRS}
    for (setting, changes), n in itertools.product(chosen(SETTINGS, options), (400, 1500)):
        pairs, totals = (COX_PAIRS, {"all": COX_PAIRS}) if setting.startswith("Cox") else (PAIRS, groups)
        found = {name: replicate(_trial, options, prepared(name), n, changes).mean(axis=0) for name in pairs}
        for name, members in ({name: [name] for name in pairs} | totals).items():
            yield {"setting": setting, "n": n, "pairs": name} | _figures(np.hstack([found[m] for m in members]))


if __name__ == "__main__":
    print_table(_rows())
