"""Descriptions of the same information must give the same fit, in both estimators."""

import math

import numpy as np
import pandas as pd
import pytest

import borrowfit as bf

PEOPLE = bf.datasets.load_nhanes()
STUDY, SURVEY = PEOPLE[:400], PEOPLE[400:]
FAMILIES = {"sbp": "gaussian", "diabetes": "binomial"}
BOTH = {("a", "b"): len(SURVEY)}
RELEASE = {"on_conflict": "release"}


@pytest.fixture(params=FAMILIES)
def y(request):
    return request.param


def source(y, covariates="age", rows=SURVEY, terms=slice(None), **options):
    coef = bf.External.from_data(f"{y} ~ {covariates}", rows, family=FAMILIES[y]).coef[terms]
    return bf.External(f"{y} ~ {covariates}", coef, family=FAMILIES[y], **{"n": len(rows)} | options)


def cml(y, external, data=STUDY, **options):
    model = bf.CMLRegressor(f"{y} ~ age + bmi + waist", family=FAMILIES[y], external=external, **options)
    return model.fit(data).summary()


def ck(y, external, data=STUDY, **options):
    fixed = {"method": "two-step", "bandwidth": 0.5, "first_bandwidth": 0.5}
    return bf.CKRegressor(f"{y} ~ age + bmi", external=external, **fixed, **options).fit(data).first_step_


def assert_close(first, second, within=1e-3):
    """In standard errors. CML stops re-estimating V at a thousandth of one."""
    np.testing.assert_allclose((first.estimate - second.estimate) / second.se, 0, atol=within)
    np.testing.assert_allclose(first.se, second.se, rtol=within)


def assert_same(y, first, second, on_conflict="release", **options):
    """By default with the values as they stand, since "shrink" allows separate studies separate populations."""
    assert_close(cml(y, first, on_conflict=on_conflict, **options), cml(y, second, on_conflict=on_conflict))
    np.testing.assert_allclose(ck(y, first, **options), ck(y, second), atol=1e-6 * STUDY[y].std())


@pytest.mark.parametrize("terms", [["age"], ["Intercept", "age"]])
def test_two_studies_that_agree_are_one_of_twice_the_size(y, terms):
    assert_same(y, [source(y, terms=terms)] * 2, source(y, terms=terms, n=2 * len(SURVEY)))


@pytest.mark.parametrize("on_conflict", ["shrink", "release"])
def test_one_study_given_twice_counts_once(y, on_conflict):
    assert_same(y, [source(y, name="a"), source(y, name="b")], source(y), on_conflict, overlap=BOTH)
    twice = [bf.External.from_data(f"{y} ~ age", SURVEY, family=FAMILIES[y], name=name) for name in "ab"]
    assert_same(y, twice, twice[0], on_conflict, overlap=BOTH)


def test_an_exact_source_outranks_its_repeats(y):
    exact = source(y, n=math.inf)
    assert_same(y, [exact, exact], exact)
    assert_same(y, [source(y, rows=SURVEY[:500]), exact], exact)


@pytest.mark.parametrize("n", [len(SURVEY), math.inf])
def test_a_nested_model_of_the_same_people_adds_almost_nothing(y, n):
    full, nested = source(y, "age + bmi", n=n, name="a"), source(y, n=n, name="b")
    overlap = None if n == math.inf else BOTH
    assert_close(cml(y, [full, nested], overlap=overlap), cml(y, full), within=0.15)
    np.testing.assert_allclose(ck(y, [full, nested], overlap=overlap), ck(y, full), atol=0.02 * STUDY[y].std())


@pytest.mark.parametrize("n", [len(SURVEY), math.inf])
def test_componentwise_sources_each_with_an_intercept_inform_both_slopes(y, n):
    sources = [source(y, "age", n=n, name="a"), source(y, "bmi", n=n, name="b")]
    overlap = None if n == math.inf else BOTH
    table = cml(y, sources, overlap=overlap, **RELEASE)
    assert (table.se <= cml(y, sources[0], **RELEASE).se * 1.02).all()
    assert table.se["bmi"] < 0.97 * table.internal_se["bmi"]
    assert ck(y, sources, overlap=overlap).mean() == pytest.approx(SURVEY[y].mean(), abs=0.05 * STUDY[y].std())


