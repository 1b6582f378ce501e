import pickle

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest

import borrowfit as bf
from borrowfit._data import CovariateSpec, DesignSpec, Formula, as_table, parse_formula


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "a": rng.uniform(1, 2, 60),
        "body máss": rng.uniform(1, 2, 60),
        "b": rng.random(60) < 0.5,
        "s": rng.choice(["a", "b", "C"], 60),
        "t": rng.choice(["u", "v"], 60),
        "k": rng.integers(1, 4, 60),
        "o": pd.Categorical(rng.choice(["low", "high"], 60), ["low", "high"], ordered=True),
    }
    return pd.DataFrame(columns, index=rng.integers(0, 9, 60))


def design(text, data):
    table = as_table(data)
    spec = DesignSpec.learn(parse_formula(text), table)
    return spec, spec.matrix(table)


@pytest.mark.parametrize(
    "text",
    [
        "a * s + b + C(k) + o + C(b):a + I(a > 1.5)",
        "0 + s + s:a",
        "s:t",
        "s:t:o - 1",
        "a + s:t:a + t",
        "(a + s + t)**2",
        "s * t - s:t",
        "s / a",
        "`body máss` + np.log(`body máss`) + {a / 10} + I(s == 'b')",
        "C(s, contr.treatment('b')) * C(k, levels=[3, 1, 2])",
        "poly(a, 2) + bs(`body máss`, df=4):t + scale(k)",
        "C(s, contr.sum) * a",
        "1",
    ],
)
def test_design_agrees_with_formulaic_and_pickles(frame, text):
    expected = formulaic.model_matrix(text, frame.reset_index(drop=True))
    spec, matrix = design(text, frame)
    assert spec.names == tuple(expected.columns)
    assert matrix.flags.c_contiguous
    np.testing.assert_allclose(matrix, expected.to_numpy(float), atol=1e-14)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(spec)).matrix(as_table(frame[:2])), matrix[:2], atol=1e-14)


def test_containers_give_the_same_design(frame):
    frame = frame.drop(columns="o")
    spec, expected = design("a * s + b + C(k)", frame)
    for other in (
        frame.convert_dtypes(),
        frame.astype({"s": object, "b": object}),
        pl.DataFrame(frame.to_dict("list")),
    ):
        other_spec, matrix = design("a * s + b + C(k)", other)
        assert other_spec.names == spec.names
        np.testing.assert_array_equal(matrix, expected)


@pytest.mark.parametrize("text", ["s", "C(s, contr.sum)"])
def test_levels_are_matched_by_value(frame, text):
    spec, expected = design(text, frame.assign(s=pd.Categorical(frame.s, ["C", "a", "unused", "b"])))
    assert len(spec.names) == 3
    reordered = frame.assign(s=pd.Categorical(frame.s, ["b", "other", "a", "C"]))
    np.testing.assert_array_equal(spec.matrix(as_table(reordered)), expected)
    with pytest.raises(ValueError, match="unseen level"):
        spec.matrix(as_table(frame.assign(s="unused")))


def test_caret_is_a_power_with_its_precedence(frame):
    np.testing.assert_allclose(design("0 + I((a + k)^2 / 10)", frame)[1][:, 0], (frame.a + frame.k) ** 2 / 10)


def test_numbers_held_as_text_and_undefined_transforms_are_refused(frame):
    with pytest.raises(ValueError, match="numbers as text"):
        design("a", frame.astype({"a": str}))
    with pytest.raises(ValueError, match="NaN or infinite in 60 row"):
        design("log(a - 5)", frame)


def test_covariates_put_continuous_columns_first(frame):
    frame["o"] = frame.o.cat.set_categories(["low", "middle", "high"])
    table = as_table(frame)
    spec = CovariateSpec.learn(parse_formula("s + np.log(a) + C(k) + o + b + `body máss`"), table)
    assert spec.names == ("np.log(a)", "body máss", "s", "k", "o", "b")
    assert spec.positions == (1, 5, 0, 2, 3, 4)
    assert [(len(c.levels), c.ordered) for c in spec.categoricals] == [(3, False), (3, False), (3, True), (2, False)]
    codes = [frame.s.map({"C": 0, "a": 1, "b": 2}), frame.k - 1, 2 * (frame.o == "high"), frame.b]
    expected = np.column_stack([np.log(frame.a), frame["body máss"], *codes])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(spec)).matrix(table), expected)


def test_a_plain_array_is_copied_only_on_request():
    x = np.random.default_rng(0).normal(size=(10, 2))
    table = as_table(x)
    spec = CovariateSpec.learn(Formula.of_columns(table.names), table)
    assert spec.matrix(table) is x
    assert not np.shares_memory(spec.matrix(table, copy=True), x)
    assert spec.matrix(as_table(np.asfortranarray(x, dtype=np.float32))).flags.c_contiguous


@pytest.mark.parametrize(("text", "cause"), [("a * k", "interaction"), ("poly(a, 2)", "basis"), ("a - 1", "intercept")])
def test_covariates_refuse_linear_model_syntax(frame, text, cause):
    with pytest.raises(ValueError, match=cause):
        CovariateSpec.learn(parse_formula(text), as_table(frame))


@pytest.mark.parametrize("term", ["rcs(x, 4)", "ridge(x)", "s(x)"])
@pytest.mark.parametrize("unit", [1e150, 1e-150])
def test_units_whose_powers_overflow_are_refused(term, unit):
    with pytest.raises(ValueError, match="Change their units"):
        DesignSpec.learn(parse_formula(term), as_table({"x": np.arange(30) * unit}))


@pytest.mark.parametrize("unit", [1e160, 1e-170])
def test_units_whose_variances_overflow_are_refused(unit):
    rows = {"x": np.arange(30) * unit, "y": 1 + np.arange(30) * 7 % 11, "dead": np.ones(30)}
    for model in (bf.CMLRegressor("y ~ x"), bf.CoxRegressor("Surv(y, dead) ~ x")):
        with pytest.raises(ValueError, match="Change their units"):
            model.fit(rows)


@pytest.mark.filterwarnings("error")
def test_contrasts_ignore_a_category_that_no_row_has():
    spec = DesignSpec.learn(parse_formula("C(s, contr.sum)"), as_table({"s": ["a", "b"] * 3}))
    rows = pd.DataFrame({"s": pd.Categorical(["b", "a"], ["a", "b", "c"])})
    assert spec.matrix(as_table(rows)).tolist() == [[1, -1], [1, 1]]
