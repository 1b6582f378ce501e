"""`effect`, and the averages behind it, against statsmodels and against their definitions."""

import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from reference import smoother_matrix
from scipy import stats
from scipy.special import expit, logit
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError

import borrowfit as bf
from borrowfit._data import as_table


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"age": rng.uniform(-1, 1, n), "dose": rng.normal(size=n), "arm": rng.choice(["a", "b"], n)})
    eta = 0.6 * rows.age + 0.4 * rows.dose + 0.5 * (rows.arm == "b")
    onset, end = rng.exponential(np.exp(-eta)), rng.exponential(2, n)
    return rows.assign(
        gaussian=4 + eta + rng.normal(size=n),
        binomial=rng.binomial(1, expit(eta - 1)),
        poisson=rng.poisson(np.exp(eta)),
        gamma=np.exp(eta) * rng.gamma(3, 1 / 3, n),
        time=np.minimum(onset, end),
        event=1 * (onset < end),
        site=rng.integers(0, 3, n),
        centre=rng.integers(0, 20, n),
        w=rng.integers(1, 4, n),
    )


ROWS, THEIRS = people(300), people(3000, 1)
ARMS, RIGHT, SURV = ({"arm": "b"}, {"arm": "a"}), "age + dose + arm", "Surv(time, event)"


def source(left="gaussian", family="gaussian"):
    return bf.External.from_data(f"{left} ~ age + arm", THEIRS, family=family, same_population=True)


def mean_under(predict, settings, rows=ROWS, weights=None):
    return np.array([np.average(predict(rows.assign(**setting)), weights=weights) for setting in settings])


@pytest.mark.filterwarnings("ignore:.*offset", "ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("family", "link", "theirs"),
    [
        ("gaussian", None, sm.families.Gaussian()),
        ("binomial", "logit", sm.families.Binomial()),
        ("binomial", "probit", sm.families.Binomial(sm.families.links.Probit())),
        ("poisson", None, sm.families.Poisson()),
        ("gamma", "log", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_a_difference_is_statsmodels_average_marginal_effect(family, link, theirs):
    formula = f"{family} ~ {RIGHT}"
    margins = smf.glm(formula, ROWS, family=theirs).fit(tol=1e-12).get_margeff(dummy=True)
    found = bf.CMLRegressor(formula, family=family, link=link, cov_type="model").fit(ROWS).effect(*ARMS)
    assert list(found.index) == ["estimate", "se", "lower", "upper"]
    assert_allclose(found, [margins.margeff[0], margins.margeff_se[0], *margins.conf_int()[0]], rtol=1e-5)


@pytest.mark.parametrize(("scale", "to"), [("difference", np.asarray), ("ratio", np.log), ("odds-ratio", logit)])
@pytest.mark.parametrize("options", [{}, {"weights": "w", "cluster": "centre"}])
def test_each_scale_is_the_delta_method_on_the_averaged_risks(scale, to, options):
    formula, settings = "binomial ~ s(age) + dose * arm + offset(0.1 * site)", [{"dose": 1, "arm": "b"}, {"site": 2}]
    model = bf.CMLClassifier(formula, external=source("binomial", "binomial"), **options).fit(ROWS)

    def compared(coef):
        def risks(rows):
            return expit(model._design.matrix(as_table(rows)) @ coef + 0.1 * rows.site)

        return np.subtract(*to(mean_under(risks, settings, weights=ROWS.w if options else None)))

    coef = model.params_.to_numpy()
    slopes = np.array([compared(coef + step) - compared(coef - step) for step in 1e-5 * np.eye(len(coef))]) / 2e-5
    se, found = np.sqrt(slopes @ model.cov_ @ slopes), model.effect(*settings, scale, level=0.9)
    ends = compared(coef) + np.array([0, -1, 1]) * se * stats.t.ppf(0.95, 19 if options else np.inf)
    assert found.se == pytest.approx(se)
    assert_allclose(found[["estimate", "lower", "upper"]], ends if scale == "difference" else np.exp(ends), rtol=1e-6)


def test_a_case_control_sample_is_weighted_to_its_population():
    cohort = people(40_000, 2)
    rows = pd.concat([cohort[cohort.binomial == 1][:3000], cohort[cohort.binomial == 0][:1000]])
    model = bf.CMLClassifier(f"binomial ~ {RIGHT}", design="case-control", prevalence=cohort.binomial.mean()).fit(rows)
    own, right, wrong = (model._averages(ARMS, data).means for data in (None, cohort, rows))
    assert np.abs(own - right).max() < 0.005 < 0.02 < np.abs(wrong - right).min()
    with pytest.raises(ValueError, match="Pass prevalence"):
        model.set_params(prevalence=None).fit(rows).effect(*ARMS)


@pytest.mark.parametrize("external", [None, source(SURV, "cox")])
def test_cox_averages_its_risks_and_for_one_person_has_their_error(external):
    model = bf.CoxRegressor(f"{SURV} ~ {RIGHT} + strata(site)", external=external, weights="w").fit(ROWS)
    expected = mean_under(lambda rows: model.predict_risk(rows, 1, since=0.2).estimate, ARMS, weights=ROWS.w)
    assert model.effect(*ARMS, time=1, since=0.2).estimate == pytest.approx(expected[0] - expected[1])
    one = model.predict_risk(ROWS[:1], 1).iloc[0]
    means, covariance, _ = model._averages([{}], ROWS[:1], 1)
    assert_allclose([means[0], covariance[0, 0]], [one.estimate, one.se**2])


def test_cox_covariance_across_strata_is_the_infinitesimal_jackknife():
    rows, settings = people(120), [*ARMS, {"site": 1}]
    rows["centre"] %= 12
    model = bf.CoxRegressor(f"{SURV} ~ {RIGHT} + strata(site)", cluster="centre", cov_type="sandwich", ties="breslow")

    def averages(weights):
        fit = model.fit(rows, sample_weight=weights)
        return mean_under(lambda frame: 1 - fit.predict_survival(frame, 0.7)[0.7], settings, rows)

    base = averages(None)
    found = model._averages(settings, time=0.7).covariance
    slopes = np.array([averages(1 + 1e-4 * (rows.centre == centre)) - base for centre in range(12)]) / 1e-4
    assert_allclose(found, slopes.T @ slopes, rtol=2e-3, atol=1e-6)


def test_a_person_with_several_rows_counts_once_as_they_began():
    rows = ROWS.assign(start=0.0, person=np.arange(len(ROWS)))
    long = rows[rows.time > 0.3]
    split = pd.concat(
        [long.assign(start=0.3, dose=long.dose + 1), long.assign(time=0.3, event=0), rows.drop(long.index)]
    )
    model = bf.CoxRegressor(f"Surv(start, time, event) ~ {RIGHT}", cluster="person").fit(split)
    assert_allclose(model.effect(*ARMS, time=1), model.effect(*ARMS, data=rows, time=1))


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.5}, {"method": "two-step", "bandwidth": 0.5}])
@pytest.mark.parametrize("design", [{}, {"weights": "w", "cluster": "centre"}])
def test_kernel_fits_average_their_estimates_and_gain_from_a_source(options, design):
    options = options | ({"first_bandwidth": 0.3} if "method" in options else {})
    model = bf.CKRegressor(f"gaussian ~ {RIGHT}", external=source(), **options, **design).fit(ROWS)
    expected = mean_under(lambda rows: model.predict_ci(rows).estimate, ARMS, weights=ROWS.w if design else None)
    found = model.effect(*ARMS)
    assert found.estimate == pytest.approx(expected[0] - expected[1], abs=1e-3)
    # The source's own error in this difference is 0.04, and the study's at least 0.115.
    assert 0.03 < found.se < 0.09
    assert model.effect({"dose": 9}, {"dose": 9}).estimate == 0


