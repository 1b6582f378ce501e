"""`validate`, against scikit-learn, R, and the definitions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit, logit, ndtri
from sklearn import metrics
from sklearn.calibration import calibration_curve

import borrowfit as bf
from borrowfit._models.cox import Times, concordance, concordance_by_row
from borrowfit._validation import predictions_of
from borrowfit._validation.censoring import Status
from borrowfit._validation.comparison import differences
from borrowfit._validation.folds import _deal
from borrowfit._validation.shared import SharedPeople

R = json.loads((Path(__file__).parent / "cases" / "validation.json").read_text())
EVERYONE = bf.datasets.load_nhanes()
EVERYONE["time"] = np.maximum(1, np.round((110 - EVERYONE.age) / 8 + EVERYONE.hdl % 7 - 3))
EVERYONE["start"] = np.minimum(EVERYONE.cholesterol.round() % 3, EVERYONE.time - 1)
EVERYONE = EVERYONE.assign(w=1.0 + EVERYONE.diabetes, centre=np.arange(len(EVERYONE)) % 20)
PEOPLE, Z = EVERYONE[:500], ndtri(0.975)
RISKS = {"Intercept": -8, "age": 0.05, "waist": 0.035}
PAPER = bf.External("diabetes ~ age + waist", RISKS, family="binomial", n=5000)
RISK = expit(-8 + 0.05 * PEOPLE.age + 0.035 * PEOPLE.waist)


def hazards(formula="Surv(time, smoker) ~ age", **options):
    return bf.External(formula, {"age": 0.03}, family="cox", n=5000, **options)


def se_of(row, scale=np.asarray):
    return (scale(row["upper"]) - scale(row["lower"])) / 2 / Z


def test_risks_agree_with_rms():
    found = bf.validate(PAPER, PEOPLE)["estimate"]
    assert_allclose(found.iloc[:4], list(R["val_prob"].values()), rtol=1e-5)
    assert_allclose(found["calibration_in_the_large"], R["in_the_large"], rtol=1e-6)
    assert_allclose(found["observed/expected"], PEOPLE.diabetes.sum() / RISK.sum())


@pytest.mark.parametrize("weights", [None, "w"])
def test_measures_agree_with_scikit_learn(weights):
    options = {"sample_weight": weights and PEOPLE[weights]}
    found = bf.validate(PAPER, PEOPLE, weights=weights)["estimate"]
    for name, measure in {"auc": metrics.roc_auc_score, "brier": metrics.brier_score_loss}.items():
        assert_allclose(found[name], measure(PEOPLE.diabetes, RISK, **options))
    line = bf.External("sbp ~ age", {"Intercept": 100, "age": 0.5}, n=900)
    found, means = bf.validate(line, PEOPLE, weights=weights), 100 + 0.5 * PEOPLE.age
    errors = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    for name, measure in errors.items():
        assert_allclose(found.loc[name, "estimate"], measure(PEOPLE.sbp, means, **options))
    expected = np.polyfit(means, PEOPLE.sbp, 1, w=weights and np.sqrt(PEOPLE[weights]))
    assert_allclose(found.loc[["calibration_slope", "calibration_intercept"], "estimate"], expected)
    assert ((found.lower < found.estimate) & (found.estimate < found.upper)).all()


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("plain", "Surv(time, smoker) ~ age"),
        ("strata", "Surv(time, smoker) ~ age + strata(sex)"),
        ("late", "Surv(start, time, smoker) ~ age"),
    ],
)
def test_concordance_and_its_error_agree_with_survival(name, formula):
    row = bf.validate(hazards(formula), PEOPLE).loc["concordance"]
    assert_allclose([row.estimate, se_of(row, logit) * row.estimate * (1 - row.estimate)], R["concordance"][name])


def test_times_agree_with_survival():
    weighted = bf.validate(hazards(), PEOPLE, weights="w").loc["concordance", "estimate"]
    assert_allclose(weighted, R["concordance"]["weighted"])
    slope = bf.validate(hazards(), PEOPLE).loc["calibration_slope"]
    assert_allclose([slope.estimate, se_of(slope)], R["slope"], rtol=1e-6)
    found = bf.validate(hazards(baseline_survival={8: R["baseline"]}), PEOPLE, time=8)
    assert_allclose(found.loc["brier", "estimate"], R["brier"])
    row = bf.validate(bf.External.from_predictor("Surv(time, smoker) ~ 1", "p", n=900, horizon=8), PEOPLE.assign(p=0.5))
    ratio = row.loc["observed/expected"]
    assert_allclose([1 - ratio.estimate / 2, se_of(ratio, np.log) * ratio.estimate / 2], R["survival"])
    assert row.loc["calibration_slope"].isna().all()


def test_influences_are_derivatives_in_the_weights():
    rng = np.random.default_rng(0)
    stop, event, score = rng.integers(2, 9, 60) * 1.0, rng.integers(0, 2, 60) * 1.0, rng.integers(0, 11, 60)
    weights, strata, start = rng.uniform(1, 3, 60), rng.integers(0, 2, 60), rng.integers(0, 2, 60) * 1.0

    def total(w):
        status = Status(Times(None, stop, event, w), 6)
        return status.weights @ (score + status.event)

    def slopes(measure):
        return [(measure(weights * (1 + step)) - measure(weights * (1 - step))) / 2e-6 for step in np.eye(60) * 1e-6]

    status = Status(Times(None, stop, event, weights), 6)
    assert_allclose(status.allowed_for(status.weights * (score + status.event)), slopes(total), rtol=1e-6)
    moves = concordance_by_row(Times(start, stop, event, weights), score, strata)[1]
    assert_allclose(moves, slopes(lambda w: concordance(Times(start, stop, event, w), score, strata)), atol=1e-8)


def test_a_rates_slope_leaves_its_exposure_alone():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=4000), "years": rng.lognormal(size=4000)})
    rows["y"] = rng.poisson(rows.years * np.exp(0.4 * rows.x))
    source = bf.External("y ~ x + offset(log(years))", {"Intercept": 0, "x": 0.8}, family="poisson", n=900)
    assert_allclose(bf.validate(source, rows).loc["calibration_slope", "estimate"], 0.5, atol=0.04)
    model = bf.CMLRegressor("y ~ x + offset(log(years))", family="poisson")
    assert_allclose(bf.validate(model, rows).loc["calibration_slope", "estimate"], 1, atol=0.02)


def test_a_subset_and_counts_choose_the_rows():
    women = bf.External("diabetes ~ age + waist", RISKS, family="binomial", n=5000, subset="sex == 'female'")
    assert_allclose(
        bf.validate(women, PEOPLE), bf.validate(PAPER, PEOPLE.assign(w=1.0 * (PEOPLE.sex == "female")), weights="w")
    )
    repeated = PEOPLE.loc[PEOPLE.index.repeat(PEOPLE.w.astype(int))]
    assert_allclose(bf.validate(PAPER, PEOPLE, frequency="w"), bf.validate(PAPER, repeated))


def test_a_source_is_scored_however_its_study_coded_the_event():
    source = bf.External("diabetes ~ age + waist", RISKS, family="binomial", n=5000, event="case")
    for rows in (PEOPLE, PEOPLE.assign(diabetes=np.where(PEOPLE.diabetes, "case", "well"))):
        assert_allclose(bf.validate(source, rows), bf.validate(PAPER, PEOPLE))


def test_folds_are_refits_that_keep_clusters_whole():
    model = bf.CMLRegressor(
        "diabetes ~ age + waist + hdl", family="binomial", external=PAPER, weights="w", cluster="centre"
    )
    found = predictions_of(model, PEOPLE, None, {"folds": 4})
    fold = _deal(found.sample, 4, 0)
    assert (pd.Series(fold).groupby(PEOPLE.centre).nunique() == 1).all()
    assert not hasattr(model, "params_")
    assert_allclose(found.means[fold == 2], model.fit(PEOPLE[fold != 2]).predict(PEOPLE[fold == 2]), rtol=2e-3)


@pytest.mark.parametrize(
    ("model", "options", "first"),
    [
        (bf.KernelRegressor("sbp ~ age", bandwidth=0.5), {}, "rmse"),
        (bf.CMLClassifier("sex ~ hdl + waist", missing="drop"), {}, "auc"),
        (bf.CMLRegressor("diabetes ~ age", family="binomial", design="case-control", strata="sex"), {}, "auc"),
        (bf.CMLRegressor("sbp ~ age", weights="w", cluster="centre", strata="sex", frequency="copies"), {}, "rmse"),
        (bf.CoxRegressor("Surv(time, smoker) ~ age + strata(sex)"), {"time": 8}, "concordance"),
    ],
)
def test_every_model_is_validated_on_given_or_kept_rows(model, options, first):
    rows = PEOPLE.assign(copies=1 + PEOPLE.smoker, hdl=PEOPLE.hdl.mask(PEOPLE.index < 9))
    found = bf.validate(model, rows, folds=3, **options)
    assert found.index[0] == first
    assert ((found.lower < found.estimate) & (found.estimate < found.upper)).all()
    assert_allclose(bf.validate(model.fit(rows), folds=3, **options), found)


def test_a_model_without_a_formula_is_validated_on_its_own_rows():
    plain = bf.CoxRegressor().fit(PEOPLE[["age"]], PEOPLE[["time", "smoker"]], sample_weight=PEOPLE.w)
    named = bf.CoxRegressor("Surv(time, smoker) ~ age", weights="w")
    assert_allclose(bf.validate(plain, folds=3), bf.validate(named, PEOPLE, folds=3))


@pytest.mark.parametrize(
    ("formula", "family", "model"),
    [
        ("diabetes ~ age + waist", "binomial", bf.CMLRegressor("diabetes ~ age + waist + hdl", family="binomial")),
        ("Surv(time, smoker) ~ age + waist", "cox", bf.CoxRegressor("Surv(time, smoker) ~ age + waist + hdl")),
    ],
)
def test_a_shared_source_forgets_the_held_out_outcomes(formula, family, model):
    held, response = np.arange(500) < 25, "smoker" if family == "cox" else "diabetes"
    changed = EVERYONE[:1000].copy()
    changed.loc[:24, response] = 1 - changed.loc[:24, response]
    published, used = [], []
    for cohort in (EVERYONE[:1000], changed):
        source = bf.External.from_data(formula, cohort, family=family, shared="all")
        sample = predictions_of(model, cohort[:500], None, {"folds": 2}).sample
        published.append(source.coef)
        used.append(SharedPeople(source, sample, False).without(held).coef)
    assert (
        np.linalg.norm((used[0] - used[1]) / source.se) < np.linalg.norm((published[0] - published[1]) / source.se) / 4
    )
    shared = bf.validate(model.set_params(external=source), changed[:500], folds=3)
    assert shared.notna().all(axis=None)


@pytest.mark.parametrize(
    ("subject", "options", "message"),
    [
        (PAPER, {"folds": 5}, "scored as published"),
        (PAPER, {"time": 5}, "only to the time to an event"),
        (bf.CMLRegressor("sbp ~ age"), {"weights": "w"}, "Set it on the model"),
        (bf.CMLRegressor("sbp ~ age"), {"folds": 1}, "at least 2"),
        (bf.CMLRegressor(), {}, "in a formula"),
        (bf.External("sbp ~ age + bmi", {"Intercept": 100, "age": 0.5}, n=900), {}, "coefficient of 'bmi'"),
        (bf.External.from_means("sbp", 120, n=900), {}, "no model of each person"),
        (hazards(), {"time": 8}, "baseline_survival"),
        (hazards(), {"time": 80}, "beyond follow-up"),
        (hazards("Surv(start, time, smoker) ~ age"), {"time": 8}, "from time 0"),
        (
            bf.CMLRegressor("sbp ~ age", external=bf.External.from_predictor("sbp ~ 1", "bmi", n=900, shared="all")),
            {},
            "has seen your rows",
        ),
    ],
)
def test_what_cannot_be_validated_is_refused(subject, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bf.validate(subject, PEOPLE, **options)


def test_the_plot_has_scikit_learns_points_and_keeps_text_as_text():
    figure, rows = Figure(layout="constrained"), PEOPLE.assign(p=RISK + PEOPLE.index * 1e-12)
    source = bf.External.from_predictor("diabetes ~ 1", "p", n=900, name=r"$\nothing$")
    ax = bf.plots.calibration(source, rows, groups=5, ax=figure.subplots())
    observed, predicted = calibration_curve(rows.diabetes, rows.p, n_bins=5, strategy="quantile")
    assert_allclose(ax.lines[-1].get_data(), [predicted, observed])
    bf.plots.calibration(bf.CMLClassifier("diabetes ~ hba1c"), PEOPLE, folds=3, ax=ax)
    figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == 3
    assert figure.bbox.contains(*ax.get_tightbbox().max)


def test_the_plot_of_times_has_kaplan_and_meiers_risk():
    source = hazards(baseline_survival={8: R["baseline"]})
    ax = bf.plots.calibration(source, PEOPLE, time=8, groups=1, ax=Figure().subplots())
    assert_allclose(ax.lines[-1].get_ydata(), 1 - R["survival"][0])
    with pytest.raises(ValueError, match="pass time="):
        bf.plots.calibration(source, PEOPLE)


def test_a_difference_agrees_with_delongs_test():
    """R: pROC::roc.test(roc(diabetes, 0.05 * age + 0.035 * waist), roc(diabetes, age)), which divides by n - 1."""
    simple = bf.External("diabetes ~ age", {"Intercept": -4.5, "age": 0.05}, family="binomial", n=5000)
    found = bf.validate(PAPER, PEOPLE, against=simple)
    assert found.index.tolist() == ["auc", "brier"]
    assert_allclose(found.loc["auc"], [0.054880, 0.011249, 0.098511], atol=3e-4)


def test_differences_are_of_the_measures_as_shown():
    line = bf.External("sbp ~ age", {"Intercept": 100, "age": 0.5}, n=5000)
    model = bf.CMLRegressor("sbp ~ age + waist", weights="w", cluster="centre")
    found, own = bf.validate(model, PEOPLE, against=line), bf.validate(model, PEOPLE)
    theirs = bf.validate(line, PEOPLE, weights="w", cluster="centre")
    assert_allclose(found["estimate"], (own - theirs)["estimate"][["rmse", "mae", "r2"]])
    exact = bf.External("sbp ~ copy", {"Intercept": 1e-9, "copy": 1}, n=5000)
    paired = bf.validate(line, PEOPLE.assign(copy=PEOPLE.sbp), against=exact).loc["rmse"]
    assert se_of(paired) == pytest.approx(
        se_of(bf.validate(line, PEOPLE).loc["rmse"], np.log) * paired["estimate"], 1e-4
    )


def test_a_useless_marker_is_not_found_to_do_harm():
    """By the folds' own interval, it raises the Brier score."""
    rows = PEOPLE.assign(noise=np.random.default_rng(3).normal(size=500))
    models = [bf.CMLRegressor(f"diabetes ~ age{more}", family="binomial") for more in (" + noise", "")]
    assert differences(*(predictions_of(model, rows, None, {}) for model in models), level=0.95)["brier"][1] > 0
    found = bf.validate(models[0], rows, against=models[1])
    assert (found["lower"] < 0).all()
    assert (found["upper"] > 0).all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("diabetes ~ gaps", {"missing": "drop"}, "different rows"),
        ("smoker ~ age", {}, "different outcomes"),
        ("diabetes ~ age", {"weights": "w"}, "drawn differently"),
        ("diabetes ~ age", {"strata": "sex"}, "drawn differently"),
    ],
)
def test_only_predictions_for_the_same_people_are_compared(formula, options, message):
    first, second = bf.CMLRegressor(formula, **options), bf.CMLRegressor("diabetes ~ age")
    with pytest.raises(ValueError, match=message):
        bf.validate(first, PEOPLE.assign(gaps=PEOPLE.age.shift()), against=second, folds=2)


