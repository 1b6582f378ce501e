import numpy as np
import pytest

import borrowfit as bf

PEOPLE = bf.datasets.load_nhanes()


@pytest.mark.parametrize("method", ["cml", "plugin"])
def test_two_case_control_sources_share_one_prevalence(method):
    selected, options = PEOPLE[1500:].groupby("diabetes").head(400), {"family": "binomial", "design": "case-control"}
    sources = [
        bf.External.from_data(f"diabetes ~ {term}", selected[half::2], same_population=True, **options)
        for half, term in enumerate(["age", "waist"])
    ]
    model = bf.CMLRegressor("diabetes ~ age + sex + waist", family="binomial", external=sources)
    exact, linear = (model.set_params(method=m).fit(PEOPLE[:500]).summary() for m in (method, "gr"))
    np.testing.assert_array_less(abs(exact.estimate - linear.estimate), exact.internal_se)
    assert method == "plugin" or (exact.variance_ratio[["age", "waist"]] < 0.7).all()
