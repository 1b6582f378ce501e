"""One of each kind of fit, and small data for it, for the tests that hold for them all."""

import numpy as np
import pandas as pd
from sklearn.base import clone

import borrowfit as bf

CONTINUOUS, BINARY = "y ~ age + waist + site", "event ~ age + waist + site"
# Each estimator, with the formula of its source.
ESTIMATORS = {
    "kernel": (bf.KernelRegressor(CONTINUOUS), None),
    "adaptive": (bf.CKRegressor(CONTINUOUS), "y ~ age + site"),
    "adaptive, binary": (bf.CKRegressor(BINARY), "event ~ age"),
    "two-step alone": (bf.CKRegressor(CONTINUOUS, method="two-step"), None),
    "two-step": (bf.CKRegressor(CONTINUOUS, method="two-step"), "y ~ age + site"),
    "glm": (bf.CMLRegressor(CONTINUOUS), None),
    "cml": (bf.CMLRegressor(CONTINUOUS), "y ~ age + site"),
    "cml, binary": (bf.CMLRegressor(BINARY, family="binomial"), "event ~ age"),
}


def people(n, seed):
    """Ages and waists are whole numbers, which every numeric type holds exactly."""
    rng = np.random.default_rng(seed)
    age, site = rng.integers(20, 80, n), rng.integers(3, size=n)
    waist = np.round(75 + age / 4 + rng.normal(0, 8, n))
    mean = (age - 50) / 25 + np.sin((waist - 88) / 10) + site / 2 - 0.5
    columns = {"age": age.astype(float), "waist": waist, "site": np.array(["north", "south", "west"])[site]}
    return pd.DataFrame(columns | {"y": mean + rng.normal(0, 0.5, n), "event": 1 * (rng.logistic(size=n) < mean)})


def unfitted(name, survey):
    model, formula = ESTIMATORS[name]
    if formula is None:
        return clone(model)
    source = bf.External.from_data(formula, survey, family="binomial" if "binary" in name else "gaussian")
    return clone(model).set_params(external=source)


def fitted(name, study, survey):
    return unfitted(name, survey).fit(study)


def answers(model, rows):
    return model.predict_ci(rows).assign(prediction=model.predict(rows))