@pytest.mark.parametrize("state", [None, np.random.default_rng(0)])
def test_two_models_get_the_same_folds_from_any_random_state(state):
    model = bf.CMLRegressor("sbp ~ age")
    assert_allclose(bf.validate(model, PEOPLE, against=model, folds=2, random_state=state), 0, atol=1e-12)


def test_a_source_is_ranked_within_a_models_strata():
    cox = bf.CoxRegressor("Surv(time, smoker) ~ age + bmi + strata(sex)")
    expected = bf.validate(cox, PEOPLE, folds=2) - bf.validate(
        hazards("Surv(time, smoker) ~ age + strata(sex)"), PEOPLE
    )
    found = bf.validate(cox, PEOPLE, against=hazards(), folds=2)
    assert found["estimate"]["concordance"] == pytest.approx(expected["estimate"]["concordance"])

    matched = bf.CMLRegressor("diabetes ~ age + bmi", family="binomial", design="case-control", strata="sex")
    groups = [rows for _, rows in PEOPLE.assign(risk=RISK).groupby("sex")]
    pairs = [rows.diabetes.sum() * (1 - rows.diabetes).sum() for rows in groups]
    theirs = np.average([metrics.roc_auc_score(rows.diabetes, rows.risk) for rows in groups], weights=pairs)
    found = bf.validate(matched, PEOPLE, against=PAPER, folds=2)["estimate"]["auc"]
    assert found == pytest.approx(bf.validate(matched, PEOPLE, folds=2)["estimate"]["auc"] - theirs)
