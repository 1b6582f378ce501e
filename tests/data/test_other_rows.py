"""One person's prediction never depends on who else is in the frame."""

import pickle

import numpy as np
import pandas as pd
import pytest

import borrowfit as bf
from borrowfit._data import DesignSpec, as_table, parse_formula

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"age": RNG.uniform(20, 80, 80), "body mass": RNG.normal(27, 4, 80), "id": np.arange(80)})
DATA = DATA.assign(s=RNG.choice(["a", "b", "c"], 80), y=DATA.age / 20 + RNG.normal(size=80))
DATA = DATA.assign(years=DATA.age.astype(np.int8), flag=RNG.random(80) < 0.5)
AGE, MASS = DATA.age, DATA["body mass"]

VALUES = {
    "I(age - age.mean())": AGE - AGE.mean(),
    "I((age - np.mean(age)) / np.std(age))": (AGE - AGE.mean()) / AGE.std(ddof=0),
    "{(age - min(age)) / (age.max() - age.min())}": (AGE - AGE.min()) / np.ptp(AGE),
    "I(`body mass` > `body mass`.median())": MASS.gt(MASS.median()),
    "I(Q('body mass') - Q('body mass').mean())": MASS - MASS.mean(),
    "I(age.clip(upper=age.quantile(0.95)))": AGE.clip(upper=AGE.quantile(0.95)),
    "np.digitize(age, np.percentile(age, [25, 75]))": np.digitize(AGE, np.percentile(AGE, [25, 75])),
    "np.tanh(age / age[s == 'a'].mean())": np.tanh(AGE / AGE[DATA.s == "a"].mean()),
    "I(age / (age - age.mean()).abs().mean())": AGE / (AGE - AGE.mean()).abs().mean(),
    "I(center(age) / age.std())": (AGE - AGE.mean()) / AGE.std(),
    # These read one row at a time.
    "np.where(age > 50, `body mass`, 0)": np.where(AGE > 50, MASS, 0),
    "np.max([age, 2 * `body mass`], axis=0)": np.maximum(AGE, 2 * MASS),
    "I(s.map({'a': 1, 'b': 2, 'c': 4}))": DATA.s.map({"a": 1, "b": 2, "c": 4}),
    "I(s.isin(['a', 'b']) + flag)": DATA.s.isin(["a", "b"]).astype(int) + DATA.flag,
    "I(age.astype(int))": np.floor(AGE),
    "np.square(years)": np.floor(AGE) ** 2,
}
REFUSED = [
    "I(age.rank())",
    "I(age.cumsum())",
    "I(age.shift(1).fillna(0))",
    "lag(age)",
    "I(age - age.iloc[0])",
    "I(age / len(age))",
    "np.sort(age)",
    "I(age - age.groupby(s).transform('mean'))",
    "I(age.groupby(id).transform('mean'))",
    "I(age.rolling(3, min_periods=1).mean())",
    "I(age.clip(upper=age.nlargest(2).iloc[-1]))",
    "I(s.factorize()[0])",
    "scale(age.rank())",
    "C(age.rank() > 40)",
]


@pytest.mark.parametrize("term", VALUES)
def test_a_term_keeps_its_fitted_values_in_any_frame(term):
    spec = pickle.loads(pickle.dumps(DesignSpec.learn(parse_formula(f"0 + {term}"), as_table(DATA))))
    assert spec.names == (parse_formula(term).factors[0].name,)
    for rows in (slice(None), slice(7, 8), slice(None, 30, -3)):
        np.testing.assert_allclose(spec.matrix(as_table(DATA[rows]))[:, 0], np.asarray(VALUES[term], float)[rows])


@pytest.mark.parametrize("term", REFUSED)
def test_other_uses_of_other_rows_are_refused(term):
    with pytest.raises(ValueError, match="depends on other rows"):
        bf.CMLRegressor(f"y ~ {term}").fit(DATA)


@pytest.mark.parametrize("estimator", [bf.CMLRegressor, bf.KernelRegressor])
def test_estimators_freeze_or_refuse(estimator):
    model = estimator("y ~ I(age - age.mean()) + C(`body mass` > median(`body mass`))").fit(DATA)
    by_hand = DATA.assign(centred=AGE - AGE.mean(), heavy=MASS.gt(MASS.median()))
    expected = estimator("y ~ centred + C(heavy)").fit(by_hand).predict(by_hand)
    np.testing.assert_allclose(model.predict(DATA[3:4]), expected[3:4], rtol=1e-6)
    for formula in ("y ~ I(age.rank())", "I(y - y.mean()) ~ age", "scale(y) ~ age", "I(y > median(y)) ~ age"):
        with pytest.raises(ValueError, match="depends on other rows"):
            estimator(formula).fit(DATA)


def test_a_row_wise_response_is_read():
    expected = bf.CMLRegressor("y ~ age").fit(DATA.assign(y=np.arcsinh(DATA.y))).params_
    np.testing.assert_allclose(bf.CMLRegressor("np.arcsinh(y) ~ age").fit(DATA).params_, expected)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ pd.qcut(age, 4)", "Make the bands a column"),
        ("y ~ cut(age, 4)", "Make the bands a column"),
        ("cbind(id, years) ~ age", "repeat each row"),
        ("y ~ I(age[age > 50])", "Cannot compute"),
        ("y ~ I(age.mean())", "uses no column"),
        ("y ~ bs(age, knots=c(5, 50))", "knot outside its bounds"),
        ("y ~ bs(age, knots=5, Boundary.knots=c(10, 90))", "knot outside its bounds"),
        ("y ~ age %in% - s", "Cannot read"),
    ],
)
def test_refusals_say_what_to_do(formula, advice):
    with pytest.raises(ValueError, match=advice):
        bf.CMLRegressor(formula).fit(DATA)
