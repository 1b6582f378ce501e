"""A column of predictions, and a statsmodels fit with an offset, each against the function that means the same."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from estimators import people
from scipy.special import expit

import borrowfit as bf
from borrowfit.plots._rows import FittedRows


def risk(rows):
    return expit((rows["age"] - 50) / 25)


STUDY = people(80, 0).assign(risk=risk)
MODELS = {"cml": lambda *a, **k: bf.CMLRegressor(*a, family="binomial", **k), "ck": bf.CKRegressor}


def column(formula="event ~ h", **options):
    return bf.External.from_predictor(formula, "risk", n=2000, alias="h" if "h" in formula else None, **options)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("columns", [None, ["age"]])
def test_a_column_of_risks_is_the_function_that_made_it(name, columns):
    function = bf.External.from_predictor("event ~ h", risk, n=2000, alias="h", columns=columns)
    X = STUDY[["age", "waist"]]
    expected = MODELS[name]("event ~ age + waist", external=function).fit(STUDY).predict(X)
    for source in (column(columns=columns), column("event ~ risk", columns=columns)):
        np.testing.assert_allclose(MODELS[name]("event ~ age + waist", external=source).fit(STUDY).predict(X), expected)
    bare = MODELS[name](external=source).fit(STUDY[["age", "risk", "waist"]], STUDY.event)
    np.testing.assert_allclose(bare.predict(X), expected)


@pytest.mark.parametrize("name", MODELS)
def test_what_the_risks_were_computed_from_must_be_modelled(name):
    with pytest.raises(ValueError, match="uses 'age', which this model leaves out"):
        MODELS[name]("event ~ waist", external=column(columns=["age"])).fit(STUDY)
    adjusted = bf.External("event ~ risk", {"risk": 4.0}, family="binomial", n=500)
    with pytest.raises(ValueError, match="uses 'risk', which this model leaves out"):
        MODELS[name]("event ~ waist", external=[column(), adjusted]).fit(STUDY)


def test_the_risks_may_be_a_covariate_and_a_plot_can_refit_without_them():
    model = MODELS["cml"]("event ~ risk + waist", external=column()).fit(STUDY)
    assert "risk" in FittedRows(model, None).refit(external=None).summary().index


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (STUDY.drop(columns="risk"), "no column 'risk'"),
        (STUDY.assign(risk=100 * STUDY.risk), "not percentages"),
        (STUDY.assign(risk=STUDY.risk.where(STUDY.age > 30)), r"missing \(NaN\) in 'risk'"),
    ],
)
def test_the_column_is_checked(data, message):
    with pytest.raises(ValueError, match=message):
        MODELS["cml"]("event ~ age", external=column()).fit(data)


@pytest.mark.parametrize("convert", [pd.Series, np.asarray, list, pd.DataFrame])
def test_bare_predictions_point_to_a_column(convert):
    with pytest.raises(TypeError, match="as a column"):
        bf.External.from_predictor("event ~ age", convert(STUDY.risk), n=100)


def counts(n, seed):
    rng = np.random.default_rng(seed)
    x, time = rng.normal(size=n), rng.uniform(1, 9, n)
    return pd.DataFrame({"x": x, "time": time, "y": rng.poisson(time * np.exp(x / 2 - 1))})


SURVEY, RATES = counts(500, 1), counts(100, 2).assign(log_time=lambda rows: np.log(rows.time))
GAPPY = SURVEY.assign(x=SURVEY.x.where(SURVEY.index > 3), log_time=np.log(SURVEY.time))
FITS = {
    "exposure": lambda: smf.poisson("y ~ x", SURVEY, exposure=SURVEY.time).fit(disp=0),
    "logged offset": lambda: smf.glm("y ~ x", SURVEY, family=sm.families.Poisson(), offset=np.log(SURVEY.time)).fit(),
    "offset, dropped rows": lambda: smf.glm("y ~ x", GAPPY, family=sm.families.Poisson(), offset=GAPPY.log_time).fit(),
    "gee": lambda: smf.gee(
        "y ~ x", SURVEY.index // 50, SURVEY, family=sm.families.Poisson(), exposure=SURVEY.time
    ).fit(),
}


@pytest.mark.parametrize("name", FITS)
def test_a_statsmodels_fit_keeps_its_offset(name):
    fit = FITS[name]()

    def mean(rows):
        return rows.time * np.exp(fit.params["Intercept"] + fit.params["x"] * rows.x)

    def estimates(predict, **options):
        source = bf.External.from_predictor("y ~ x", predict, n=500, **options)
        model = bf.CMLRegressor("y ~ x", family="poisson", offset="log_time", external=source, method="gr")
        return model.fit(RATES).summary()["estimate"]

    expected = estimates(mean, columns=["x", "time"])
    for predict in (fit, fit.predict):
        np.testing.assert_allclose(estimates(predict), expected)
    # The model's own offset accounts for the source's.
    source = bf.External.from_predictor("y ~ x", fit, n=500)
    bf.CMLRegressor("y ~ x", family="poisson", offset="log_time", external=source).fit(RATES)


def test_an_offset_that_is_no_column_asks_for_a_function():
    fit = smf.poisson("y ~ x", SURVEY, exposure=SURVEY.time / 365).fit(disp=0)
    with pytest.raises(ValueError, match=r"fit.predict\(frame, exposure="):
        bf.External.from_predictor("y ~ x", fit, n=500)
