"""Pooled fits to 20 proper imputations of a marker that is missing at random, with the default options.

The source samples the study's population, and is either declared to (`same_population`) or not.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import borrowfit as bf

from .runner import chosen, print_table, read_options, replicate

_ROWS, _SOURCE_ROWS, _IMPUTATIONS = 300, 6000, 20
_TERMS, _POINT = ["x", "marker"], pd.DataFrame({"x": [0.5], "w": [0.0], "marker": [0.5]})
# name: (family, the coefficients of 1, x and the marker, clusters)
_DESIGNS = {
    "Gaussian": ("gaussian", (0.0, 0.5, 0.5), None),
    "logit": ("binomial", (-1.0, 0.5, 0.5), None),
    "Gaussian, 30 clusters": ("gaussian", (0.0, 0.5, 0.5), 30),
}


def _sample(
    rng: np.random.Generator, n: int, family: str, coef: tuple[float, ...], clusters: int | None
) -> pd.DataFrame:
    """The marker is normal given the rest, so that `_impute` has the right model. w has no effect."""
    x, w, centre = rng.normal(size=n), rng.normal(size=n), np.arange(n) % (clusters or n)
    if family == "binomial":
        # Unit normals whose means differ by the slopes give a logistic model with those slopes.
        y = 1.0 * (rng.random(n) < expit(coef[0] + (coef[1] ** 2 + coef[2] ** 2) / 2))
        return pd.DataFrame({"y": y, "x": x + coef[1] * y, "w": w, "marker": rng.normal(coef[2] * y)})
    marker = rng.normal(0.5 * x)
    noise = rng.normal(size=n) + (rng.normal(0, 0.3, clusters)[centre] if clusters else 0)
    y = coef[0] + coef[1] * x + coef[2] * marker + noise
    return pd.DataFrame({"y": y, "x": x, "w": w, "marker": marker, "centre": centre})


def _impute(rng: np.random.Generator, rows: pd.DataFrame, seen: np.ndarray) -> pd.DataFrame:
    """One draw from the posterior of a normal linear model, under a flat prior."""
    x, marker = np.column_stack([np.ones(len(rows)), rows[["x", "w", "y"]]]), rows.marker.to_numpy()
    coef, squares, *_ = np.linalg.lstsq(x[seen], marker[seen])
    variance = squares[0] / rng.chisquare(seen.sum() - x.shape[1])
    coef = rng.multivariate_normal(coef, variance * np.linalg.inv(x[seen].T @ x[seen]))
    return rows.assign(marker=np.where(seen, marker, rng.normal(x @ coef, np.sqrt(variance))))


def _trial(
    rng: np.random.Generator, same: bool, family: str, coef: tuple[float, ...], clusters: int | None
) -> np.ndarray:
    others = _sample(rng, _SOURCE_ROWS, family, coef, clusters and _SOURCE_ROWS)
    source = bf.External.from_data("y ~ x + w", others, family=family, same_population=same)
    rows = _sample(rng, _ROWS, family, coef, clusters)
    seen = rng.random(_ROWS) > expit(-0.8 + 0.5 * rows.x + 0.5 * rows.y).to_numpy()
    model = bf.CMLRegressor(
        "y ~ x + w + marker", family=family, external=source, cluster="centre" if clusters else None
    )
    pooled = bf.pool(model.fit(_impute(rng, rows, seen)) for _ in range(_IMPUTATIONS))
    table, truth, mean = pooled.summary().loc[_TERMS], np.array(coef[1:]), pooled.predict_ci(_POINT).iloc[0]
    complete = model.fit(rows).summary().loc[_TERMS]
    eta = coef[0] + truth @ _POINT[_TERMS].iloc[0]
    covered = mean.lower <= (expit(eta) if family == "binomial" else eta) <= mean.upper
    return np.array(
        [
            (table.lower <= truth) & (truth <= table.upper),
            (complete.lower <= truth) & (truth <= complete.upper),
            table.se,
            table.internal_se,
            (table.estimate - truth) ** 2,
            (table.internal_estimate - truth) ** 2,
            table.fmi,
            [covered, 1 - seen.mean()],
        ]
    )


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=500, named=True)
    for same, (name, design) in product((True, False), chosen(_DESIGNS, options)):
        means = replicate(_trial, options, same, *design).mean(axis=0)
        coverage, complete, se, se_alone, error, error_alone, fmi, (mean, missing) = means
        for j, term in enumerate(_TERMS):
            yield {
                "design": name,
                "same population": same,
                "term": term,
                "missing": missing,
                "coverage": coverage[j],
                "with complete data": complete[j],
                "se / alone": se[j] / se_alone[j],
                "RMSE / alone": np.sqrt(error[j] / error_alone[j]),
                "fmi": fmi[j],
                "coverage of a mean": mean,
            }


if __name__ == "__main__":
    print_table(_rows())
