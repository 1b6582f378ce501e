import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import borrowfit as bf

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.uniform(1, 5, (200, 4)), columns=["y", "age", "x", "z"])
DATA = DATA.assign(race=RNG.choice(["black", "other", "white"], 200), k=RNG.integers(0, 3, 200))
DATA["home town"] = RNG.choice(["p", "q", "r"], 200)


@pytest.mark.parametrize(
    ("right", "asked", "rest"),
    [
        ("age + I(age^2)", ["I(age^2)", "I(age**2)", " I( age ^ 2 )", "I(age * age)"], "age"),
        ("log(x) + z", ["log(x)", "np.log( x )"], "z"),
        ("bs(age,df=4) + z", ["bs(age,df=4)", "bs(age, df = 4)"], "z"),
        ("C(race,Treatment('white')) + z", ["C(race,Treatment('white'))", 'C(race, Treatment("white"))', "race"], "z"),
        ("C(race, Sum) + z", ["race", "C(race,Sum)"], "z"),
        ("race * I(x^2)", ["race:I(x^2)", "I(x ^ 2) : C(race)"], "race + I(x^2)"),
        ("race * x + z", ["race * x"], "z"),
        ("race:C(k) + z", ["race:C(k)", "k:race"], "z"),
        ("race + x %in% race", ["x %in% race"], "race"),
        ("`home town` + z", ["home town", "`home town`"], "z"),
        ("I(x - mean(x)) + z", ["I(x-mean(x))"], "z"),
        ("poly(x, 2, raw=T) + z", ["poly(x,2,raw=T)", "poly(x, 2, raw = TRUE)"], "z"),
    ],
)
def test_wald_test_takes_a_term_as_it_was_written(right, asked, rest):
    model = bf.CMLRegressor(f"y ~ {right}").fit(DATA)
    others = bf.CMLRegressor(f"y ~ {rest}").fit(DATA).params_.index
    expected = model.wald_test([name for name in model.params_.index if name not in others])
    for term in asked:
        assert model.wald_test(term) == expected


@pytest.mark.parametrize("term", ["I(x^3)", "x + absent", "y ~ x", "x +", "x:z", "1"])
def test_wald_test_refuses_a_term_that_the_model_lacks(term):
    with pytest.raises(ValueError, match="term"):
        bf.CMLRegressor("y ~ x + I(x^2) + z").fit(DATA).wald_test(term)


@pytest.mark.parametrize("right", ["cr(age, df=4)", "0 + cr(age, df=4)", "cc(age, df=4) + cr(x, df=3) * race"])
def test_cubic_splines_fit_as_in_statsmodels(right):
    expected = smf.ols(f"y ~ {right}", DATA).fit()
    model = bf.CMLRegressor(f"y ~ {right}").fit(DATA)
    np.testing.assert_allclose(model.predict(DATA[:5]), expected.fittedvalues[:5], rtol=1e-8)
