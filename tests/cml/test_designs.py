import math
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from reference_cml import dense_case_control, jacobian
from scipy.special import expit, logit

import borrowfit as bf
from borrowfit._borrowing.binding import bind
from borrowfit._cml.case_control.population import CaseControlPopulation
from borrowfit._data import as_table, parse_formula, read_sample
from borrowfit._models.glm.families import get_family
from borrowfit._models.glm.sums import Observations
from borrowfit._sampling.case_control import Selection

FULL, TRUTH = "y ~ x + z + s", [-1.6, 0.4, 0.4, 0.8]


def draw_people(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    z, s = 0.3 * x + rng.normal(size=n), rng.binomial(1, expit(x - 1))
    return pd.DataFrame({"x": x, "z": z, "s": s, "y": rng.binomial(1, expit(-1.6 + 0.4 * x + 0.4 * z + 0.8 * s))})


PEOPLE = draw_people(200_000)
CASES, CELLS = PEOPLE.groupby("y").head(300), PEOPLE.groupby(["y", "s"]).head(150)
BANDED = PEOPLE.assign(band=np.select([PEOPLE.x < -0.5, PEOPLE.x < 0.5], ["low", "middle"], "high"))
THETA = bf.External.from_data("y ~ x + s", PEOPLE, family="binomial").coef


def source(coef=THETA, n=math.inf, **options):
    return bf.External("y ~ x + s", coef, family="binomial", n=n, **options)


def model(external=None, formula=FULL, **options):
    return bf.CMLRegressor(formula, family="binomial", design="case-control", external=external, **options)


def test_agrees_with_the_slides_pseudo_likelihood():
    x, fit = (
        np.c_[np.ones(600), CASES[["x", "z", "s"]]],
        model(source(), on_conflict="release", cov_type="model").fit(CASES),
    )
    start = np.r_[TRUTH, logit(PEOPLE.y.mean()), 0, 0, 0]
    beta, cov = dense_case_control(x, CASES.y.to_numpy(), x[:, [0, 1, 3]], THETA.to_numpy(), start)
    np.testing.assert_allclose(fit.params_, beta, atol=1e-6)
    np.testing.assert_allclose(fit.cov_, cov, rtol=1e-4, atol=1e-8)
    assert fit.compatibility_.df == 2
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict(CASES), expit(x @ beta), atol=1e-6)


@pytest.mark.parametrize("chunk", [64, 8192])
def test_stratified_derivatives(chunk, monkeypatch):
    monkeypatch.setattr("borrowfit._models.glm.columns._PIECE", chunk)
    x, y, s = np.c_[np.ones(600), CELLS[["x", "z", "s"]]], CELLS.y.to_numpy(float), CELLS.s.to_numpy()
    selection = Selection.of(x, ["1", "x", "z", "s"], y, s, ["a", "b"])
    rows = CaseControlPopulation.of(Observations(selection.basis.columns, y, get_family("binomial")), selection)
    moments = bind(source(), read_sample(parse_formula(FULL), as_table(CELLS))).moments
    point = np.random.default_rng(1).normal(0, 0.1, rows.width + 6)

    def value(point):
        psi, multipliers, theta = np.split(point, [-6, -3])
        r, risk, g = (selection.log_ratios @ psi)[s], expit(x @ selection.to_terms @ psi), x[:, [0, 1, 3]]
        p = expit(logit(risk) - r)
        tilt = np.exp(psi[-2:])[s] * (np.exp(r) * p + 1 - p) * (risk - expit(g @ theta)) * (g @ multipliers)
        return np.log(np.where(y, p, 1 - p) / (1 - tilt)).sum()

    sums = rows.sums(point, moments)
    np.testing.assert_allclose(sums.gradient, jacobian(value, point), atol=1e-6)
    np.testing.assert_allclose(sums.hessian, jacobian(lambda at: rows.sums(at, moments).gradient, point), atol=1e-6)


