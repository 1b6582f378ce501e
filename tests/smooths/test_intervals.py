"""Intervals for an effect along a curve."""

import numpy as np
import pandas as pd
import pytest
from curved import RIGHT, model, people, source

import borrowfit as bf

ROWS, DOSES = people(), ({"lead": 1.0}, {"lead": 0.5})


def test_the_foot_of_a_sharp_bend_is_covered():
    rng, covered = np.random.default_rng(0), []
    for _ in range(80):
        lead = rng.lognormal(0, 0.6, 400)
        rows = pd.DataFrame({"lead": lead, "poisson": rng.poisson(1.4 * lead**0.35)})
        effect = model("poisson", "s(lead)").fit(rows).effect(*DOSES, "ratio")
        covered.append(effect.lower <= 2**0.35 <= effect.upper)
    # The fit's own covariance covers about three times in four.
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("term", ["sex", "m0"])
def test_a_term_beside_the_curves_has_the_summarys_interval(term):
    fit = model("gaussian", external=source("gaussian")).fit(ROWS)
    effect = fit.effect({term: 1}, {term: 0})
    assert effect.tolist() == pytest.approx(fit.summary().loc[term, effect.index].tolist())


def test_what_a_source_has_settled_is_not_shifted():
    paper = source("gaussian", "age + sex + log(lead) + I(log(lead) ** 2)", same_population=True)
    alone, both = (model("gaussian", external=each).fit(ROWS).effect(*DOSES) for each in (None, paper))
    shifts = [abs((effect.lower + effect.upper) / 2 - effect.estimate) for effect in (alone, both)]
    assert shifts[1] < 0.5 * shifts[0]
    assert both.se < alone.se
    assert both.lower < 0.5 * np.log(2) < both.upper


def test_a_pool_of_like_fits_has_their_interval():
    fits = [model("cox").fit(ROWS.assign(m2=ROWS.m2 + 1e-6 * k * ROWS.m1)) for k in range(2)]
    pooled, one = (each.effect(*DOSES, time=0.5) for each in (bf.pool(fits), fits[0]))
    assert pooled.tolist() == pytest.approx(one.tolist(), rel=1e-3)


def test_an_interval_holds_its_estimate_however_far_it_is_shifted():
    lead = np.random.default_rng(1).lognormal(0, 1, 300)
    fit = model("gaussian", "s(lead, k=40)").fit(pd.DataFrame({"lead": lead, "gaussian": 1.0 * (lead > 1)}))
    effects = pd.DataFrame([fit.effect({"lead": dose}, {"lead": 0.5}) for dose in np.linspace(0.6, 1.4, 9)])
    assert ((effects.lower <= effects.estimate) & (effects.estimate <= effects.upper)).all()


def test_a_curve_held_at_one_value_leaves_another_term_its_interval():
    fit = model("gaussian").fit(ROWS)
    effect = fit.effect({"sex": 1, "age": 50}, {"sex": 0, "age": 50})
    assert effect.tolist() == pytest.approx(fit.summary().loc["sex", effect.index].tolist())


@pytest.mark.parametrize("right", [RIGHT, "age + m2 + ns(lead, df=3)"])
@pytest.mark.parametrize(("family", "options"), [("binomial", {}), ("cox", {"time": 0.5})])
def test_a_risk_far_beyond_the_data_is_not_taken_as_known(family, options, right):
    """The curve runs to a risk of 1, where the δ method gave about 0.5 ± 0.1."""
    fits = [model(family, right).fit(ROWS.assign(m2=ROWS.m2 + 1e-6 * k * ROWS.m1)) for k in range(2)]
    for each in (fits[0], bf.pool(fits)):
        difference = each.effect({"lead": 30}, {"lead": 1}, **options)
        assert -1 <= difference.lower < 0 < difference.upper <= 1
        assert each.effect({"lead": 30}, {"lead": 1}, "ratio", **options).lower < 1
        assert each.effect({"lead": 30}, {"lead": 30}, **options).tolist() == pytest.approx([0] * 4, abs=1e-8)


def test_a_risk_difference_has_limits_that_it_could_reach():
    effect = model("binomial").fit(ROWS).effect({"lead": 10}, {"lead": 1})
    assert (effect.lower, effect.upper) == (-1, 1)
