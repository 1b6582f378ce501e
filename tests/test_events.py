"""Which label is the event, and what scikit-learn's scorers make of it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import brier_score_loss, get_scorer, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV

import borrowfit as bf

PEOPLE = bf.datasets.load_nhanes()
STUDY, SURVEY = PEOPLE[:600], PEOPLE[600:]
FORMULA = "diabetes ~ age + waist"
CODED = bf.CMLRegressor(FORMULA, family="binomial").fit(STUDY)
RISK = CODED.predict(STUDY)


def labelled(absence, event, rows=STUDY):
    return rows.assign(diabetes=np.where(rows.diabetes, event, absence))


@pytest.mark.parametrize(
    "labels",
    [("nondiabetic", "diabetic"), ("survived", "died"), ("Non-case", "Case"), ("control", "case"), ("No", "Yes")],
)
@pytest.mark.parametrize("order", [None, 1, -1])
def test_labels_beyond_doubt_in_any_order(labels, order):
    rows = labelled(*labels)
    if order:
        rows["diabetes"] = pd.Categorical(rows.diabetes, labels[::order], ordered=True)
    model = bf.CMLRegressor(FORMULA, family="binomial").fit(rows)
    np.testing.assert_allclose(model.params_, CODED.params_)
    assert f"The event is diabetes = {labels[1]!r}" in str(model.summary())


@pytest.mark.parametrize(
    "labels",
    [
        *(("No", other) for other in ("", "?", "NA", "don't know", "Refused", "No diabetes")),
        ("not disease-free", "disease-free"),
        ("not living", "living"),
        ("control", "no disease"),
        ("negative", "not done"),
        ("healthy", "recovered"),
    ],
)
def test_a_good_state_an_absence_or_no_answer_is_not_taken_for_the_event(labels):
    with pytest.raises(ValueError, match="Say which is the event"):
        bf.CMLRegressor(FORMULA, family="binomial").fit(labelled(*labels))


@pytest.mark.parametrize("labels", [("healthy", "not healthy"), ("0.0", "1.0"), ("control", "nodule")])
def test_labels_that_only_resemble_those(labels):
    assert bf.CMLRegressor(FORMULA, family="binomial").fit(labelled(*labels)).response_labels_ == labels


def test_an_enums_order_says_nothing():
    rows = pl.DataFrame(labelled("no", "yes").to_dict("list")).cast({"diabetes": pl.Enum(["yes", "no"])})
    np.testing.assert_allclose(bf.CMLRegressor(FORMULA, family="binomial").fit(rows).params_, CODED.params_)


@pytest.mark.parametrize(
    "labels",
    [("low", "high"), ("A", "B"), ("healthy", "control"), ("survivor", "non-survivor"), ("no", "unknown"), ("1", "2")],
)
def test_other_labels_need_event(labels):
    rows = labelled(*labels)
    fits = [
        lambda **event: bf.CMLRegressor(FORMULA, family="binomial", **event).fit(rows).predict(rows).mean(),
        lambda **event: bf.KernelRegressor(FORMULA, bandwidth=9, **event).fit(rows).predict(rows).mean(),
        lambda **event: bf.External.from_data("diabetes ~ 1", rows, **event).coef.item(),
    ]
    for fit in fits:
        with pytest.raises(ValueError, match="event="):
            fit()
        with pytest.raises(ValueError, match="not a label"):
            fit(event="other")
        assert fit(event=labels[1]) == pytest.approx(STUDY.diabetes.mean(), abs=0.002)


def test_event_recodes_numbers_in_a_frame_but_not_a_y_that_a_scorer_would_read():
    rows, model = labelled(1, 2), bf.CMLRegressor(FORMULA, family="binomial", event=2)
    np.testing.assert_allclose(model.fit(rows).params_, CODED.params_)
    with pytest.raises(ValueError, match="CMLClassifier"):
        model.fit(rows, rows.diabetes)


def test_a_source_keeps_its_event():
    source = bf.External.from_data("diabetes ~ age", labelled("low", "high", SURVEY), family="binomial", event="low")
    assert "event='low'" in repr(bf.External.from_json(source.to_json()))
    with pytest.raises(ValueError, match="models the chance of 'low'"):
        bf.CMLRegressor(FORMULA, family="binomial", external=source, event="high").fit(labelled("low", "high"))


@pytest.mark.parametrize("terms", [slice(None), slice(1, None)])
@pytest.mark.parametrize("policy", ["shrink", "release"])
@pytest.mark.parametrize("model", [bf.CMLRegressor(FORMULA, family="binomial"), bf.CKRegressor(FORMULA, bandwidth=1)])
def test_reversed_signs_are_named(model, policy, terms):
    coef = bf.External.from_data("diabetes ~ age", SURVEY, family="binomial").coef[terms]
    mirrored, doubled = (bf.External("diabetes ~ age", k * coef, family="binomial", n=3000) for k in (-1, 4))
    with pytest.warns(bf.ConflictWarning, match="signs of the source 'external' look all reversed"):
        assert "reversed" in str(model.set_params(external=mirrored, on_conflict=policy).fit(STUDY).summary())
    with pytest.warns(bf.ConflictWarning) as caught:
        model.set_params(external=doubled).fit(STUDY)
    assert "reversed" not in str(caught[0].message)


SCORES = {
    "neg_log_loss": -log_loss(STUDY.diabetes, RISK),
    "roc_auc": roc_auc_score(STUDY.diabetes, RISK),
    "accuracy": np.mean((RISK > 0.5) == STUDY.diabetes),
}


@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes"), ("control", "case")])
@pytest.mark.parametrize("name", SCORES)
def test_scorers_are_right_or_refuse(name, labels):
    y = labelled(*labels).diabetes
    classifier, regressor = bf.CMLClassifier(FORMULA).fit(STUDY, y), bf.CMLRegressor(FORMULA, family="binomial")
    assert get_scorer(name)(classifier, STUDY, y) == pytest.approx(SCORES[name])
    if name != "accuracy" and labels[0] < labels[1]:
        assert get_scorer(name)(regressor.fit(STUDY, y), STUDY, y) == pytest.approx(SCORES[name])
    else:
        with pytest.raises(ValueError, match=r"CMLClassifier|continuous"):
            get_scorer(name)(regressor.fit(STUDY, y), STUDY, y)


def test_the_classifier_borrows_searches_and_calibrates():
    rows, source = labelled("control", "case"), bf.External.from_data("diabetes ~ age", SURVEY, family="binomial")
    model = bf.CMLClassifier(FORMULA, external=source).fit(rows)
    expected = bf.CMLRegressor(FORMULA, family="binomial", external=source).fit(STUDY)
    pd.testing.assert_frame_equal(model.summary(), expected.summary())
    assert model.classes_.tolist() == ["case", "control"]
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], expected.predict(rows))
    assert model.score(rows) == np.mean(model.predict(rows) == rows.diabetes)
    search = GridSearchCV(model, {"formula": ["diabetes ~ age", FORMULA]}, scoring="neg_log_loss", cv=3)
    assert search.fit(rows, rows.diabetes).best_params_ == {"formula": FORMULA}
    calibrated = CalibratedClassifierCV(model, cv=3).fit(rows, rows.diabetes).predict_proba(rows)[:, 0]
    assert brier_score_loss(STUDY.diabetes, calibrated) == pytest.approx(brier_score_loss(STUDY.diabetes, RISK), 0.02)
    with pytest.raises(ValueError, match="event="):
        model.fit(labelled("A", "B"))


def test_the_classifier_warns_of_separation_and_stays_finite():
    x = np.arange(20.0)[:, None]
    with pytest.warns(ConvergenceWarning, match="separated"):
        model = bf.CMLClassifier().fit(x, x[:, 0] > 9)
    assert model.score(x, x[:, 0] > 9) == 1
    assert 0 < model.predict_proba(x).min() < 0.1
