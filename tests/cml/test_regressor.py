import json
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from reference_cml import PAIRS, simulate_glm
from scipy.special import expit

import borrowfit as bf

GIM = json.loads((Path(__file__).parents[1] / "cases" / "gim.json").read_text())
FORMULA = "diabetes ~ age + male + waist"
PUBLISHED = {"on_conflict": "release", "cov_type": "model"}


@pytest.fixture(scope="module")
def people():
    return bf.datasets.load_nhanes().assign(male=lambda frame: 1.0 * (frame.sex == "male"))


@pytest.fixture(scope="module")
def study(people):
    return people[:800]


@pytest.fixture(scope="module")
def registry(people):
    return bf.External.from_data("diabetes ~ age + male", people[800:], family="binomial")


def logistic(external, formula=FORMULA, **options):
    return bf.CMLRegressor(formula, family="binomial", external=external, **options)


def missing_covariate(rng, n, effect=0.4):
    x = rng.normal(size=n)
    z = 0.3 * x + math.sqrt(0.91) * rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "y": rng.binomial(1, expit(-1.6 + 0.4 * x + effect * z))})


@pytest.mark.parametrize("name", [name for name, case in GIM.items() if case["design"] == "random"])
def test_agrees_with_gim(name, study, people):
    case = GIM[name]
    common = {"family": case["family"], "reference": people[800:1300] if "reference_rows" in case else None}
    sources = [
        bf.External(s["formula"], s["coef"], n=float(s["n"]), name=label, **common)
        for s, label in zip(case["external"], "ab", strict=False)
    ]
    options = {"overlap": {("a", "b"): case["overlap"]}} if "overlap" in case else {}
    proxies = ["bmi_reported"] if name == "proxy" else ()
    model = bf.CMLRegressor(
        case["formula"], family=case["family"], external=sources, proxies=proxies, **PUBLISHED, **options
    )
    table = model.fit(study).summary()
    params, se = (np.array(list(case[key].values())) for key in ("params", "se"))
    np.testing.assert_allclose((table.estimate - params) / se, 0, atol=0.02)
    np.testing.assert_allclose(table.se, se, rtol=0.07)


@pytest.mark.parametrize(("response", "family"), [("diabetes", "binomial"), ("sbp", "gaussian"), ("smoker", "poisson")])
@pytest.mark.parametrize(("cov_type", "theirs"), [("model", "nonrobust"), ("sandwich", "HC0")])
def test_without_external_values_it_is_a_glm(study, response, family, cov_type, theirs):
    formula = f"{response} ~ age + race + waist"
    model = bf.CMLRegressor(formula, family=family, offset="male", cov_type=cov_type).fit(study)
    peer = smf.glm(formula, study, family=getattr(sm.families, family.capitalize())(), offset=study.male)
    peer, table = peer.fit(tol=1e-13, cov_type=theirs), model.summary(level=0.9)
    expected = pd.concat([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int(0.1)], axis=1)
    np.testing.assert_allclose(table.iloc[:, :6], expected.loc[table.index], rtol=1e-8, atol=1e-12)
    band = peer.get_prediction(study[:5], offset=study.male[:5]).summary_frame()
    np.testing.assert_allclose(model.predict_ci(study[:5]), band, rtol=1e-8)


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_every_family_and_link_agrees_with_statsmodels(name, link):
    drawn, links = simulate_glm(name, link, 400), sm.families.links
    links = {"cloglog": links.CLogLog, "inverse": links.InversePower}.get(link) or getattr(links, link.capitalize())
    peer = sm.GLM(drawn.y, drawn.x, getattr(sm.families, name.capitalize())(links()), offset=drawn.offset)
    # From its own start, statsmodels leaves the log-binomial model's domain.
    peer = peer.fit(start_params=[peer.family.link(drawn.y.mean()), 0, 0], tol=1e-14, tol_criterion="params")
    model = bf.CMLRegressor(family=name, link=link, offset="x2", cov_type="model")
    model.fit(np.c_[drawn.x[:, 1:], drawn.offset], drawn.y)
    np.testing.assert_allclose(model.params_, peer.params, rtol=1e-8)
    np.testing.assert_allclose(model.summary().se, peer.bse, rtol=1e-8)


def test_agrees_with_gim_on_cases_and_controls(people):
    case = GIM["both_case_control"]
    rows = pd.concat([people[people.diabetes == 1][:200], people[people.diabetes == 0][:400]])
    source = bf.External(**case["external"][0], family="binomial")
    table = logistic(source, case["formula"], design="case-control", **PUBLISHED).fit(rows).summary()
    params, se = pd.Series(case["params"]), pd.Series(case["se"])
    assert np.isnan(table.estimate["Intercept"])
    np.testing.assert_allclose((table.estimate[1:] - params) / se, 0, atol=0.1)
    np.testing.assert_allclose(table.se[1:], se, rtol=0.07)


