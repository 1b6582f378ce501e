import math
import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.api as sm
import statsmodels.formula.api as smf
from in_terms import refitted, reported_covariance
from reference_cml import dense_cml
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC
from statsmodels.formula import options as formula_options

from borrowfit import CKRegressor, CMLRegressor, External, KernelRegressor
from borrowfit._borrowing.binding import bind
from borrowfit._data import as_table, parse_formula, read_sample
from borrowfit._models.glm.families import get_family

pytestmark = pytest.mark.filterwarnings("ignore::borrowfit._errors.ConflictWarning")


def draw(n, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    rows = pd.DataFrame({"x": x, "z": z + x / 2, "sex": rng.choice(["f", "m"], n), "id": np.arange(n) // 3})
    return rows.assign(y=1 + x / 2 + z + rng.normal(size=n), d=rng.binomial(1, expit(x / 2 + z - 0.5)))


STUDY, SURVEY = draw(200, 0), draw(3000, 1)
ONE, X = np.ones(200), STUDY.x.to_numpy()
PUBLISHED = {"on_conflict": "release", "cov_type": "model"}
EDGES = [-1, 0, 1]
BANDS = np.column_stack([(low <= X) & (high > X) for low, high in pairwise(EDGES)]).astype(float)


def ck(source, response="y"):
    options = {"bandwidth": 0.6, "first_bandwidth": 0.4, "standardize": False, "tol": 0}
    return CKRegressor(f"{response} ~ x + z", external=source, method="two-step", **options).fit(STUDY)


def cml(source, response="y", rows=STUDY, **options):
    family = "gaussian" if response == "y" else "binomial"
    return CMLRegressor(f"{response} ~ x + z", family=family, external=source, **options).fit(rows)


def bound(source, formula="y ~ x + z", rows=STUDY):
    return bind(source, read_sample(parse_formula(formula), as_table(rows)))


def dense_ck(g, fitted):
    return reference.first_step(STUDY[["x", "z"]].to_numpy(), STUDY.y.to_numpy(), 0.4, g, fitted)


def assert_dense_cml(fit, g, theta, cov):
    x, y, reported = np.c_[ONE, X, STUDY.z], STUDY.y.to_numpy(), np.ones(len(theta), bool)
    beta, beta_cov = dense_cml(x, y, get_family("gaussian"), g, theta, cov, reported, fit.params_.to_numpy() + 0.01)
    np.testing.assert_allclose(fit.params_, beta, atol=1e-4)
    np.testing.assert_allclose(fit.cov_, beta_cov, atol=1e-5)


def test_banded_means_match_the_dense_formulas():
    means = np.array([0.8, 1.25])
    source = External.from_means("y", [*means, 9], by="x", bins=[*EDGES, 1 + 1e-9], se=0.05)
    np.testing.assert_allclose(ck(source).first_step_, dense_ck(BANDS, BANDS @ means), atol=1e-10)
    assert_dense_cml(cml(source, **PUBLISHED), BANDS, means, np.eye(2) * 0.05**2)


def test_an_overall_mean_is_an_intercept():
    mean, model = External.from_means("y", 1.0, n=900), External("y ~ 1", {"Intercept": 1.0}, n=900)
    np.testing.assert_allclose(cml(mean).cov_, cml(model).cov_)
    np.testing.assert_allclose(ck(mean).first_step_.mean(), 1)


@pytest.mark.parametrize(("n", "sizes"), [([50, 4000], [50, 4000]), (1000, 1000 * BANDS.sum(0) / BANDS.sum())])
def test_a_mean_has_the_variance_of_its_own_group(n, sizes):
    binding, y = bound(External.from_means("y", [0.8, 1.2], by="x", bins=EDGES, n=n, shared=20)), STUDY.y.to_numpy()
    variances = (BANDS * (y[:, None] - [0.8, 1.2]) ** 2).sum(0) / BANDS.sum(0)
    np.testing.assert_allclose(reported_covariance(binding.evidence, y), np.diag(variances / sizes), atol=1e-14)
    np.testing.assert_allclose(binding.uncertainty.shared(200), 0.1 * BANDS.sum(0) / sizes)


def test_groups_may_come_from_pandas_or_be_typed():
    table = SURVEY.groupby([pd.cut(SURVEY.x, EDGES, right=False), "sex"], observed=True).y.agg(["mean", "size"])
    source = External.from_means("y", table["mean"], by=["x", "sex"], n=table["size"])
    typed = table.set_axis([(f"{band.left} to {band.right}", sex) for band, sex in table.index])
    assert source == External.from_means("y", typed["mean"], by=["x", "sex"], bins={"x": EDGES}, n=typed["size"])
    a, _ = bound(source).moments.parts(np.zeros(4))
    np.testing.assert_array_equal(a[:, 1], BANDS[:, 0] * (STUDY.sex == "m"))


def test_cross_validation_survives_a_group_of_one():
    source = External.from_means("y", [1, 2.5], by="x", bins=[-9, X.max(), math.inf], n=[900, 30])
    fit = CKRegressor("y ~ x + z", external=source, method="two-step", bandwidth_grid=[0.4, 0.8]).fit(STUDY)
    assert fit.first_step_[X.max() > X].mean() == pytest.approx(1)


def risk(frame):
    frame["x"] = 1 + frame.x / 2 + np.sin(3 * frame.x) / 20
    return frame.x.sort_values()


def test_a_predictor_meets_equation_2_17():
    before, h = STUDY.copy(), 1 + X / 2 + np.sin(3 * X) / 20
    for formula, alias, g in [("y ~ 1", None, ONE[:, None]), ("y ~ h + I(2 * h)", "h", np.c_[ONE, h])]:
        source = External.from_predictor(formula, risk, n=math.inf, alias=alias)
        np.testing.assert_allclose(ck(source).first_step_, dense_ck(g, h), atol=1e-10)
    assert_dense_cml(cml(source, **PUBLISHED), g, np.array([0.0, 1.0]), np.zeros((2, 2)))
    pd.testing.assert_frame_equal(STUDY, before)


def test_a_linear_predictor_is_its_coefficients():
    result = smf.ols("y ~ x", SURVEY).fit()
    expected = cml(External("y ~ x", result.params, n=3000))
    named, unnamed = (LinearRegression().fit(x, SURVEY.y) for x in (SURVEY[["x"]], SURVEY[["x"]].to_numpy()))
    for model, columns in [(result, None), (named, None), (unnamed, "x"), (CMLRegressor("y ~ x").fit(SURVEY), None)]:
        fit = cml(External.from_predictor("y ~ x", model, n=3000, columns=columns))
        np.testing.assert_allclose(fit.params_, expected.params_, rtol=1e-7)
        np.testing.assert_allclose(fit.cov_, expected.cov_, atol=1e-9)
    smooth = KernelRegressor("y ~ x", bandwidth=0.3).fit(SURVEY)
    fit = ck(External.from_predictor("y ~ 1", smooth, n=3000))
    assert fit.first_step_.mean() == pytest.approx(smooth.predict(STUDY).mean())


def test_a_classifier_gives_the_probability_of_the_event():
    model = LogisticRegression().fit(SURVEY[["x"]], np.where(SURVEY.d, "case", "control"))
    source, expected = External.from_predictor("d ~ 1", model, n=3000), model.predict_proba(STUDY[["x"]])[:, 0]
    assert source == External.from_predictor("d ~ 1", model, n=3000)
    model.fit(SURVEY[["z"]], SURVEY.d)
    binding = bound(source, "d ~ x + z", STUDY.assign(d=np.where(STUDY.d, "case", "control")))
    np.testing.assert_allclose(binding.moments.parts(np.zeros(1))[1][:, 0], expected)


@pytest.mark.parametrize(("response", "family", "mean"), [("y", "gaussian", np.asarray), ("d", "binomial", expit)])
def test_a_scrambled_score_equals_its_model(response, family, mean):
    def score(coef, y, frame):
        g = np.c_[np.ones(len(frame)), frame.x]
        return (g * (y - mean(g @ coef))[:, None]) @ [[0, -1e4], [1e-3, 3]]

    coef = External.from_data(f"{response} ~ x", SURVEY, family=family).coef
    model, source = (
        External(f"{response} ~ x", coef, family=family, n=3000),
        External.from_equation(score, coef, n=3000),
    )
    np.testing.assert_allclose(ck(source, response).first_step_, ck(model, response).first_step_, atol=1e-8)
    # "shrink" knows which variable each of a model's terms reads, and cannot know that of an equation.
    ours, theirs = (cml(each, response, on_conflict="release") for each in (source, model))
    np.testing.assert_allclose(ours.params_, theirs.params_, atol=1e-6)
    np.testing.assert_allclose(ours.cov_, theirs.cov_, atol=1e-7)
    y, fold = STUDY[response].to_numpy(float), np.arange(0, 200, 2)
    solved = [refitted(bound(s, f"{response} ~ x + z").evidence.subset(fold), y[fold]) for s in (source, model)]
    np.testing.assert_allclose(*solved, atol=1e-8)


def test_any_function_of_a_binary_response_is_affine():
    source = External.from_equation(lambda coef, y, frame: np.exp(y) - coef[0], [1 + 0.4 * (math.e - 1)], se=[0.01])
    assert ck(source, "d").first_step_.mean() == pytest.approx(0.4)
    with pytest.raises(ValueError, match="not affine"):
        ck(source)


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_from_fit_keeps_the_model(engine, monkeypatch):
    monkeypatch.setattr(formula_options, "formula_engine", engine)
    cloglog = sm.families.Binomial(sm.families.links.CLogLog())
    for result, family, link in [
        (smf.ols("y ~ x * C(sex) + I(x**2)", SURVEY).fit().get_robustcov_results(), "gaussian", None),
        (smf.logit("d ~ x", SURVEY).fit(disp=0, cov_type="HC0"), "binomial", None),
        (smf.probit("d ~ x", SURVEY).fit(disp=0), "binomial", "probit"),
        (smf.poisson("d ~ x", SURVEY).fit(disp=0), "poisson", None),
        (smf.glm("d ~ x", SURVEY, family=cloglog).fit(), "binomial", "cloglog"),
        (smf.gee("d ~ x", "id", SURVEY, family=sm.families.Binomial()).fit(), "binomial", None),
    ]:
        source, formula = External.from_fit(result), result.model.formula
        coef = dict(zip(result.model.exog_names, np.asarray(result.params), strict=True))
        assert source == External(formula, coef, family=family, link=link, n=3000, cov=np.asarray(result.cov_params()))
        binding = bound(source, formula, SURVEY)
        np.testing.assert_allclose(binding.moments.total(binding.coef, result.model.endog), 0, atol=1e-3)
        assert pickle.loads(pickle.dumps(source)) == source


def test_a_case_control_source_counts_its_rows():
    rows = pd.concat([SURVEY[SURVEY.d == 1][:500], SURVEY[SURVEY.d == 0][:250]])
    ours = External.from_data("d ~ x", rows, family="binomial", design="case-control")
    theirs = External.from_fit(smf.logit("d ~ x", rows).fit(disp=0, cov_type="HC0"), design="case-control")
    assert "500 cases and 250 controls" in repr(theirs)
    assert ours.n == 750
    np.testing.assert_allclose(cml(ours, "d").params_, cml(theirs, "d").params_, atol=1e-6)
    np.testing.assert_allclose(ck(ours, "d").first_step_, ck(theirs, "d").first_step_, atol=1e-6)


def logistic(**options):
    return External("d ~ x", {"x": 0.4}, **{"family": "binomial", "design": "case-control", **options})


def predictor(function, response="y", **options):
    return bound(External.from_predictor(f"{response} ~ 1", function, n=99, **options), f"{response} ~ x + z")


def equation(function, coef=(1.0,)):
    return bound(External.from_equation(function, coef, n=99))


FLAGS = SURVEY.assign(d=SURVEY.d == 1)
REFUSALS = {
    "both cases and controls": lambda: logistic(cases=5),
    "Leave n out": lambda: logistic(cases=5, controls=5, n=11),
    "family='binomial'": lambda: logistic(cases=5, controls=5, family="poisson"),
    "case-control' only": lambda: logistic(cases=5, design="random", n=9),
    "divide percentages": lambda: cml(External.from_means("d", 41, n=99), "d"),
    "Spell the groups": lambda: bound(External.from_means("y", {"male": 1, "f": 1}, by="sex", n=99)),
    "No row has any": lambda: bound(External.from_means("y", [1], by="x", bins=[50, 60], n=99)),
    "both outer edges": lambda: External.from_means("y", [1, 2, 3], by="x", bins=EDGES, n=99),
    "right=False": lambda: External.from_means("y", {pd.Interval(0, 1): 1}, by="x", n=99),
    "every group's size": lambda: External.from_means("y", {"m": 1, "f": 1}, by="sex", n={"m": 9}),
    "models d": lambda: bound(External.from_means("d", 0.4, n=99)),
    "in columns=": lambda: predictor(lambda frame: frame.y),
    "one mean for each": lambda: predictor(lambda frame: frame),
    "NaN or infinite in": lambda: predictor(lambda frame: frame.x.where(frame.x > 0)),
    "not percentages": lambda: predictor(lambda frame: 100 * expit(frame.x), "d"),
    "predict_proba": lambda: predictor(LinearSVC().fit(SURVEY[["x"]], SURVEY.d)),
    "leaves out": lambda: ck(External.from_predictor("y ~ 1", lambda frame: frame.id, n=99, columns="id")),
    "not affine": lambda: equation(lambda coef, y, frame: (y < coef[0]) - 0.5),
    "column for each coefficient": lambda: equation(lambda coef, y, frame: y - coef[0], [1, 2]),
    "depend on y": lambda: equation(lambda coef, y, frame: frame.x - coef[0]),
    "determine each": lambda: equation(lambda coef, y, frame: y - 1),
    "without a formula": lambda: External.from_fit(sm.OLS(SURVEY.y, SURVEY.x).fit()),
    "is weighted": lambda: External.from_fit(smf.wls("y ~ x", SURVEY, weights=1 + SURVEY.d).fit()),
    "fit is weighted": lambda: External.from_fit(smf.glm("y ~ x", SURVEY, var_weights=1 + SURVEY.d).fit()),
    "The fit is weighted": lambda: External.from_fit(smf.gee("y ~ x", "id", SURVEY, weights=1 + SURVEY.id).fit()),
    "offset": lambda: External.from_fit(smf.poisson("d ~ x", SURVEY, exposure=1 + SURVEY.id).fit(disp=0)),
    "modelled the first": lambda: External.from_fit(smf.glm("d ~ x", FLAGS, family=sm.families.Binomial()).fit()),
    "XOR": lambda: External.from_fit(smf.ols("y ~ I(id^2)", SURVEY).fit()),
    "penalised": lambda: External.from_fit(smf.ols("y ~ x", SURVEY).fit_regularized(alpha=0.1)),
    "A penalised": lambda: External.from_fit(smf.gee("y ~ x", "id", STUDY).fit_regularized(0.01)),
    "constrained": lambda: External.from_fit(smf.glm("y ~ x", SURVEY).fit_constrained("x = 1")),
    "not QuantReg": lambda: External.from_fit(smf.quantreg("y ~ x", STUDY).fit()),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_their_cause(message):
    with pytest.raises(ValueError, match=message):
        REFUSALS[message]()
