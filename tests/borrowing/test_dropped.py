"""With `missing="drop"`, a source is compared with all the study's rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import borrowfit as bf

pytestmark = pytest.mark.filterwarnings("error::borrowfit.ConflictWarning")


def people(n, seed):
    rng = np.random.default_rng(seed)
    x, z, m = rng.normal(size=(3, n))
    columns = {"x": x, "z": z, "m": m, "w": rng.normal(size=n), "g": rng.choice(["a", "b"], n)}
    return pd.DataFrame(columns | {"y": x + z + 0.3 * m + rng.normal(size=n)})


LARGE, STUDY = people(8000, 0), people(800, 1)
LOST = np.random.default_rng(2).random(800) < expit(1.5 * STUDY.z - 0.7)


def lacking(column):
    return STUDY.assign(**{column: STUDY[column].mask(LOST)})


def paper(terms="x", data=LARGE, same_population=True, **options):
    return bf.External.from_data(f"y ~ {terms}", data, same_population=same_population, **options)


def estimator(kind, external, formula="y ~ x + z + m"):
    if kind == "ck":
        return bf.CKRegressor(formula, external=external, missing="drop", bandwidth=1.0, degree=1)
    return bf.CMLRegressor(formula, external=external, missing="drop", method=kind)


def at_zero(model):
    return model.predict(STUDY.head(1).assign(x=0.0, z=0.0, m=0.0, w=0.0, g="a"))[0]


@pytest.mark.parametrize("same_population", [False, True])
@pytest.mark.parametrize("column", ["m", "y", "w"])
@pytest.mark.parametrize("kind", ["cml", "gr", "ck"])
def test_a_correct_source_agrees_whatever_is_missing(kind, column, same_population):
    model = estimator(kind, paper("x + w", same_population=same_population), "y ~ x + z + m + w").fit(lacking(column))
    assert model.compatibility_.pvalue > 0.02
    assert at_zero(model) == pytest.approx(0, abs=0.15)
    assert at_zero(pickle.loads(pickle.dumps(model))) == at_zero(model)


@pytest.mark.parametrize("kind", ["cml", "ck"])
def test_the_complete_rows_alone_would_disagree(kind):
    with pytest.warns(bf.ConflictWarning):
        estimator(kind, paper()).fit(STUDY[~LOST])


@pytest.mark.parametrize("kind", ["cml", "ck"])
def test_a_wrong_value_is_still_released(kind):
    with pytest.warns(bf.ConflictWarning):
        model = estimator(kind, paper(data=LARGE.assign(x=-LARGE.x))).fit(lacking("m"))
    assert model.released_ == [("external", "x")]
    assert at_zero(model) == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("column", ["m", "y"])
@pytest.mark.parametrize("kind", ["cml", "ck"])
def test_the_form_of_the_data_changes_nothing(kind, column):
    data, rows = lacking(column), STUDY[["x", "z", "m"]].head()
    x, expected = data[["x", "z", "m"]], estimator(kind, paper()).fit(data).predict(rows)
    assert_allclose(estimator(kind, paper(), None).fit(x, data.y).predict(rows), expected)
    unnamed = paper("x0", LARGE.rename(columns={"x": "x0"}))
    assert_allclose(
        estimator(kind, unnamed, None).fit(x.to_numpy(), data.y.to_numpy()).predict(rows.to_numpy()), expected
    )
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({name: data[name].to_numpy() for name in "xzmy"}, nan_to_null=True)
    assert_allclose(estimator(kind, paper()).fit(frame).predict(rows), expected)


@pytest.mark.parametrize("column", ["m", "y"])
@pytest.mark.parametrize("kind", ["cml", "ck"])
def test_the_study_may_be_part_of_the_source(kind, column):
    model = estimator(kind, paper(data=pd.concat([STUDY, LARGE.head(800)]), shared="all")).fit(lacking(column))
    assert at_zero(model) == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("known_to_source", [False, True])
@pytest.mark.parametrize("level", ["A", "c"])
@pytest.mark.parametrize("kind", ["cml", "ck"])
def test_a_level_may_occur_in_dropped_rows_alone(kind, level, known_to_source):
    study = lacking("m").assign(g=STUDY.g.mask(LOST & (STUDY.w > 1), level))
    large = LARGE.assign(g=LARGE.g.mask((LARGE.w > 1.6) & known_to_source, level))
    external = paper("x + C(g, contr.treatment(base='a'))", large)
    assert at_zero(estimator(kind, external, "y ~ x + z + m + g").fit(study)) == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("kind", ["cml", "ck"])
def test_one_dropped_row_changes_little(kind):
    external, study = paper(same_population=False), STUDY.assign(m=STUDY.m.mask(STUDY.index == 0))
    dropped, absent = (estimator(kind, external).fit(data) for data in (study, STUDY.tail(-1)))
    assert at_zero(dropped) == pytest.approx(at_zero(absent), abs=0.005)


@pytest.mark.parametrize("kind", ["cml", "ck"])
def test_a_code_for_unknown_in_dropped_rows_is_no_response(kind):
    study, large = (data.assign(y=1.0 * (data.y > 0)) for data in (lacking("m"), LARGE))
    model = estimator(kind, paper(data=large, family="binomial"))
    if kind == "cml":
        model.set_params(family="binomial")
    model.fit(study.assign(y=study.y.mask(LOST & (study.w > 1.5), 9)))
    assert at_zero(model) == pytest.approx(0.5, abs=0.07)
