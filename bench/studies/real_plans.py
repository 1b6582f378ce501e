"""The standard errors that `plan` foresees from a real pilot of 300, over their mean in 100 studies of 1,000.

The source is of other people. `within 15%` is the share of single plans' terms that are that near. Pairs of figures are
without the source and with it. Needs the `bench` group.
"""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import borrowfit as bf

from .planning import PILOT, STUDY
from .real_pairs import COX_PAIRS, PAIRS
from .runner import chosen, print_table, read_options, replicate

_COLUMNS, _SEEN = ["internal_se", "se"], 100


def _planned(rng: np.random.Generator, model: Any, own: pd.DataFrame) -> np.ndarray:
    pilot = own.sample(PILOT, replace=True, random_state=rng)
    return bf.plan(model, pilot, STUDY, random_state=rng)[_COLUMNS].to_numpy()


def _seen(rng: np.random.Generator, model: Any, own: pd.DataFrame) -> np.ndarray:
    return clone(model).fit(own.sample(STUDY, replace=True, random_state=rng)).summary()[_COLUMNS].to_numpy()


def _row(name: str, ratios: np.ndarray) -> dict[str, str]:
    figures = {"planned / seen": ratios, "within 15%": np.abs(ratios - 1) < 0.15}
    return {"pairs": name} | {key: "{:.2f}, {:.2f}".format(*each.mean(axis=0)) for key, each in figures.items()}


def _rows() -> Iterator[dict]:
    options, everything = read_options(__doc__, replicates=10, named=True), []
    studies = Namespace(**vars(options) | {"replicates": _SEEN, "seed": options.seed + 1})
    for name, load in chosen(PAIRS | COX_PAIRS, options):
        pair = load()
        model = pair.model().set_params(external=pair.source())
        seen = replicate(_seen, studies, model, pair.own).mean(axis=0)
        everything.append((replicate(_planned, options, model, pair.own) / seen).reshape(-1, 2))
        yield _row(name, everything[-1])
    yield _row("all", np.vstack(everything))


if __name__ == "__main__":
    print_table(_rows())
