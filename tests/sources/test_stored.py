import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

from borrowfit import CMLRegressor, External
from borrowfit._sources.stored import MAX_CHARACTERS
from borrowfit.datasets import load_nhanes

PEOPLE = load_nhanes()[:1500]
CASES = Path(__file__).parents[1] / "cases"
# These files stand for what users have stored. Never edit them.
STORED = {kind: (CASES / f"source-{kind}.json").read_text() for kind in ("coefficients", "means")}
STORED_2 = {kind: (CASES / f"source-{kind}-2.json").read_text() for kind in STORED}
LOGISTIC = {"formula": "diabetes ~ age + sex", "family": "binomial"}
SOURCES = [
    External(
        coef={"age": 0.05, "sexmale": 0.21},
        n=12000,
        se={"age": 0.002},
        heterogeneity={"sex[T.male]": 0.1},
        decimals={"age": 3, "sexmale": 2},
        name="registry",
        **LOGISTIC,
    ),
    External.from_means(
        "diabetes",
        {("<50", "female"): 0.05, ("50+", "female"): 0.2, ("50+", "male"): 0.24},
        by=["age", "sex"],
        bins={"age": [-math.inf, 50, math.inf]},
        n={(50, "male"): 1800, (50, "female"): 2000, (-math.inf, "female"): 3000},
        se={(50, "male"): 0.012},
        decimals=2,
    ),
    External(coef={"age": 0.1 / 3 + 0.02}, n=math.inf, decimals=2.5, name='é"\n', **LOGISTIC),
    External(coef={"age": 0.05}, design="case-control", cases=np.int64(300), controls=600, **LOGISTIC),
    External.from_data(data=load_nhanes(), shared="all", missing="drop", **LOGISTIC),
    External.from_means("diabetes", 0.14, se=0.01),
    External.from_means("diabetes", 0.14, n=math.inf),
    External.from_means("diabetes", {True: 0.15, False: 0.13}, by="smoker", n=5000, shared=np.int64(10)),
    External(coef={"age": 0.05, "sexmale": 0.21}, n=12000, name="cohort", same_population=True, **LOGISTIC),
    External.from_means("diabetes", {"female": 0.13, "male": 0.16}, by="sex", n=5000, same_population=True),
]


def fit(source):
    model = CMLRegressor(
        "diabetes ~ age + sex + smoker", family="binomial", external=source, on_conflict="keep", cov_type="model"
    )
    return model.fit(PEOPLE).params_.to_numpy()


@pytest.mark.parametrize(
    ("index", "kind", "expected"),
    [
        (0, "coefficients", [-4.80290949, 0.04966634, 0.31584361, 0.14902024]),
        (1, "means", [-4.79594324, 0.0500152, 0.32608598, 0.14282732]),
    ],
)
def test_stored_sources_keep_their_meaning(index, kind, expected):
    source = External.from_json(STORED[kind])
    assert source == SOURCES[index]
    assert json.loads(source.to_json()) == json.loads(STORED[kind]) | {
        "subset": None,
        "covariates": [],
        "format": 2,
        "same_population": False,
        "event": None,
    }
    np.testing.assert_allclose(fit(source), expected, atol=1e-6)


@pytest.mark.parametrize(("index", "kind"), [(8, "coefficients"), (9, "means")])
def test_format_2_keeps_same_population(index, kind):
    source = External.from_json(STORED_2[kind])
    assert source == SOURCES[index]
    assert source.to_json() == STORED_2[kind]
    doubted = External.from_json(STORED_2[kind].replace('"same_population": true', '"same_population": false'))
    assert doubted != source
    model = CMLRegressor("diabetes ~ age + sex + smoker", family="binomial")
    assert (model.set_params(external=source).fit(PEOPLE).borrowed_ == 1).all()
    assert (model.set_params(external=doubted).fit(PEOPLE).borrowed_ < 1).all()


@pytest.mark.parametrize("kind", STORED_2)
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 2', '"format": 3', "Upgrade"),
        ('"format": 2', '"format": 1', "unknown key 'same_population'"),
        (',\n  "same_population": true', "", "must have 'same_population'"),
        *(("true", value, "'same_population', holding a boolean") for value in ("1", '"true"', "null", "[true]")),
    ],
)
def test_same_population_is_a_boolean_of_format_2(kind, old, new, message):
    with pytest.raises(ValueError, match=message):
        External.from_json(STORED_2[kind].replace(old, new))


@pytest.mark.parametrize("source", SOURCES)
def test_round_trips_are_exact(source):
    text = source.to_json()
    reordered = json.dumps(json.loads(text), sort_keys=True, allow_nan=False).encode()
    for copy in (External.from_json(text), External.from_json(reordered), pickle.loads(pickle.dumps(source))):
        assert (copy, hash(copy), repr(copy), copy.to_json()) == (source, hash(source), repr(source), text)
        np.testing.assert_allclose(fit(copy), fit(source), atol=1e-12)
    assert SOURCES.count(source) == 1


def test_code_and_rows_are_not_stored():
    for source, message in [
        (External.from_predictor("y ~ 1", len, n=9), "code"),
        (External.from_equation(len, [1], n=9), "code"),
        (External.from_means("diabetes", 0.1, n=9, reference=PEOPLE), "individual rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            source.to_json()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 3', "Upgrade"),
        ('"format": 1', '"format": true', "whole number"),
        ('"coefficients"', '"predictor"', "'kind'"),
        ('"shared": 0', '"shared": 0, "offset": 1', "unknown key"),
        ('"shared": 0', '"shared": 0, "n": 1', "more than once"),
        ('"sexmale"', '"age"', "more than once"),
        ('"cov": null,', "", "must have 'cov'"),
        ('"cov": null', '"cov": [[1, 0], [0]]', "square"),
        ("0.05, ", "", "one entry for each"),
        ("0.05", '"0.05"', "array of"),
        *(("12000", number, "not a finite number") for number in ("Infinity", "NaN", "1e999", "9" * 400)),
        ("12000", "[" * 100_000, "nested too deeply"),
        ("12000", "", "not JSON"),
        ("age + sex", "age + sex + print(age)", "not allowed"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_json_is_refused(old, new, message):
    with pytest.raises(ValueError, match=message):
        External.from_json(STORED["coefficients"].replace(old, new))


def test_oversize_json_is_refused():
    with pytest.raises(ValueError, match="characters"):
        External.from_json(" " * (MAX_CHARACTERS + 1))


@pytest.mark.parametrize("source", SOURCES)
def test_any_value_in_any_field_gives_a_source_or_a_value_error(source):
    record, values = json.loads(source.to_json()), [None, True, -1, 1e308, "inf", "", {}, [], [[]], [None], [[1]], [1]]
    for key in record:
        for value in values:
            try:
                loaded = External.from_json(json.dumps(record | {key: value}))
            except ValueError:
                continue
            assert External.from_json(loaded.to_json()) == loaded
