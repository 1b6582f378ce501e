import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import borrowfit as bf

MAKERS = pytest.mark.parametrize("make", [bf.datasets.make_missing_covariate, bf.datasets.make_mismeasured_covariate])


@MAKERS
def test_a_large_sample_recovers_the_stated_truth(make):
    study = make(100_000, random_state=0)
    for formula, coef in [(study.formula, study.coef), (study.external.formula, study.external.coef)]:
        fit = smf.logit(formula, study.data).fit(disp=0)
        assert np.all(np.abs(fit.params - coef) < 3.5 * fit.bse)
    assert study.data.y.mean() == pytest.approx(study.prevalence, abs=0.004)
    assert study.data.x.corr(study.data.z) == pytest.approx(0.3, abs=0.01)


@MAKERS
def test_sampling_on_the_outcome_moves_only_the_intercept(make):
    study = make(40_001, design="case-control", random_state=0)
    assert study.data.y.value_counts().to_dict() == {0: 20_001, 1: 20_000}
    fit = smf.logit(study.formula, study.data).fit(disp=0)
    moved = np.log(study.prevalence / (1 - study.prevalence)) * (study.coef.index == "Intercept")
    assert np.all(np.abs(fit.params + moved - study.coef) < 3.5 * fit.bse)


@MAKERS
def test_a_seed_fixes_the_sample(make):
    pd.testing.assert_frame_equal(make(50, random_state=1).data, make(50, random_state=1).data)


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 10.5}, {"design": "cohort"}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} "):
        bf.datasets.make_missing_covariate(**options)
