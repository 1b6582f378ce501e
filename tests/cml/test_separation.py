"""A level without events, which a source may supply."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import borrowfit as bf


def people(n, seed):
    rng = np.random.default_rng(seed)
    race, x, z = rng.choice(list("abcd"), n, p=[0.1, 0.1, 0.1, 0.7]), rng.normal(size=n), rng.normal(size=n)
    y = rng.binomial(1, expit(-1.2 + 0.5 * x + 0.5 * z - 0.8 * (race != "d")))
    return pd.DataFrame({"race": race, "sex": rng.choice(["f", "m"], n), "x": x, "z": z, "y": y})


LARGE, STUDY = people(5000, 0), people(200, 1)


def without_events(levels):
    return STUDY.assign(y=STUDY.y.where(~STUDY.race.isin(list(levels)), 0))


def paper(terms="x + race", family="binomial", **options):
    return bf.External.from_data(f"y ~ {terms}", LARGE, family=family, **options)


def fit(study, external, terms="x + z + race", family="binomial", **options):
    return bf.CMLRegressor(f"y ~ {terms}", family=family, external=external, **options).fit(study)


OPTIONS = [
    {},
    {"family": "poisson"},
    {"link": "probit"},
    {"design": "case-control"},
    {"design": "case-control", "strata": "sex"},
    {"method": "gr"},
    {"method": "plugin"},
    {"on_conflict": "release"},
    {"on_conflict": "keep"},
    {"cov_type": "model"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("levels", ["a", "b", "bc"])
def test_a_source_supplies_a_level_without_events(levels, options):
    model = fit(without_events(levels), paper(family=options.get("family", "binomial")), **options)
    errors = np.sqrt(np.diag(model.cov_))[1:]
    large = fit(LARGE, None, **{name: options[name] for name in ("family", "link") if name in options})
    assert np.all(np.abs(model.params_ - large.params_)[1:] < 3.5 * errors)
    assert errors.max() < 2.5
    assert "never varies" in " ".join(str(model.summary()).split())
    assert pickle.loads(pickle.dumps(model)).params_.equals(model.params_)


def test_a_source_of_the_same_population_gives_its_own_precision():
    doubted, trusted = (fit(without_events("b"), paper(same_population=same)) for same in (False, True))
    assert trusted.cov_.iloc[3, 3] < min(0.2, doubted.cov_.iloc[3, 3])


def test_a_level_with_only_events_mirrors_one_without():
    study = without_events("b")
    mirrored = bf.External.from_data("y ~ x + race", LARGE.assign(y=1 - LARGE.y), family="binomial")
    np.testing.assert_allclose(fit(study.assign(y=1 - study.y), mirrored).params_, -fit(study, paper()).params_, 1e-5)


def reporting(value, **options):
    coef = pd.Series(paper().coef).copy()
    term = next(name for name in coef.index if name.endswith("b]"))
    coef = coef.drop(term) if value is None else coef.where(coef.index != term, value)
    return bf.External("y ~ x + race", coef, family="binomial", baseline=["race[a]"], n=5000, **options)


@pytest.mark.filterwarnings("ignore::borrowfit.ConflictWarning")
@pytest.mark.parametrize(
    "external",
    [
        pytest.param(lambda: None, id="no source"),
        pytest.param(lambda: paper("x"), id="no term"),
        pytest.param(lambda: reporting(None), id="unreported"),
        pytest.param(lambda: reporting(8, same_population=True), id="released"),
        pytest.param(lambda: reporting(30), id="shrunk away"),
    ],
)
def test_separation_that_no_source_resolves_is_an_error(external):
    with pytest.raises(bf.SeparationError):
        fit(without_events("b"), external())


def test_a_separated_cell_of_an_interaction_is_an_error():
    study = STUDY.assign(y=STUDY.y.where((STUDY.race != "b") | (STUDY.sex != "m"), 0))
    with pytest.raises(bf.SeparationError):
        fit(study, paper("x + race + sex"), "x + race * sex")


def test_the_plain_sandwich_has_no_error_for_a_level_without_events():
    with pytest.raises(bf.SeparationError):
        fit(without_events("b"), paper(), cov_type="sandwich")


def test_separation_by_a_number_is_an_error():
    with pytest.raises(bf.SeparationError):
        fit(STUDY.assign(y=1 * (STUDY.x > 0)), paper())