def test_rounding_and_heterogeneity_are_variances(y):
    expected = cml(y, source(y, n=None, cov=np.diag([0.01 / 12, 1e-4 / 12])))
    assert_close(cml(y, source(y, n=math.inf, decimals={"Intercept": 1, "age": 2})), expected)
    spread = {"Intercept": 0.1 / math.sqrt(12), "age": 0.01 / math.sqrt(12)}
    assert_close(cml(y, source(y, n=math.inf, heterogeneity=spread)), expected)


@pytest.mark.parametrize(("on_conflict", "endless"), [("release", 1e4), ("shrink", 1e6)])
def test_endless_heterogeneity_is_an_unreported_term(y, on_conflict, endless):
    """Under "shrink" it must also outweigh the tails of the prior."""
    vague, unreported = source(y, heterogeneity={"Intercept": endless}), source(y, terms=["age"])
    assert_close(cml(y, vague, on_conflict=on_conflict), cml(y, unreported, on_conflict=on_conflict))
    assert_close(cml(y, source(y, heterogeneity=1e4), on_conflict=on_conflict), cml(y, None))


@pytest.mark.parametrize("terms", [["age"], ["Intercept", "age"]])
@pytest.mark.parametrize("inside", [400, 200])
def test_a_cohort_with_shared_rows_is_worth_its_other_people(y, terms, inside):
    options = {"terms": terms, "same_population": True}
    cohort = source(y, rows=PEOPLE[400 - inside : 1200], shared=inside, **options)
    rest = source(y, rows=PEOPLE[400:1200], **options)
    if inside == len(STUDY):
        assert_close(cml(y, cohort), cml(y, rest), within=0.1)
    careless = source(y, rows=PEOPLE[400 - inside : 1200], **options)
    assert cml(y, cohort).se["age"] > 1.03 * cml(y, careless).se["age"]


@pytest.mark.parametrize(("given", "left"), [("all", 300), (400, "all"), (200, 150)])
def test_shared_rows_follow_dropped_rows(y, given, left):
    holed = STUDY.assign(bmi=STUDY.bmi.where(np.arange(400) >= 100))
    first, second = (source(y, rows=PEOPLE, shared=shared) for shared in (given, left))
    assert_close(cml(y, first, holed, missing="drop", **RELEASE), cml(y, second, STUDY[100:], **RELEASE))
    np.testing.assert_allclose(ck(y, first, holed, missing="drop"), ck(y, second, STUDY[100:]))


def test_a_count_of_every_row_is_all_of_them(y):
    counted, named = (source(y, rows=PEOPLE, shared=shared, same_population=True) for shared in (400, "all"))
    holed = STUDY.assign(bmi=STUDY.bmi.where(np.arange(400) >= 100))
    assert_close(cml(y, counted, holed, missing="drop"), cml(y, named, holed, missing="drop"))


def test_a_cov_lost_to_cancellation_gives_way_to_n_or_is_refused():
    study, survey = (rows.assign(age=rows.age + 1.7e9) for rows in (STUDY, SURVEY))
    far = bf.External.from_data("sbp ~ age", survey)
    assert_close(cml("sbp", far, study)[1:], cml("sbp", source("sbp"))[1:])
    np.testing.assert_allclose(ck("sbp", far, study), ck("sbp", source("sbp")), rtol=1e-6)
    cov = pd.DataFrame(np.outer(far.se, far.se) * [[1, -1], [-1, 1]], far.coef.index, far.coef.index)
    for fit in (cml, ck):
        with pytest.raises(ValueError, match="too few digits"):
            fit("sbp", bf.External("sbp ~ age", far.coef, cov=cov), study)


@pytest.mark.parametrize("response", [STUDY.age, 0.3 * STUDY.age + 1e9, 3.3])
def test_cml_names_a_zero_residual_variance(response):
    with pytest.raises(ValueError, match="residual variance is zero"):
        cml("sbp", source("sbp"), STUDY.assign(sbp=response))
