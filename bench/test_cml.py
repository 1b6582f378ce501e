"""Logistic CML with standard errors, against statsmodels' fit with no constraints."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit

import borrowfit as bf


def study(n, n_coefficients, seed):
    rng, p = np.random.default_rng(seed), n_coefficients - 1
    x = np.sqrt(0.7) * rng.normal(size=(n, p)) + np.sqrt(0.3) * rng.normal(size=(n, 1))
    return x, rng.binomial(1, expit(-1.6 + x.sum(axis=1) * 1.2 / p)).astype(float)


def as_frame(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def formula(n_coefficients):
    return "y ~ " + " + ".join(f"x{j}" for j in range(n_coefficients - 1))


def published(n, n_internal, n_external):
    """Given with its size alone, the slowest form: the fit must work out its covariance."""
    text = formula(n_external)
    fit = bf.External.from_data(text, as_frame(*study(n, n_internal, seed=1)), family="binomial")
    return bf.External(text, fit.coef, family="binomial", n=n)


@pytest.mark.parametrize(("n", "n_internal", "n_external"), [(10**6, 4, 2), (10**5, 20, 15)])
def test_arrays(compare, n, n_internal, n_external):
    x, y = study(n, n_internal, seed=0)
    design = sm.add_constant(x)
    model = bf.CMLRegressor(family="binomial", external=published(n, n_internal, n_external))
    compare(
        f"logistic CML, n = {n:,}, {n_internal} and {n_external} coefficients",
        lambda: model.fit(x, y).summary(),
        peer=("statsmodels Logit", lambda: sm.Logit(y, design).fit(disp=0).bse),
        speedup=2,
    )


def test_formula(compare):
    frame = as_frame(*study(1000, 4, seed=0))
    model = bf.CMLRegressor(formula(4), family="binomial", external=published(10_000, 4, 2))
    compare(
        "logistic CML by formula, n = 1,000",
        lambda: model.fit(frame).summary(),
        peer=("statsmodels logit", lambda: smf.logit(formula(4), frame).fit(disp=0).bse),
        at_most=3,
    )
