"""Estimate the effect of measured BMI in a validation sub-study of a survey that has only the self-reported kind."""

import pandas as pd

import borrowfit as bf

people = bf.datasets.load_nhanes()
substudy, survey = people[:400], people[400:]  # as if only `substudy` had been weighed

# The sub-study was drawn from the survey's own population, so the source can be trusted in full.
published = bf.External.from_data(
    "diabetes ~ age + bmi_reported", survey, family="binomial", same_population=True, name="survey"
)

# `proxies` asserts that what people report says nothing more about diabetes once their measured BMI is known.
formula = "diabetes ~ age + bmi"
models = {
    "sub-study alone": bf.CMLRegressor(formula, family="binomial"),
    "constrained likelihood": bf.CMLRegressor(formula, family="binomial", external=published, proxies=["bmi_reported"]),
    # Generalised regression does without that assumption.
    "generalised regression": bf.CMLRegressor(formula, family="binomial", external=published, method="gr"),
}
rows = {name: model.fit(substudy).summary(exponentiate=True).loc["bmi"] for name, model in models.items()}
rows["everyone measured"] = (
    bf.CMLRegressor(formula, family="binomial").fit(people).summary(exponentiate=True).loc["bmi"]
)

print("Odds ratio of diabetes for each kg/m² of measured BMI")
print(pd.DataFrame(rows).T[["estimate", "lower", "upper"]].round(3))
