"""A statsmodels formula is read as it was fitted, or refused."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.formula import options

from borrowfit import CMLRegressor, External

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"a": RNG.uniform(20, 80, 200), "b": RNG.uniform(20, 40, 200), "y": RNG.normal(size=200)})
DATA = DATA.assign(k=RNG.integers(0, 4, 200), s=RNG.choice(["p", "q", "r"], 200), flag=RNG.random(200) < 0.5)
DATA = DATA.assign(small=DATA.a.astype(np.int8), single=DATA.b.astype(np.float32))
DATA = DATA.assign(band=pd.cut(DATA.a, [0, 40, 60, np.inf], right=False), third=pd.qcut(DATA.b, 3))
DATA = DATA.assign(whole=pd.cut(DATA.a, [0, 40, 60, 100]))


@pytest.fixture(params=["patsy", "formulaic"])
def engine(request, monkeypatch):
    monkeypatch.setattr(options, "formula_engine", request.param)
    return request.param


def assert_agrees_with_its_own_rows(result, rows):
    source = External.from_fit(result)
    model = CMLRegressor(result.model.formula, external=source).fit(rows)
    np.testing.assert_allclose(model.predict(rows), result.fittedvalues, atol=1e-5)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    "right",
    [
        "band + third",
        "C(whole) * b",
        "I((a > 50) | (b > 30)) + I(1 * (a > 60) + (b > 35))",
        "s:C(k) + flag * a",
        "0 + s + s:a + np.log(single)",
        "s / a + C(k, Treatment(2))",
        "bs(a, knots=[40, 60], lower_bound=18, upper_bound=82)",
    ],
)
def test_the_same_meaning_is_read(right):
    assert_agrees_with_its_own_rows(smf.ols(f"y ~ {right}", DATA).fit(), DATA)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I((a > 50) + (b > 30))",
        "y ~ I(flag + (b > 30))",
        "y ~ I(k & 2)",
        "y ~ I(small ** 2)",
        "I(1.0 * ((a > 50) + (b > 30))) ~ y",
        "I(k ^ 2) ~ a",
    ],
)
def test_another_meaning_is_refused(formula):
    result = smf.ols(formula, DATA).fit()
    with pytest.raises(ValueError, match="does not give the columns that were fitted"):
        External.from_fit(result)


def test_knots_out_of_order_are_read_only_if_the_fit_sorted_them(engine):
    result = smf.ols("y ~ bs(a, knots=[60, 40], lower_bound=18, upper_bound=82)", DATA).fit()
    if engine == "patsy":
        assert_agrees_with_its_own_rows(result, DATA)
    else:
        with pytest.raises(ValueError, match="differs in"):
            External.from_fit(result)


@pytest.mark.usefixtures("engine")
def test_the_check_uses_the_rows_that_were_fitted():
    gaps = DATA.assign(a=DATA.a.where(DATA.k > 0)).iloc[::-1]
    assert_agrees_with_its_own_rows(smf.ols("y ~ a + s", gaps).fit(), gaps.dropna())
    assert External.from_fit(smf.ols("y ~ a", gaps, subset=gaps.flag).fit()).n == gaps.a[gaps.flag].count()


def test_rows_with_one_label_are_told_apart():
    gaps = DATA.assign(a=DATA.a.where(DATA.k > 0)).set_index("s")
    assert External.from_fit(smf.ols("y ~ a", gaps).fit()).n == gaps.a.count()


def test_a_fit_that_lost_a_column_or_its_rows_is_refused():
    with pytest.raises(ValueError, match="no column for 'b'"):
        External.from_fit(smf.ols("y ~ a + b", DATA, drop_cols=["b"]).fit())
    result = smf.ols("y ~ a", DATA).fit()
    result.remove_data()
    with pytest.raises(ValueError, match="data were removed"):
        External.from_fit(result)


def test_bands_are_matched_as_r_prints_them():
    def fit(*names):
        source = External("y ~ whole", dict(zip(names, [0.1, 0.3], strict=True)), n=5000)
        return CMLRegressor("y ~ whole + b", external=source).fit(DATA).params_

    np.testing.assert_allclose(fit("whole(40,60]", "whole(60,100]"), fit("whole[T.(40, 60]]", "whole[T.(60, 100]]"))
    with pytest.raises(ValueError, match="Unknown term"):
        fit("whole[40,60)", "whole[60,100)")


def test_a_stored_source_with_the_main_effect_that_in_once_added_still_opens():
    stored = json.loads(External.from_data("y ~ b / a", DATA).to_json()) | {"formula": "y ~ a %in% b"}
    source = External.from_json(json.dumps(stored))
    with pytest.raises(ValueError, match="Unknown term 'b'"):
        CMLRegressor("y ~ a * b", external=source).fit(DATA)
