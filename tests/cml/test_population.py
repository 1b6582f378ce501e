"""The compiled pass against the NumPy one, where rows or a source were sampled on the outcome."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import borrowfit as bf
from borrowfit._borrowing.binding import bind
from borrowfit._cml.case_control.population import CaseControlPopulation
from borrowfit._cml.population import Population
from borrowfit._data import as_table, parse_formula, read_sample
from borrowfit._models.glm.families import get_family
from borrowfit._models.glm.sums import Observations
from borrowfit._sampling.case_control import Selection


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("curvature", ["observed", "expected", "outer"])
@pytest.mark.parametrize(("n_strata", "source_design"), [(0, "case-control"), (1, "random"), (3, "random")])
def test_the_compiled_pass_agrees_with_numpy(n_strata, source_design, curvature, weighted):
    rng, n = np.random.default_rng(0), 20_003
    x, y = np.c_[np.ones(n), rng.normal(size=(n, 2))], rng.binomial(1, 0.4, n).astype(float)
    counts = {"cases": 300, "controls": 700} if source_design == "case-control" else {}
    sources = [
        bf.External("y ~ z", {"Intercept": 0.3, "z": 0.1}, n=500),
        bf.External("y ~ x", {"x": 0.2}, family="binomial", design=source_design, n=1000, **counts),
    ]
    frame = pd.DataFrame({"x": x[:, 1], "z": x[:, 2], "y": y})
    moments = bind(sources, read_sample(parse_formula("y ~ x + z"), as_table(frame))).evidence.moments
    rows = Observations(x, y, get_family("binomial"), weights=rng.uniform(0, 3, n) if weighted else None)
    population = Population(rows)
    if n_strata:
        selection = Selection.of(x, ["1", "x", "z"], y, np.arange(n) % n_strata, list("abc")[:n_strata])
        population = CaseControlPopulation.of(replace(rows, x=selection.basis.columns), selection)
    point = rng.uniform(-0.05, 0.05, population.width + 2 * sum(len(block.root) for block in moments.blocks))
    fused = population.sums(point, moments, curvature=curvature)
    general = population.general_sums(point, moments, 1.0, curvature)
    for field in ("value", "gradient", "hessian"):
        np.testing.assert_allclose(getattr(fused, field), getattr(general, field), rtol=1e-10, atol=1e-8)