@pytest.mark.parametrize("method", ["cml", "plugin", "gr"])
def test_a_known_prevalence_moves_the_intercept_alone(method):
    peer, fit = smf.logit(FULL, CASES).fit(disp=0), model(prevalence=0.02, method=method, cov_type="model").fit(CASES)
    np.testing.assert_allclose(fit.params_, peer.params + np.eye(4)[0] * logit(0.02), atol=1e-6)
    expected = peer.cov_params() - np.diag([2 / 300, 0, 0, 0])
    np.testing.assert_allclose(fit.cov_, expected, atol=2e-3 if method == "gr" else 1e-8)


def test_prevalences_by_stratum_restore_the_strata_terms():
    peer = smf.logit(FULL, CELLS).fit(disp=0)
    fit = model(strata="s", prevalence={0: 0.1, 1: 0.3}).fit(CELLS)
    shift = [logit(0.1), 0, 0, logit(0.3) - logit(0.1)]
    np.testing.assert_allclose(fit.params_, peer.params + np.array(shift), atol=1e-6)


@pytest.mark.parametrize("method", ["cml", "gr"])
@pytest.mark.parametrize(
    ("external", "strata", "withheld"),
    [
        (None, None, ["Intercept"]),
        (None, "s", ["Intercept", "s"]),
        (source(THETA[1:]), None, ["Intercept"]),
        (source(THETA[1:]), "s", ["Intercept"]),
        (source(THETA[1:], None, design="case-control", cases=900, controls=900), None, ["Intercept"]),
        (source(THETA[1:], None, design="case-control", cases=900, controls=900), "s", ["Intercept"]),
        (bf.External.from_means("y", PEOPLE.y.mean(), n=5000), "s", ["Intercept", "s"]),
    ],
)
def test_what_nothing_identifies_is_withheld(external, strata, withheld, method):
    fit = model(external, strata=strata, method=method).fit(CELLS if strata else CASES)
    table = fit.summary().dropna(subset="estimate")
    assert list(fit.params_.index.difference(table.index)) == withheld
    assert (np.abs(table.estimate - pd.Series(TRUTH, fit.params_.index)[table.index]) < 3 * table.se).all()
    for call in (fit.predict, fit.predict_ci, fit.predict_proba, lambda _: fit.contrast({"Intercept": 1})):
        with pytest.raises(ValueError, match="does not identify 'Intercept'"):
            call(CASES)


@pytest.mark.parametrize("right", [False, True])
def test_prevalences_for_strata_from_pandas_cut(right):
    people = PEOPLE.assign(band=pd.cut(PEOPLE.x, [-9, 0, 9], right=right), code=1 * (PEOPLE.x > 0))
    rows = people.groupby(["y", "code"]).head(150)
    by_band, by_code = (
        model(strata=name, prevalence=people.groupby(name, observed=True).y.mean()).fit(rows).params_
        for name in ("band", "code")
    )
    np.testing.assert_allclose(by_band, by_code, equal_nan=False)


def fitted(formula, terms=slice(None), **options):
    coef = bf.External.from_data(formula, BANDED[:30_000], family="binomial", **options).coef
    return bf.External(formula, coef[terms], family="binomial", n=30_000, **options)


def withheld_terms(fit):
    return list(fit.params_.index[fit.params_.isna()])


def test_a_source_without_the_strata_restores_them_in_no_sample():
    rng, cells = np.random.default_rng(3), PEOPLE.groupby(["y", "s"]).indices.values()
    estimator = model(fitted("y ~ x + z"), strata="s", on_conflict="keep")
    for _ in range(25):
        fit = estimator.fit(PEOPLE.iloc[np.concatenate([rng.choice(cell, 40) for cell in cells])])
        assert withheld_terms(fit) == ["Intercept", "s"]


