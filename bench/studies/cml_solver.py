"""How CML fits of 150 rows end, with every refusal checked by a general-purpose optimiser.

The external values are kept whatever the compatibility test says, so that the solver meets them all. The errors
are cov_type="model".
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
_OUTCOMES = ("solved", "level supplied", "separated", "risk of 1", "infeasible", "failed")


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


def _log_binomial_loss(coef: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
    eta = x @ coef
    return -eta[y == 1].sum() - np.log(-np.expm1(np.minimum(eta[y == 0], -1e-12))).sum()


def _log_binomial_fit(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    start, inside = -2 * np.eye(x.shape[1])[0], optimize.LinearConstraint(x, ub=0)
    return optimize.minimize(_log_binomial_loss, start, (x, y), "SLSQP", constraints=inside, tol=1e-12).x


def _risk_reaches_one(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the log-binomial likelihood peaks on the edge of its domain."""
    return (x @ _log_binomial_fit(x, y)).max() > -1e-6


def _constrained_risk_reaches_one(x: np.ndarray, y: np.ndarray, source: bf.External, study: pd.DataFrame) -> bool:
    """The same for the constrained likelihood, maximised over β, the errors in θ and every row's log mass."""
    g, reported = study.assign(Intercept=1)[source.coef.index].to_numpy(float), source.coef.to_numpy()
    (n, k), q, start = x.shape, len(reported), _log_binomial_fit(x, y)
    own, other = np.exp(x @ start), np.exp(np.minimum(g @ reported, -1e-3))
    weighted = g.T / (1 - other) ** 2 / n
    bread = np.linalg.inv((weighted * other * (1 - own)) @ g)
    meat = (weighted * ((own - other) ** 2 + own * (1 - own))) @ g
    root = bread @ np.linalg.cholesky(meat) / np.sqrt(source.n)

    def log_risks(point: np.ndarray) -> np.ndarray:
        return np.array([x @ point[:k], g @ (reported + root @ point[k : k + q])])

    def loss(point: np.ndarray) -> float:
        errors, log_mass = point[k : k + q], point[k + q :]
        return _log_binomial_loss(point[:k], x, y) + errors @ errors / 2 + np.sum(np.exp(log_mass) - log_mass)

    def score(point: np.ndarray) -> np.ndarray:
        own, other = np.exp(np.minimum(log_risks(point), -1e-9))
        return (np.exp(point[k + q :]) * (own - other) / (1 - other)) @ g

    constraints = [{"type": "eq", "fun": score}, {"type": "ineq", "fun": lambda point: -log_risks(point).ravel()}]
    best = optimize.minimize(
        loss, np.pad(start, (0, q + n)), method="SLSQP", constraints=constraints, tol=1e-6, options={"maxiter": 500}
    )
    return best.success and log_risks(best.x).max() > -1e-6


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
    return study, model.set_params(external=source, on_conflict="keep", cov_type="model")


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
        on_edge = _risk_reaches_one(x, y) or _constrained_risk_reaches_one(x, y, model.external, study)
        return "risk of 1" if on_edge else "failed"
    finite = np.isfinite(model.params_).all() and np.isfinite(model.cov_.to_numpy()).all()
    if not finite:
        return "failed"
    return "level supplied" if scenario == "rare level" and _is_separated(x, y, sample[0]) else "solved"


def _rows() -> Iterator[dict]:
    options = read_options(__doc__, replicates=200, named=True)
    for name, sample in chosen(SAMPLES, options):
        counts = Counter(itertools.chain(*(replicate(_trial, options, sample, s) for s in _SCENARIOS)))
        yield {"sample": name} | {outcome: counts[outcome] for outcome in _OUTCOMES}


if __name__ == "__main__":
    print_table(_rows())
