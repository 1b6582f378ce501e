"""A population for each family and link, and the ways of sampling it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import borrowfit as bf

FORMULA = "y ~ x + s + z"
_MEANS = {
    "identity": lambda eta: eta,
    "logit": expit,
    "probit": ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "log": np.exp,
    "inverse": np.reciprocal,
}
_RESPONSES = {
    "gaussian": lambda rng, mean: rng.normal(mean),
    "binomial": lambda rng, mean: 1.0 * (rng.random(len(mean)) < mean),
    "poisson": lambda rng, mean: rng.poisson(mean),
    "gamma": lambda rng, mean: rng.gamma(4, mean / 4),
}


@dataclass(frozen=True)
class Population:
    """`FORMULA` holds with coefficients `coef`. s is 1 in a `share` of rows, and `shift` moves the normal x and z.

    With `followed`, the model is for a rate, and each person's time at risk is log-normal and longer where s is 1.
    """

    family: str
    link: str
    coef: tuple[float, float, float, float]
    share: float = 0.4
    shift: float = 0.0
    followed: bool = False

    def mean(self, linear_predictor: np.ndarray) -> np.ndarray:
        return _MEANS[self.link](linear_predictor)

    def sample(self, rng: np.random.Generator, n: int) -> pd.DataFrame:
        x, s = rng.normal(self.shift, size=n), 1.0 * (rng.random(n) < self.share)
        z = self.shift + 0.3 * x + np.sqrt(0.91) * rng.normal(size=n)
        offset = {"log_time": rng.normal(0.5 * s, 0.5)} if self.followed else {}
        mean = self.mean(self.coef[0] + self.coef[1] * x + self.coef[2] * s + self.coef[3] * z + sum(offset.values()))
        return pd.DataFrame({"x": x, "s": s, "z": z, "y": _RESPONSES[self.family](rng, mean), **offset})

    def prevalence(self, s: float) -> float:
        """The exact mean response where s has this value, by quadrature over the normal linear predictor."""
        intercept, of_x, of_s, of_z = self.coef
        centre = intercept + of_s * s + (of_x + 1.3 * of_z) * self.shift
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        spread = np.sqrt(of_x**2 + 0.6 * of_x * of_z + of_z**2)
        return float(np.average(self.mean(centre + spread * nodes), weights=weights))

    def balanced(self, rng: np.random.Generator, n: int, by: list[str]) -> pd.DataFrame:
        """As many rows for each combination of the 0/1 columns `by`, and about `n` in all."""
        cells, pool = 2 ** len(by), self.sample(rng, 4 * n)
        while True:
            cell = pool[by].to_numpy() @ 2 ** np.arange(len(by))
            members = [np.flatnonzero(cell == c)[: round(n / cells)] for c in range(cells)]
            if min(map(len, members)) == round(n / cells):
                return pool.iloc[np.concatenate(members)]
            pool = pd.concat([pool, self.sample(rng, len(pool))], ignore_index=True)

    def study(self, rng: np.random.Generator, n: int, design: str) -> tuple[pd.DataFrame, bf.CMLRegressor]:
        """A "random", "case-control" or "stratified" sample, and the model for it, as yet without a source."""
        model = bf.CMLRegressor(
            FORMULA, family=self.family, link=self.link, offset="log_time" if self.followed else None
        )
        if design == "random":
            return self.sample(rng, n), model
        model.set_params(design="case-control")
        if design == "stratified":
            return self.balanced(rng, n, ["y", "s"]), model.set_params(strata="s")
        return self.balanced(rng, n, ["y"]), model

    def published(self, people: pd.DataFrame, formula: str = "y ~ x + s", **options) -> bf.External:
        formula += " + offset(log_time)" * self.followed
        return bf.External.from_data(formula, people, family=self.family, link=self.link, **options)


POPULATIONS = {
    "Gaussian": Population("gaussian", "identity", (1.0, 0.4, 0.4, 0.4)),
    "logit": Population("binomial", "logit", (-1.6, 0.4, 0.4, 0.4)),
    "probit": Population("binomial", "probit", (-1.0, 0.25, 0.25, 0.25)),
    "cloglog": Population("binomial", "cloglog", (-1.7, 0.35, 0.35, 0.35)),
    "log-binomial": Population("binomial", "log", (-1.8, 0.15, 0.2, 0.15)),
    "Poisson": Population("poisson", "log", (0.0, 0.3, 0.3, 0.3)),
    "gamma, log": Population("gamma", "log", (0.5, 0.3, 0.3, 0.3)),
    "gamma, inverse": Population("gamma", "inverse", (2.0, 0.2, 0.3, 0.2)),
}
# name: (population, design)
SAMPLES = {name: (population, "random") for name, population in POPULATIONS.items()} | {
    design: (POPULATIONS["logit"], design) for design in ("case-control", "stratified")
}
