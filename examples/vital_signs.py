"""The two-step method on NHANES: 32 people, five covariates, and a survey that measured only three of them."""

import warnings

import pandas as pd
from sklearn.compose import make_column_transformer

import borrowfit as bf

shared, extra = ["age", "bmi", "cholesterol"], ["hba1c", "hdl"]
people = bf.datasets.load_nhanes()
study, survey = people[:32], people[32:][["sbp", *shared]]

# 32 rows cannot fill five dimensions, so SAVE turns the three shared covariates into one index, X.
reducer = make_column_transformer((bf.SAVE(n_slices=4), shared), remainder="passthrough")
save = bf.SAVE(n_slices=4).fit(study[shared], study["sbp"])
index = " + ".join(f"{weight:.6f} * {name}" for weight, name in zip(save.directions_[0], shared, strict=True))
print(f"X = {index}, with {save.eigenvalues_[0] / save.eigenvalues_.sum():.0%} of SAVE's eigenvalues")

# Both constraints have g = (1, X). The second holds even if X is distributed otherwise in the survey.
line = bf.External.from_data(f"sbp ~ I({index})", survey)
curve = bf.KernelRegressor(f"sbp ~ I({index})").fit(survey)
predictor = bf.External.from_predictor(f"sbp ~ I({index})", curve, n=len(survey))

formula = "sbp ~ " + " + ".join(shared + extra)
options = {"transformer": reducer, "cv": bf.RepeatedSubsampling(100, 3), "bandwidth": "cv-common"}
models = {
    "borrows a line": bf.CKRegressor(formula, external=line, method="two-step", **options),
    "borrows a curve": bf.CKRegressor(formula, external=predictor, method="two-step", **options),
    "study alone": bf.KernelRegressor(formula, **options),
}
quartiles = study[shared + extra].quantile([0.25, 0.5, 0.75])
intervals = {}
for name, model in models.items():
    # With so few rows the best window may be the widest.
    with warnings.catch_warnings(action="ignore", category=bf.BandwidthWarning):
        model.fit(study)
    intervals[name] = model.predict_ci(quartiles, method="undersmooth", c_b=0.8, variance="constant")

table = pd.concat(intervals, names=["method", "quantile"]).swaplevel().sort_index()
print(table.assign(length=table["upper"] - table["lower"]).round(2))