def test_a_wald_test_finds_a_factor_however_the_formula_spells_it(study):
    plain = logistic(None, "diabetes ~ age * race").fit(study)
    wrapped = logistic(None, "diabetes ~ C(race) * age").fit(study)
    for term in ("race", "C(race)", "age:race", "race:age"):
        np.testing.assert_allclose(wrapped.wald_test(term), plain.wald_test(term), rtol=1e-6)
        assert wrapped.wald_test(term).df == study.race.nunique() - 1


@pytest.mark.parametrize("names", [3, [["age"]]])
def test_names_must_be_text(study, names):
    with pytest.raises(TypeError, match="terms must be a name or a list"):
        logistic(None).fit(study).wald_test(names)
    with pytest.raises(TypeError, match="proxies must be a name or a list"):
        logistic(None).set_params(proxies=names).fit(study)


def test_contrasts_and_wald_tests(study):
    formula = "diabetes ~ age + race + waist"
    model, peer = logistic(None, formula, cov_type="model").fit(study), smf.logit(formula, study).fit(disp=0)
    expected = peer.t_test("10 * age - 2 * waist").summary_frame(alpha=0.1).iloc[0]
    np.testing.assert_allclose(model.contrast({"age": 10, "waist": -2}, level=0.9), expected, rtol=1e-7)
    assert model.contrast({"age": 10}, exponentiate=True).estimate == pytest.approx(np.exp(10 * peer.params["age"]))
    joint = peer.wald_test_terms(scalar=True).table.loc["race"]
    np.testing.assert_allclose(model.wald_test("race"), joint[["statistic", "df_constraint", "pvalue"]], rtol=1e-7)
    for call in (lambda: model.contrast({"agee": 1}), lambda: model.wald_test(["agee"])):
        with pytest.raises(ValueError, match="Unknown term 'agee'"):
            call()


@pytest.mark.parametrize("labels", [(False, True), ("control", "case"), ("no", "yes")])
@pytest.mark.parametrize("options", [{}, {"design": "case-control", "prevalence": 0.16, "on_conflict": "keep"}])
def test_a_binary_response_may_be_labelled(study, registry, labels, options):
    model = logistic(registry, **options).fit(study.assign(diabetes=study.diabetes.map(dict(enumerate(labels)))))
    assert model.response_labels_ == labels
    np.testing.assert_allclose(model.params_, logistic(registry, **options).fit(study).params_)


def test_summary_and_predictions(study, registry):
    model = pickle.loads(pickle.dumps(logistic(registry, on_conflict="release").fit(study)))
    table, ratios, internal = model.summary(), model.summary(exponentiate=True), logistic(None).fit(study).summary()
    np.testing.assert_allclose(table[["internal_estimate", "internal_se"]], internal[["estimate", "se"]])
    np.testing.assert_allclose(table.variance_ratio, (table.se / internal.se) ** 2)
    assert table.variance_ratio["age"] < 0.4
    scaled = ["estimate", "lower", "upper", "internal_estimate"]
    np.testing.assert_allclose(ratios[scaled], np.exp(table[scaled]))
    risk = expit(model.intercept_ + study[["age", "male", "waist"]] @ model.coef_)
    np.testing.assert_allclose(model.predict(study), risk)
    np.testing.assert_allclose(model.predict_proba(study), np.c_[1 - risk, risk])


def test_the_multipliers_give_masses_that_meet_the_constraints(study):
    theta = pd.Series({"Intercept": -4.9, "age": 0.054, "male": 0.35})
    model = logistic(bf.External("diabetes ~ age + male", theta, family="binomial", n=math.inf), on_conflict="release")
    model.fit(study)
    g = np.c_[np.ones(800), study.age, study.male]
    u = g * (model.predict(study) - expit(g @ theta.to_numpy()))[:, None]
    masses = 1 / (800 * (1 - u @ np.asarray(model.multipliers_)))
    np.testing.assert_allclose([masses.sum(), *(masses @ u)], [1, 0, 0, 0], atol=1e-8)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1e-6), (0, 1e6), (2000, 1), (3.5e6, 1)])
def test_units_origin_and_row_order_do_not_matter(study, shift, unit):
    def fit(rows, shift, unit):
        coef = {"Intercept": -4.9 - 0.054 * shift / unit, "age": 0.054 / unit, "male": 0.35}
        source = bf.External("diabetes ~ age + male", coef, family="binomial", n=3000)
        moved = rows.assign(age=rows.age * unit + shift)
        return logistic(source).fit(moved).predict_ci(moved).sort_index()

    np.testing.assert_allclose(fit(study[::-1], shift, unit), fit(study, 0, 1), rtol=1e-6)


def test_a_repeated_source_counts_as_one_of_twice_the_size(study, registry):
    def source(n, name):
        return bf.External(
            "diabetes ~ age + male", registry.coef, family="binomial", n=n, name=name, same_population=True
        )

    for n in (1000, math.inf):
        twice, once = logistic([source(n, "a"), source(n, "b")]), logistic(source(2 * n, "a"))
        np.testing.assert_allclose(twice.fit(study).params_, once.fit(study).params_, rtol=1e-6)
        np.testing.assert_allclose(twice.cov_, once.cov_, rtol=1e-5)


