"""Regression problems beyond Dai and Shao's. The default kernel fit was tuned on both sets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import borrowfit as bf


def add_noise(rng, frame, mean):
    return mean + rng.normal(size=len(mean))


@dataclass(frozen=True)
class Design:
    """Covariates are standard normal with correlation 0.5, or independent and uniform with the same variance."""

    mean: Callable
    covariates: str = "x z"
    uniform: bool = False
    respond: Callable = add_noise
    family: str = "gaussian"
    published: str = "y ~ x"

    @property
    def formula(self):
        return "y ~ " + " + ".join(self.covariates.split())

    def draw(self, rng, n):
        names = self.covariates.split()
        if self.uniform:
            values = rng.uniform(-np.sqrt(3), np.sqrt(3), (n, len(names)))
        else:
            values = (rng.normal(size=(n, 1)) + rng.normal(size=(n, len(names)))) / np.sqrt(2)
        frame = pd.DataFrame(values, columns=names)
        if "group" in names:
            frame["group"] = pd.Categorical.from_codes(rng.permutation(n) % 3, list("abc"))
        return frame.assign(y=self.respond(rng, frame, np.asarray(self.mean(frame))))

    def source(self, rng, m):
        return bf.External.from_data(self.published, self.draw(rng, m), family=self.family)


DESIGNS = {
    "steep": Design(lambda u: 2 * np.tanh(3 * u.x) + u.z / 2),
    "dominated by z": Design(lambda u: u.x / 2 + 4 * u.z),
    "z irrelevant": Design(lambda u: np.sin(2 * u.x) + u.x / 2),
    "weak": Design(lambda u: u.x / 4, uniform=True),
    "one covariate": Design(lambda u: np.sin(1.5 * u.x), "x"),
    "three groups": Design(lambda u: np.sin(u.x) + 0.3 * u.group.cat.codes, "x group"),
    "oscillating": Design(lambda u: np.sin(4 * u.x) + u.z / 2, uniform=True),
    "kinked": Design(lambda u: np.abs(u.x - 0.3) + np.maximum(u.z, 0)),
    "unequal noise": Design(
        lambda u: u.x / 2 + np.cos(1.5 * u.z),
        respond=lambda rng, u, mean: mean + rng.normal(size=len(mean)) * (0.3 + 1.5 * expit(2 * u.x)),
    ),
    "0/1 response": Design(
        lambda u: expit(u.x + u.z**2 / 2 - 1.5),
        respond=lambda rng, u, mean: rng.binomial(1, mean),
        family="binomial",
    ),
    "counts": Design(
        lambda u: np.exp(u.x / 2 + np.sin(1.5 * u.z) / 2),
        uniform=True,
        respond=lambda rng, u, mean: rng.poisson(mean),
        family="poisson",
    ),
    "three covariates": Design(lambda u: u.x / 2 + np.sin(u.z) + u.z * u.w / 3, "x z w"),
    "one covariate, bump": Design(lambda u: u.x / 2 + 1.5 * np.exp(-4 * u.x**2), "x", uniform=True),
    "published curve": Design(lambda u: u.x**3 / 3 - u.x + u.z / 3, uniform=True, published="y ~ x + I(x^2) + I(x^3)"),
}
