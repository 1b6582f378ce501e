import numpy as np
import pandas as pd
import pytest
from in_terms import refitted
from reference_cml import PAIRS, jacobian

import borrowfit as bf
from borrowfit._borrowing.binding import bind
from borrowfit._data import as_table, parse_formula, read_sample


def bound(sources, rng, n):
    frame = pd.DataFrame({"x": rng.uniform(-1, 1, n), "z": rng.normal(size=n), "y": rng.random(n)})
    return bind(sources, read_sample(parse_formula("y ~ x + z"), as_table(frame)))


def assert_dense(moments, theta, rng):
    n = len(moments)
    (mu, weights, variance, slope), x = rng.random((4, n)), rng.normal(size=(n, 3))
    (a, _), u = moments.parts(theta), moments.residuals(theta, mu)(slice(None))
    sums = moments.sums(theta, mu, weights, variance, x, slope)
    np.testing.assert_allclose(moments.total(theta, mu, weights), weights @ u, rtol=1e-10)
    np.testing.assert_allclose(sums.outer, (u.T * weights) @ u, rtol=1e-10)
    np.testing.assert_allclose(sums.noise, (a.T * weights * variance) @ a, rtol=1e-10)
    np.testing.assert_allclose(sums.carried, (x.T * weights * slope) @ a, rtol=1e-10)
    dense = jacobian(lambda at: weights @ moments.residuals(at, mu)(slice(None)), theta)
    np.testing.assert_allclose(sums.jacobian, dense, rtol=1e-6, atol=1e-8 * n)


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_sums_of_scores_agree_with_dense_rows(name, link):
    rng, level = np.random.default_rng(0), 2.0 if link == "inverse" else -1.2
    own = bf.External("y ~ x", {"Intercept": level, "x": 0.3}, family=name, link=link, n=500)
    binding = bound([own, bf.External("y ~ x + z", {"Intercept": 0.5, "x": 0.1, "z": 0.2}, n=500)], rng, 263)
    assert_dense(binding.moments, binding.coef, rng)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_sums_in_pieces_agree_with_dense_rows(link):
    rng, counts = np.random.default_rng(0), {"cases": 300, "controls": 700}
    source = bf.External("y ~ x", {"x": 0.2}, family="binomial", link=link, design="case-control", n=1000, **counts)
    assert_dense(bound(source, rng, 20_003).evidence.moments, np.array([-0.4, 0.3, -1.0]), rng)


@pytest.mark.parametrize("rare", [0, 3])
def test_a_large_refit_finds_the_root_whatever_its_pilot_sees(rare):
    """With `rare`, a level has three rows, of which the pilot sees one."""
    rng, n = np.random.default_rng(0), 50_000
    frame = pd.DataFrame({"x": rng.normal(size=n), "y": rng.binomial(1, 0.3, n)})
    frame["z"] = np.arange(n) < (rare or n / 2)
    frame.loc[:2, "y"] = [1, 0, 0]
    source = bf.External("y ~ x + z", {"x": 0.0}, family="binomial", n=1000)
    binding = bind(source, sample := read_sample(parse_formula("y ~ x + z"), as_table(frame)))
    residuals = binding.moments.residuals(refitted(binding.evidence, sample.y), sample.y)
    np.testing.assert_allclose(residuals(slice(None)).sum(axis=0), 0, atol=1e-8)
