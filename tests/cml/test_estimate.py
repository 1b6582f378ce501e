import json
from pathlib import Path

import numpy as np
import pytest
from reference_cml import PAIRS, dense_cml, simulate_glm

from borrowfit._cml.estimate import Source, fit_cml
from borrowfit._glm.families import get_family
from borrowfit._glm.fit import fit_glm
from borrowfit._glm.row_sums import Constraint, Observations
from borrowfit.datasets import load_nhanes

GIM = json.loads((Path(__file__).parents[1] / "cases" / "gim.json").read_text())


@pytest.mark.parametrize(("name", "link"), [pair for pair in PAIRS if pair[0] != "gamma"])
@pytest.mark.parametrize("kind", ["exact", "uncertain", "no intercept"])
def test_agrees_with_the_dense_estimator(name, link, kind):
    drawn = simulate_glm(name, link, 400)
    x, y, family = drawn.x, drawn.y, drawn.family
    theta, reported = np.array([-1.2, 0.5]), np.array([kind != "no intercept", True])
    cov = np.array([[0.004, 0.001], [0.001, 0.01]])[np.ix_(reported, reported)] * (kind != "exact")
    source = Source(Constraint(x[:, :2], family, fixed=kind == "exact"), "ab", np.where(reported, theta, np.nan))
    fit = fit_cml(Observations(x, y, family), fit_glm(x, y, family, "abc"), [source], lambda *_: cov, False, 1)
    beta, expected = dense_cml(x, y, family, x[:, :2], theta, cov, reported, [-1.2, 0.5, -0.3])
    np.testing.assert_allclose(fit.coef, beta, atol=1e-6)
    np.testing.assert_allclose(fit.cov, expected, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("name", ["two_sources_overlapping", "reference_sample"])
def test_several_sources_and_reference_rows_agree_with_gim(name):
    case, family = GIM[name], get_family("binomial")
    people = load_nhanes().assign(male=lambda frame: frame.sex == "male", **{"(Intercept)": 1})
    x = people[list(case["params"])].to_numpy(float)
    rows = Observations(x[:800], people.diabetes[:800].to_numpy(float), family)
    chosen = slice(800, 1300) if "reference_rows" in case else slice(800)
    reference = Observations(x[chosen], None, family) if "reference_rows" in case else None
    designs = [people[list(s["coef"])].to_numpy(float)[chosen] for s in case["external"]]
    sources = [
        Source(Constraint(g, family), list(s["coef"]), np.array(list(s["coef"].values())), reference)
        for g, s in zip(designs, case["external"], strict=True)
    ]

    def uncertainty(beta, theta, _):
        mean, effects = family.link.mean(x[chosen] @ beta), []
        for g, s, part in zip(designs, case["external"], np.split(theta, len(designs)), strict=True):
            other = family.link.mean(g @ part)
            influence = g @ np.linalg.inv((g.T * other * (1 - other)) @ g * s["n"] / len(g))
            effects.append(np.r_[influence * np.sqrt(mean * (1 - mean))[:, None], influence * (mean - other)[:, None]])
        counts = np.full((len(designs),) * 2, case.get("overlap", 0))
        np.fill_diagonal(counts, [s["n"] for s in case["external"]])
        return np.hstack(effects).T @ np.hstack(effects) / len(mean) * np.kron(counts, np.ones((3, 3)))

    fit = fit_cml(rows, fit_glm(rows.x, rows.y, family, list(case["params"])), sources, uncertainty, False, 1)
    params, se = (np.array(list(case[key].values())) for key in ("params", "se"))
    np.testing.assert_allclose((fit.coef - params) / se, 0, atol=0.02)
    np.testing.assert_allclose(np.sqrt(fit.cov.diagonal()), se, rtol=0.07)
