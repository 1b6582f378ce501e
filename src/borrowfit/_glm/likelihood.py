"""The log-likelihood of a GLM and its derivatives, summed over rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from .families import Family

Curvature = Literal["observed", "expected", "outer"]


@dataclass(frozen=True)
class Sample:
    """The rows of a GLM."""

    x: np.ndarray
    y: np.ndarray
    family: Family
    offset: np.ndarray | None = None
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Likelihood:
    """Sums at unit dispersion. `loss` is the negative log-likelihood up to a constant, infinite outside the domain."""

    loss: float
    score: np.ndarray
    information: np.ndarray
    pearson: float


def likelihood(sample: Sample, coef: np.ndarray, curvature: Curvature, n_threads: int) -> Likelihood:
    """One pass over the rows. With "outer", `information` is the sum of the scores' outer products."""
    family, x, y = sample.family, sample.x, sample.y
    weights = np.ones(len(y)) if sample.weights is None else sample.weights
    eta = x @ coef + (0 if sample.offset is None else sample.offset)
    with np.errstate(all="ignore"):
        mean, factor = family.link.mean(eta), family.score_weight(eta)
        if family.name == "binomial":
            loss = -special.xlogy(y, mean) - special.xlog1py(1 - y, -mean) + np.where(mean > 1, np.inf, 0)
        elif family.name == "poisson":
            loss = mean - y * eta
        else:
            loss = y / mean + np.log(mean) if family.name == "gamma" else (y - mean) ** 2 / 2
        score = weights * factor * (y - mean)
        row = score**2 if curvature == "outer" else weights * factor * family.link.slope(eta)
        pearson = weights @ ((y - mean) ** 2 / family.variance(mean))
        return Likelihood(
            np.nan_to_num(weights @ loss, nan=np.inf, posinf=np.inf), x.T @ score, (x.T * row) @ x, pearson
        )
