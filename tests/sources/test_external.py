import math
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from borrowfit import External
from borrowfit._borrowing.binding import bind
from borrowfit._data import as_table, parse_formula, read_sample
from borrowfit.datasets import load_nhanes

PEOPLE = load_nhanes()[:600].assign(stage=lambda d: d.age // 30 + 1, old=lambda d: d.age > 60)
SAMPLE = read_sample(parse_formula("sbp ~ age"), as_table(PEOPLE))
MALE = PEOPLE.sex == "male"


@pytest.mark.parametrize(
    ("right", "spellings", "column"),
    [
        ("age", ["Intercept", "(Intercept)", "_cons"], 1),
        ("sex", ["sexmale", "sex[T.male]", "C(sex)[T.male]", "factor(sex)Male"], MALE),
        ("sex", ["sexfemale"], ~MALE),
        ("sex * bmi", ["sexmale:bmi", "bmi:sex[T.male]"], MALE * PEOPLE.bmi),
        ("age + I(age^2)", ["I(age^2)", "I(age ** 2)", "c.age#c.age"], PEOPLE.age**2),
        ("C(stage, contr.treatment(1))", ["2.stage", "factor(stage)2", "C(stage)[T.2.0]"], PEOPLE.stage == 2),
        ("old", ["old", "oldTRUE", "old[T.True]"], PEOPLE.old),
        ("smoker * age", ["1.smoker#c.age", "age:smoker"], PEOPLE.smoker * PEOPLE.age),
        ("bmi + bmi_reported", ["bmi_reported"], PEOPLE.bmi_reported),
        ("poly(age, 2, raw = TRUE)", ["poly(age, 2, raw = TRUE)2"], PEOPLE.age**2),
    ],
)
def test_spellings_reach_the_same_column(right, spellings, column):
    for term in spellings:
        binding = bind(External(f"y ~ {right}", {term: 2.0}, n=100), SAMPLE)
        assert [label for label, on in zip(binding.labels, binding.reported, strict=True) if on] == [("external", term)]
        np.testing.assert_allclose(binding.moments.blocks[0].g @ binding.coef, 2.0 * column)


@pytest.mark.parametrize(
    ("formula", "coef", "message"),
    [
        ("y ~ age", {"bmi": 1}, "Unknown term 'bmi'.*'age'"),
        ("y ~ age", {"age2": 1}, "Unknown term 'age2'"),
        ("y ~ sex", {"sex": 1}, r"sex\[male\]"),
        ("y ~ race", {"raceblack": 1}, "reference is unclear"),
        ("y ~ sex", {"sexmale": 1, "sexfemale": 0}, "Every level"),
        ("y ~ sex", {"sexmale": 1, "sex[T.male]": 1}, "same term"),
        ("y ~ age + height", {"age": 1}, "Deleting the term"),
        ("log(sbp) ~ age", {"age": 1}, "must agree"),
        ("y ~ age + I(2 * age)", {"age": 1}, "collinear"),
        ("y ~ age", {"age": math.nan}, "finite"),
    ],
)
def test_misses_are_explained(formula, coef, message):
    with pytest.raises(ValueError, match=message):
        bind(External(formula, coef, n=100), SAMPLE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "uncertainty"),
        ({"n": 0}, "at least 1"),
        ({"se": {"age": 1}}, "no value for 'Intercept'"),
        ({"cov": [[1, 2], [2, 1]]}, "semi-definite"),
        ({"cov": np.eye(2), "shared": "all"}, "size n"),
    ],
)
def test_bad_uncertainty_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        External("y ~ age", {"Intercept": 1, "age": 1}, **options)


def test_values_are_aligned_by_term_and_cannot_be_changed():
    cov = pd.DataFrame([[4.0, 1], [1, 9]], ["_cons", "age"], ["_cons", "age"])
    source = pickle.loads(pickle.dumps(External("y ~ age", {"age": 1, "(Intercept)": 2}, cov=cov)))
    coef = source.coef
    coef["age"] = 5
    assert (source.coef.tolist(), source.se.tolist()) == ([1, 2], [3, 2])
    assert "gaussian" in repr(source)


def test_from_data_agrees_with_statsmodels():
    source = External.from_data("diabetes ~ age + race", PEOPLE, family="binomial")
    fit = sm.GLM.from_formula("diabetes ~ age + race", PEOPLE, family=sm.families.Binomial()).fit(cov_type="HC0")
    np.testing.assert_allclose(source.coef[fit.params.index], fit.params, rtol=1e-6)
    np.testing.assert_allclose(source.se[fit.params.index], fit.bse, rtol=1e-5)
