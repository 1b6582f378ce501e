"""How CML fits of 150 rows end, with every refusal checked by a general-purpose optimiser.

The external values are kept whatever the compatibility test says, so that the solver meets them all.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize

import borrowfit as bf

from .populations import FORMULA, SAMPLES, Population
from .runner import chosen, print_table, read_options, replicate

_ROWS = 150
# Each wrong value is off by about the size of a slope.
_SCENARIOS = ("missing z", "z has no effect", "same model", "proxy", "rare level", "wrong values")
_OUTCOMES = ("solved", "separated", "risk of 1", "infeasible", "failed")


@functools.cache
def _setting(population: Population, scenario: str) -> tuple[Population, str, pd.Series]:
    """The population for this scenario, and the external model with its values there."""
    intercept, x, s, z = population.coef
    changes = {
        "z has no effect": {"coef": (intercept, x, s, 0.0)},
        "proxy": {"coef": (intercept, 0.0, s, z)},
        "rare level": {"share": 0.05},
    }
    population = replace(population, **changes.get(scenario, {}))
    formula = FORMULA if scenario == "same model" else "y ~ x + s"
    if scenario in ("same model", "z has no effect"):
        terms = ["Intercept", *formula[4:].split(" + ")]
        return population, formula, pd.Series(population.coef[: len(terms)], terms)
    return population, formula, population.published(population.sample(np.random.default_rng(1), 200_000)).coef


def _is_separated(x: np.ndarray, y: np.ndarray, population: Population) -> bool:
    """Whether some direction moves rows towards their own bounds alone, by linear programming."""
    if population.family not in ("binomial", "poisson"):
        return False
    # Under a log link only rows with y = 0 can gain without end.
    free = y == 0 if population.link == "log" else np.ones(len(y), bool)
    towards = np.where(y == 0, -1, 1)[:, None] * x
    best = optimize.linprog(
        -towards[free].sum(axis=0), -towards[free], np.zeros(free.sum()), x[~free], np.zeros((~free).sum()), (-1, 1)
    )
    return -best.fun > 1e-6


def _risk_reaches_one(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the log-binomial likelihood peaks on the edge of its domain."""

    def loss(coef: np.ndarray) -> float:
        eta = x @ coef
        return -eta[y == 1].sum() - np.log(-np.expm1(np.minimum(eta[y == 0], -1e-12))).sum()

    inside = optimize.LinearConstraint(x, ub=0)
    best = optimize.minimize(loss, -2 * np.eye(x.shape[1])[0], method="SLSQP", constraints=inside, tol=1e-12)
    return (x @ best.x).max() > -1e-6


def _is_impossible(source: bf.External, study: pd.DataFrame) -> bool:
    """Whether exact log-binomial values give some row a risk above 1."""
    return source.n == math.inf and (study.assign(Intercept=1)[source.coef.index] @ source.coef).max() >= 0


def simulate(rng: np.random.Generator, sample: tuple[Population, str], scenario: str) -> tuple:
    """A study and its model. The source is exact in half of them, and has 1,500 people in the rest."""
    population, formula, coef = _setting(sample[0], scenario)
    study, model = population.study(rng, _ROWS, sample[1])
    if scenario == "wrong values":
        coef = coef + population.coef[1] * rng.normal(size=len(coef))
    source = bf.External(formula, coef, family=population.family, link=population.link, n=rng.choice([math.inf, 1500]))
    if scenario == "proxy":
        model.set_params(formula="y ~ s + z", proxies=["x"])
    return study, model.set_params(external=source, on_conflict="keep")


def _trial(rng: np.random.Generator, sample: tuple[Population, str], scenario: str) -> str:
    study, model = simulate(rng, sample, scenario)
    x, y = np.column_stack([np.ones(len(study)), study[model.formula[4:].split(" + ")]]), study.y.to_numpy()
    try:
        model.fit(study)
    except bf.SeparationError:
        return "separated" if _is_separated(x, y, sample[0]) else "failed"
    except bf.ConvergenceError as error:
        if "risks reach 1" not in str(error):
            return "failed"
        if _is_impossible(model.external, study):
            return "infeasible"
        return "risk of 1" if _risk_reaches_one(x, y) else "failed"
    finite = np.isfinite(model.params_).all() and np.isfinite(model.cov_.to_numpy()).all()
    return "solved" if finite and not (scenario == "rare level" and _is_separated(x, y, sample[0])) else "failed"


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=200, named=True)
    for name, sample in chosen(SAMPLES, options):
        counts = Counter(itertools.chain(*(replicate(_trial, options, sample, s) for s in _SCENARIOS)))
        yield {"sample": name} | {outcome: counts[outcome] for outcome in _OUTCOMES}


if __name__ == "__main__":
    print_table(_rows())