def test_the_additive_fit_of_one_person_has_their_error_also_beyond_the_data():
    model, person = bf.KernelRegressor(f"gaussian ~ {RIGHT}").fit(ROWS), ROWS[:1].assign(dose=6.0)
    assert model._averages([{}], person).covariance[0, 0] == pytest.approx(model.predict_ci(person).se[0] ** 2)
    linear = bf.CMLRegressor(f"gaussian ~ {RIGHT}").fit(ROWS)
    assert model.effect(*ARMS).se == pytest.approx(linear.effect(*ARMS).se, rel=0.15)


def test_a_smoothers_covariance_is_that_of_its_dense_weights():
    rows = people(400).assign(dose=np.random.default_rng(3).uniform(-1, 1, 400), centre=np.arange(400) % 40)
    model = bf.KernelRegressor("gaussian ~ age + dose", bandwidth=2.0, cluster="centre").fit(rows)
    robust, points, settings = model._fitted.robust, rows[["age", "dose"]], [{"dose": 0.4}, {"dose": -0.3}]
    bandwidths, degree = robust.narrow.smoother()
    targets, h = [points.assign(**setting).to_numpy() for setting in settings], bandwidths * robust.space.units
    weights = np.array([smoother_matrix(points.to_numpy(), each, h, degree).mean(axis=0) for each in targets])
    totals = np.array([np.bincount(rows.centre, row * robust.response.residuals) for row in weights])
    means, covariance, _ = model._averages(settings)
    assert_allclose(means, weights @ rows.gaussian, atol=1e-3)
    assert_allclose(covariance, 1.1 * totals @ totals.T, rtol=0.01, atol=1e-5)


def test_a_transformers_own_error_is_added():
    model = bf.KernelRegressor("gaussian ~ age + dose", transformer=PCA(1), bandwidth=0.5).fit(ROWS)
    with_error = model.effect({"age": 1}, {"age": -1}).se
    assert pickle.loads(pickle.dumps(model)).effect({"age": 1}, {"age": -1}).se == with_error
    model._refits = None
    assert with_error > 2 * model.effect({"age": 1}, {"age": -1}).se


