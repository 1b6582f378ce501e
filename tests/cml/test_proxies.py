"""A weak proxy counts for less, and a strong one in full."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import borrowfit as bf


def people(n, seed, strength):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    columns = {"x": x, "z": z, "w": strength * z + rng.normal(size=n), "g": rng.choice(list("abcdefghij"), n)}
    return pd.DataFrame(columns | {"y": x + z + rng.normal(size=n)})


def fit(strength, terms="x + w", same_population=True, **options):
    paper = bf.External.from_data(f"y ~ {terms}", people(8000, 0, strength), same_population=same_population)
    return bf.CMLRegressor("y ~ x + z + g", external=paper, proxies=["w"], **options).fit(people(300, 1, strength))


def test_a_strong_proxy_counts_in_full():
    model = fit(2)
    assert_allclose(model.params_, fit(2, on_conflict="release").params_, atol=1e-8)
    assert_allclose(model.borrowed_, 1)


@pytest.mark.parametrize("same_population", [False, True])
def test_a_weak_proxy_is_discounted_and_the_other_terms_are_not(same_population):
    model = fit(0.05, same_population=same_population)
    alone = bf.CMLRegressor("y ~ x + z + g").fit(people(300, 1, 0.05))
    assert model.borrowed_["external", "w"] < 0.05
    assert model.borrowed_["external", "x"] > (0.9 if same_population else 0.15)
    assert model.cov_.loc["z", "z"] > 0.9 * alone.cov_.loc["z", "z"]
    assert not model.released_


@pytest.mark.parametrize("strength", [0.05, 0.5, 2])
def test_the_units_and_centring_of_a_proxy_change_nothing(strength):
    first, second = (fit(strength, terms, False) for terms in ("x + w", "I(100 * w - 700) + I(x + 5)"))
    assert_allclose(first.params_, second.params_, atol=1e-6)


@pytest.mark.parametrize("same_population", [False, True])
def test_a_source_may_report_the_weak_proxy_alone(same_population):
    paper = bf.External("y ~ x + w", {"w": 0.05}, n=8000, same_population=same_population)
    model = bf.CMLRegressor("y ~ x + z + g", external=paper, proxies=["w"]).fit(people(300, 1, 0.05))
    assert model.borrowed_.iloc[0] < 0.05
    assert np.isfinite(model.cov_).all(axis=None)