def test_the_same_model_outside_pools_the_two_studies(study, people):
    source = bf.External.from_data(FORMULA, people[800:], family="binomial", same_population=True)
    pooled, table = logistic(None).fit(people).summary(), logistic(source).fit(study).summary()
    np.testing.assert_allclose((table.estimate - pooled.estimate) / pooled.se, 0, atol=0.3)
    known = bf.External(FORMULA, source.coef, family="binomial", n=math.inf, same_population=True)
    exact = logistic(known).fit(study).summary()
    np.testing.assert_allclose(exact.estimate, source.coef, rtol=1e-7)
    np.testing.assert_allclose(exact.variance_ratio, 0, atol=1e-10)


@pytest.mark.parametrize("effect", [0, 0.4])
def test_small_studies_converge(effect):
    rng = np.random.default_rng(0)
    coef = bf.External.from_data("y ~ x", missing_covariate(rng, 50_000, effect), family="binomial").coef
    model = logistic(bf.External("y ~ x", coef, family="binomial", n=math.inf), "y ~ x * z")
    for _ in range(100):
        assert np.isfinite(model.fit(missing_covariate(rng, 150, effect)).cov_).all(axis=None)


@pytest.mark.parametrize("cov_type", ["model", "sandwich"])
def test_intervals_cover(cov_type):
    rng, covered = np.random.default_rng(1), []
    for _ in range(200):
        source = bf.External.from_data("y ~ x", missing_covariate(rng, 2000), family="binomial")
        table = (
            logistic(source, "y ~ x + z", cov_type=cov_type, on_conflict="keep")
            .fit(missing_covariate(rng, 500))
            .summary()
        )
        covered.append(np.abs(table.estimate - [-1.6, 0.4, 0.4]) < 1.96 * table.se)
    assert 0.92 < np.mean(covered) < 0.98


def test_values_that_nothing_can_meet_are_an_error(study):
    source = bf.External("diabetes ~ age", {"Intercept": -30, "age": 0.5}, family="binomial", n=math.inf)
    with pytest.raises(bf.ConvergenceError, match="reproduce the external values"):
        logistic(source, "diabetes ~ 1", proxies=["age"], on_conflict="keep").fit(study[study.age > 62])


def test_an_external_variable_outside_the_model_must_be_declared(study, registry):
    with pytest.raises(ValueError, match=r"'male'.*formula.*'gr'.*proxies"):
        logistic(registry, "diabetes ~ age + waist").fit(study)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC3"}, "cov_type must be"),
        ({"proxies": ["bmi"]}, "no external model uses"),
        ({"proxies": ["age"]}, "also in the model"),
        ({"offset": [1, 2]}, "name of a column"),
        ({"offset": "sex"}, "sex"),
        ({"method": "el"}, "method must be"),
        ({"method": "gr", "proxies": ["bmi"]}, "does not apply"),
        ({"design": "cohort"}, "design must be"),
        ({"strata": "sex", "cov_type": "model"}, "independent and equally likely"),
        ({"prevalence": 0.1}, "only with design"),
        ({"design": "case-control", "link": "probit"}, "logit link"),
        ({"design": "case-control", "prevalence": 12}, "between 0 and 1"),
        ({"design": "case-control", "prevalence": {"male": 0.1}}, "name the groups"),
        ({"design": "case-control", "strata": "sex", "prevalence": 0.1}, "each level"),
        ({"design": "case-control", "strata": "sex", "prevalence": {"male": 0.1}}, "lacks 'female'"),
        ({"design": "case-control", "strata": "waist"}, "matched sets"),
        ({"design": "case-control", "strata": "diabetes"}, "lack either"),
        ({"formula": "sbp ~ age"}, "must be 0 or 1"),
    ],
)
def test_a_refused_fit_keeps_the_earlier_one(study, registry, options, message):
    model = logistic(registry).fit(study)
    before = model.params_.copy()
    with pytest.raises((ValueError, TypeError), match=message):
        model.set_params(**options).fit(study)
    pd.testing.assert_series_equal(model.params_, before)


def test_what_a_linear_model_lacks_is_refused(study):
    model = bf.CMLRegressor("sbp ~ age").fit(study)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(ValueError, match="identity link"):
        model.summary(exponentiate=True)


@pytest.mark.parametrize(("written", "term"), [("C(age > 50)", "age > 50"), ("`a:b`", "a:b")])
def test_a_wald_test_finds_an_expression_or_a_name_with_a_colon(study, written, term):
    model = bf.CMLRegressor(f"sbp ~ {written}").fit(study.assign(**{"a:b": study.sex}))
    assert model.wald_test(term) == model.wald_test(model.params_.index[1])


def test_a_wald_test_counts_the_terms_that_an_exact_source_pins():
    rows, formula = bf.datasets.load_nhanes(), "sbp ~ age + sex"
    exact = bf.External(formula, bf.External.from_data(formula, rows[1500:]).coef, n=np.inf)
    model = bf.CMLRegressor(formula, external=exact, method="gr", on_conflict="keep").fit(rows[:500])
    assert model.wald_test(["age", "sex"])[1:] == (2, 0)