@pytest.mark.parametrize(
    ("make", "time"),
    [
        (lambda: bf.CMLRegressor(f"poisson ~ {RIGHT}", family="poisson"), None),
        (lambda: bf.CoxRegressor(f"{SURV} ~ {RIGHT}"), 1),
        (lambda: bf.KernelRegressor(f"gaussian ~ {RIGHT}"), None),
    ],
)
def test_a_pool_follows_rubins_rules(make, time):
    fits = [make().fit(ROWS.assign(dose=ROWS.dose + people(300, seed).dose / 2)) for seed in (1, 2, 3)]
    settings, pooled = ({"dose": 1}, {"dose": 0}), bf.pool(fits)
    each = pd.DataFrame([fit.effect(*settings, "ratio", time=time) for fit in fits])
    logs, found = np.log(each.estimate), pooled.effect(*settings, "ratio", time=time)
    assert found.estimate == pytest.approx(np.exp(logs.mean()))
    assert found.se**2 == pytest.approx((each.se**2).mean() + 4 / 3 * logs.var())
    assert np.log(found.upper / found.estimate) > 1.96 * found.se
    covariance = pooled._averages(settings, time=time).covariance
    assert [1, -1] @ covariance @ [1, -1] == pytest.approx(pooled.effect(*settings, time=time).se ** 2)


def test_other_rows_need_only_what_is_not_set_and_bring_their_weights():
    model = bf.CMLClassifier(f"binomial ~ {RIGHT}", frequency="w", missing="drop").fit(ROWS)
    assert_allclose(model.effect(*ARMS), model.effect(*ARMS, data=ROWS[["age", "dose", "w"]]))
    gappy = ROWS.assign(age=ROWS.age.where(ROWS.index >= 50), w=ROWS.w.where(ROWS.index < 200, 0))
    assert_allclose(model.effect(*ARMS, data=gappy), model.effect(*ARMS, data=ROWS[50:200]))


@pytest.mark.parametrize("n", [300, 100_001])
def test_the_fit_keeps_its_own_copy_of_the_rows(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    model, settings = bf.CMLClassifier().fit(X, rng.binomial(1, expit(X.sum(axis=1)))), ({"x0": 1}, {})
    expected = model.effect(*settings, data=X)
    X[:] = 0
    assert_allclose(pickle.loads(pickle.dumps(model)).effect(*settings), expected)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (({"weight": 1}, {}), {}, "no covariate 'weight'. Choose among"),
        (({"arm": "c"}, {}), {}, "No row of the study has arm = 'c'. Choose among 'a', 'b'"),
        (({"site": 7}, {}), {}, "No row of the study has site = 7"),
        (({"age": "old"}, {}), {}, "must be a number"),
        (({"age": [1, 2]}, {}), {}, "one value"),
        (({"age": np.nan}, {}), {}, "one value"),
        (("age", {}), {}, "maps covariates to values"),
        (ARMS, {"scale": "log"}, "scale must be one of"),
        (ARMS, {"scale": "odds-ratio"}, "Use scale='ratio'"),
        (({"age": -50}, {}), {"scale": "ratio"}, "Use scale='difference'"),
        (ARMS, {"time": 5}, "has no times. Omit it"),
        (ARMS, {"level": 95}, "level must"),
        (ARMS, {"data": ROWS[["dose"]]}, "no column 'age'"),
    ],
)
def test_what_is_not_understood_is_refused(arguments, options, message):
    model = bf.CMLRegressor("gaussian ~ age + arm + C(site)").fit(ROWS)
    with pytest.raises((ValueError, TypeError), match=message):
        model.effect(*arguments, **options)


def test_a_risk_needs_a_fit_and_a_time_with_events():
    model = bf.CoxRegressor(f"{SURV} ~ {RIGHT}")
    with pytest.raises(NotFittedError):
        model.effect(*ARMS, time=1)
    for time, message in [(None, "as in time=5"), (1e3, "beyond follow-up"), (1e-9, "Ask for a later time")]:
        with pytest.raises(ValueError, match=message):
            model.fit(ROWS).effect(*ARMS, time=time)


@pytest.mark.parametrize(("setting", "message"), [({"year": 2}, "one value in every row"), ({"age": 9}, "no weight")])
def test_a_kernel_fit_refuses_a_setting_that_it_knows_nothing_of(setting, message):
    model = bf.KernelRegressor("gaussian ~ age + year", kernel="epanechnikov", bandwidth=0.5).fit(ROWS.assign(year=1))
    with pytest.raises(ValueError, match=message):
        model.effect(setting, {})


def test_the_docstrings_example_runs():
    (example,) = doctest.DocTestFinder().find(bf.CMLRegressor.effect, globs={})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0


def test_intervals_refit_the_transformer_as_it_was_at_the_fit():
    kept, changed = (bf.KernelRegressor("gaussian ~ age + dose", transformer=PCA(2)).fit(ROWS) for _ in range(2))
    changed.set_params(transformer__n_components=1)
    assert_allclose(changed.predict_ci(ROWS[:3]), kept.predict_ci(ROWS[:3]))
