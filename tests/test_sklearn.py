"""The estimators among scikit-learn's tools, on polars frames, and in other processes."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import ESTIMATORS, answers, fitted, people, unfitted
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import borrowfit as bf

STUDY, SURVEY, NEW = people(90, 0), people(1500, 1), people(12, 2)
X = STUDY[["age", "waist"]]
each_estimator = pytest.mark.parametrize("name", ESTIMATORS)

# The checks draw their own columns and responses, which only a vague overall mean suits.
MEAN = bf.External("y ~ 1", {"Intercept": 0.0}, se={"Intercept": 1.0})
CHECKED = {
    "kernel": bf.KernelRegressor(),
    # Without a source the search is the one above.
    "adaptive alone": bf.CKRegressor(bandwidth=0.5),
    "adaptive": bf.CKRegressor(external=MEAN),
    "two-step alone": bf.CKRegressor(method="two-step"),
    "two-step": bf.CKRegressor(method="two-step", external=MEAN),
    "glm": bf.CMLRegressor(),
    "cml": bf.CMLRegressor(external=MEAN),
    "classifier": bf.CMLClassifier(),
    "SIR": bf.SIR(),
    "SAVE": bf.SAVE(),
}
NOISELESS = [
    "check_regressors_no_decision_function",
    "check_sample_weights_shape",
    "check_sample_weights_not_overwritten",
]
EXPECTED_FAILURES = {"cml": dict.fromkeys(NOISELESS, "Its y follows from X, and with no noise CML has no likelihood.")}
NOT_REPEATS = {
    "check_sample_weight_equivalence_on_dense_data": "sample_weight holds sampling weights, which do not repeat rows."
}


@pytest.mark.filterwarnings("ignore::borrowfit.ConflictWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", CHECKED)
def test_estimator_checks(name):
    expected = EXPECTED_FAILURES.get(name, {}) | NOT_REPEATS
    results = estimator_checks.check_estimator(CHECKED[name], expected_failed_checks=expected, on_skip=None)
    assert {result["check_name"] for result in results if result["status"] == "xfail"} == set(expected)


@pytest.mark.parametrize("transformer", [bf.SIR(), bf.SAVE()], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_checks_of_names_and_output(transformer, check):
    check(type(transformer).__name__, transformer)


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize("last", [bf.KernelRegressor(), bf.CMLRegressor()], ids=repr)
def test_a_pipeline_is_its_steps_in_turn(last, output):
    pipeline = make_pipeline(StandardScaler(), bf.SIR(), clone(last)).set_output(transform=output).fit(X, STUDY.y)
    index = bf.SIR().fit_transform(X, STUDY.y)
    np.testing.assert_allclose(pipeline.predict(X), clone(last).fit(index, STUDY.y).predict(index), atol=1e-6)


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_the_global_output_setting_leaves_an_inner_transformer_alone(output):
    model = bf.KernelRegressor("y ~ age + waist", transformer=bf.SIR(), bandwidth=0.5)
    expected = answers(model.fit(STUDY), NEW)
    with config_context(transform_output=output):
        pd.testing.assert_frame_equal(answers(model.fit(STUDY), NEW), expected)


def scores_by_hand(model):
    return [clone(model).fit(STUDY.iloc[train]).score(STUDY.iloc[test]) for train, test in KFold(3).split(STUDY)]


@pytest.mark.parametrize("name", ["kernel", "two-step", "adaptive, binary", "cml, binary"])
def test_cross_validation_needs_no_y(name):
    model = unfitted(name, SURVEY)
    np.testing.assert_array_equal(cross_val_score(model, STUDY, cv=3, error_score="raise"), scores_by_hand(model))


@pytest.mark.parametrize("name", ["kernel", "two-step", "cml"])
def test_a_grid_search_over_formulas(name):
    model, formulas = unfitted(name, SURVEY), ["y ~ age + site", "y ~ age + waist + site"]
    search = GridSearchCV(model, {"formula": formulas}, cv=3, error_score="raise").fit(STUDY)
    assert search.best_params_ == {"formula": formulas[1]}
    assert search.best_score_ == pytest.approx(np.mean(scores_by_hand(model)))
    np.testing.assert_array_equal(search.predict(NEW), model.fit(STUDY).predict(NEW))


def test_a_grid_search_reaches_sources_and_the_inner_transformer():
    source = bf.External.from_data("y ~ age", SURVEY)
    grid = {"external": [None, source], "transformer__n_directions": [1, 2]}
    model = bf.CKRegressor(transformer=bf.SIR(), bandwidth=0.5)
    results = GridSearchCV(model, grid, cv=3, error_score="raise").fit(X, STUDY.y).cv_results_
    by_formula = (clone(model).set_params(formula="y ~ age + waist", **options) for options in results["params"])
    np.testing.assert_allclose(results["mean_test_score"], [np.mean(scores_by_hand(each)) for each in by_formula])
    assert len(set(results["mean_test_score"])) == 4


@each_estimator
def test_a_clone_is_unfitted_and_fits_alike(name):
    model = fitted(name, STUDY, SURVEY)
    with pytest.raises(NotFittedError):
        clone(model).predict(NEW)
    pd.testing.assert_frame_equal(answers(clone(model).fit(STUDY), NEW), answers(model, NEW))


@each_estimator
@pytest.mark.parametrize("site", [pl.String, pl.Categorical])
def test_polars_frames(name, site):
    def convert(rows):
        return pl.DataFrame(rows.to_dict("list")).cast({"site": site, "age": pl.Int16, "event": pl.Boolean})

    found = answers(fitted(name, convert(STUDY), convert(SURVEY)), convert(NEW))
    pd.testing.assert_frame_equal(found, answers(fitted(name, STUDY, SURVEY), NEW), rtol=1e-12)


def test_a_pickle_works_in_a_new_process():
    models = [fitted(name, STUDY, SURVEY) for name in ESTIMATORS]
    models.append(bf.KernelRegressor("y ~ np.log(age) + waist", transformer=bf.SAVE()).fit(STUDY))
    models.append(bf.CMLRegressor("y ~ bs(age, df=4) + C(site) * center(waist)").fit(STUDY))
    code = """
import pickle, sys
models, study, new = pickle.load(sys.stdin.buffer)
pickle.dump([(m.predict(new), m.predict_ci(new), m.fit(study).predict(new)) for m in models], sys.stdout.buffer)
"""
    sent = pickle.dumps((models, STUDY, NEW))
    child = subprocess.run([sys.executable, "-c", code], input=sent, stdout=subprocess.PIPE, check=True)
    for model, (prediction, interval, refitted) in zip(models, pickle.loads(child.stdout), strict=True):
        np.testing.assert_allclose([prediction, refitted], [model.predict(NEW)] * 2, rtol=0, atol=1e-12)
        np.testing.assert_allclose(interval, model.predict_ci(NEW), rtol=0, atol=1e-12)
