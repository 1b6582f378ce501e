"""Fit two models to a small study, each borrowing a summary of a larger survey."""

import borrowfit as bf

people = bf.datasets.load_nhanes()
study, survey = people[:400], people[400:]  # as if only `study` had measured waist

# By default a source is trusted in part, since its people may differ from yours. The summary says how far.
published = bf.External.from_data("sbp ~ age", survey)
ck = bf.CKRegressor("sbp ~ age + waist", external=published).fit(study)
print(ck.predict_ci(study[:5]))

registry = bf.External.from_data("diabetes ~ age + sex", survey, family="binomial")
cml = bf.CMLRegressor("diabetes ~ age + sex + waist", family="binomial", external=registry).fit(study)
print(cml.summary(exponentiate=True))
