"""GLMs and constrained maximum likelihood, written densely from their definitions."""

import numpy as np

from borrowfit._glm.families import get_family
from borrowfit._glm.likelihood import Sample

PAIRS = [
    ("gaussian", "identity"),
    *(("binomial", link) for link in ("logit", "probit", "cloglog", "log")),
    ("poisson", "log"),
    ("gamma", "log"),
    ("gamma", "inverse"),
]


def simulate_glm(name, link, n, seed=0):
    rng, family = np.random.default_rng(seed), get_family(name, link)
    x = np.c_[np.ones(n), rng.uniform(-1, 1, (n, 2))]
    offset = rng.uniform(-0.1, 0.1, n)
    mean = family.link.mean(x @ [2.0 if link == "inverse" else -1.2, 0.5, -0.3] + offset)
    draw = {
        "gaussian": rng.normal,
        "binomial": lambda mean: rng.binomial(1, mean),
        "poisson": rng.poisson,
        "gamma": lambda mean: rng.gamma(3, mean / 3),
    }
    return Sample(x, draw[name](mean).astype(float), family, offset, rng.uniform(0.5, 2, n))