@pytest.mark.parametrize(
    ("formula", "strata", "external", "withheld"),
    [
        (FULL, "s", fitted("y ~ x + s", ["Intercept", "x"]), ["s"]),
        (FULL, "s", fitted("y ~ x + s", link="probit"), []),
        (FULL, "s", fitted("y ~ x + s", ["x", "s"], link="probit"), ["Intercept", "s"]),
        (FULL, "s", [fitted("y ~ x"), fitted("y ~ s")], []),
        (FULL, "s", bf.External.from_means("y", {0: PEOPLE.y[PEOPLE.s == 0].mean()}, by="s", n=5000), ["s"]),
        (FULL, "s", source(reference=PEOPLE[5000:8000]), []),
        (FULL, "band", source(), []),
        (FULL, "band", fitted("y ~ z + s"), ["Intercept"]),
        (FULL, "band", bf.External.from_data("y ~ z", PEOPLE, family="binomial", reference=PEOPLE[:3000]), []),
        (FULL + " + band", "band", source(), ["Intercept", "band[T.low]", "band[T.middle]"]),
    ],
)
def test_the_sources_terms_decide_what_is_restored(formula, strata, external, withheld):
    fit = model(external, formula, strata=strata, on_conflict="keep").fit(BANDED.groupby(["y", strata]).head(150))
    assert withheld_terms(fit) == withheld
    table = fit.summary().dropna(subset="estimate")
    assert (np.abs(table.estimate - pd.Series(TRUTH, fit.params_.index[:4])[table.index]) < 3 * table.se).all()


def test_terms_that_are_hidden_only_together():
    rows = CELLS.assign(side=np.where(CELLS.x > 0, "high", "low"))
    cells, contrasts = (
        model(formula=formula, strata="s", prevalence={0: 0.17, 1: 0.37}).fit(rows).predict_ci(rows)
        for formula in ("y ~ 0 + side + z + s", "y ~ side + z + s")
    )
    np.testing.assert_allclose(cells, contrasts, rtol=1e-5)


@pytest.mark.parametrize("strata", [None, "s"])
def test_the_origin_of_a_covariate_does_not_matter(strata):
    moved = source(THETA - [2000 * THETA["x"], 0, 0], n=5000)
    rows = CELLS if strata else CASES
    far = rows.assign(x=rows.x + 2000)
    expected = model(source(n=5000), strata=strata).fit(rows).predict_ci(rows)
    np.testing.assert_allclose(model(moved, strata=strata).fit(far).predict_ci(far), expected, rtol=1e-5)


def test_reference_rows_carry_the_constraint():
    table = model(source(reference=PEOPLE[5000:8000], same_population=True)).fit(CASES).summary()
    np.testing.assert_array_less(np.abs(table.estimate - TRUTH), 3 * table.se)
    assert table.variance_ratio["x"] < 0.3


def test_conflicts():
    with pytest.warns(bf.ConflictWarning, match="forgotten design"):
        bf.CMLRegressor(FULL, family="binomial", external=source()).fit(CASES)
    with pytest.warns(bf.ConflictWarning):
        assert model(source(THETA + np.array([0, 0.7, 0]))).fit(CASES).released_ == [("external", "x")]
    with pytest.raises(bf.ConflictError):
        model(source(), prevalence=0.02, on_conflict="raise").fit(CASES)
    with pytest.raises(ValueError, match="Pass shared='all'"):
        model(source(n=5000, shared=100)).fit(CASES)


@pytest.mark.parametrize(("strata", "method"), [(None, "gr"), ("s", "cml")])
def test_intervals_cover(strata, method):
    rng, cells = np.random.default_rng(2), PEOPLE.groupby(["y", strata] if strata else "y").indices.values()
    estimator, covered, rejected = model(source(), strata=strata, method=method, on_conflict="keep"), [], []
    for _ in range(80):
        fit = estimator.fit(PEOPLE.iloc[np.concatenate([rng.choice(cell, 200) for cell in cells])])
        covered.append(np.abs(fit.params_ - TRUTH) < 1.96 * np.sqrt(np.diag(fit.cov_)))
        rejected.append(fit.compatibility_.pvalue < 0.01)
    assert 0.91 < np.mean(covered) < 0.99
    assert np.mean(rejected) < 0.05


def test_the_test_counts_every_reference_row(monkeypatch):
    estimator = model(source(reference=PEOPLE[:3000]))
    whole = estimator.fit(CASES).compatibility_.table["se"]
    monkeypatch.setattr("borrowfit._models.glm.columns._PIECE", 256)
    np.testing.assert_allclose(estimator.fit(CASES).compatibility_.table["se"], whole, rtol=1e-7)
