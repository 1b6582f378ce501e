"""The default CK's errors and intervals under the shifts of cml_shifts.py, at nine points."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

import borrowfit as bf

from .cml_shifts import shifted_sources
from .runner import print_table, read_options, replicate

_POINTS = pd.DataFrame([(x, z) for x in (-1.0, 0.0, 1.0) for z in (-1.0, 0.0, 1.0)], columns=["x", "z"])


def _trial(rng: np.random.Generator, source: bf.External | None) -> np.ndarray:
    study, (x, z) = bf.datasets.make_missing_covariate(random_state=rng), _POINTS.to_numpy().T
    truth = expit(study.coef.to_numpy() @ [np.ones(len(x)), x, z, x * z])
    model = bf.CKRegressor("y ~ x + z", external=source).fit(study.data)
    found = model.predict_ci(_POINTS)
    covers = (found.lower <= truth) & (truth <= found.upper)
    return np.array([(model.predict(_POINTS) - truth) ** 2, covers, found.upper - found.lower])


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=200, named=True)
    alone = replicate(_trial, options, None).mean(axis=0)
    for name, source in [("no source", None), *shifted_sources(options)]:
        error, coverage, length = alone if source is None else replicate(_trial, options, source).mean(axis=0)
        ratios = {"squared error": error.sum() / alone[0].sum(), "length": length.sum() / alone[2].sum()}
        yield {"shift": name, "coverage": coverage.mean(), "lowest": coverage.min(), **ratios}


if __name__ == "__main__":
    print_table(_rows())
