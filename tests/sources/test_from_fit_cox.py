"""Cox models that statsmodels and lifelines fitted, against our own fit to the same rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import borrowfit as bf


def cohort(n, seed):
    rng = np.random.default_rng(seed)
    x, arm = rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    death, loss = rng.exponential(np.exp(-0.5 * x - 0.4 * (arm == "b"))), rng.uniform(0.5, 3, n)
    time = np.minimum(death, loss)
    columns = {"x": x, "arm": arm, "site": rng.integers(2, size=n), "time": time, "dead": 1 * (death < loss)}
    return pd.DataFrame(columns | {"entry": time * rng.uniform(0, 0.3, n), "id": np.arange(n)})


ROWS, STUDY = cohort(200, 0), cohort(150, 1)
PLAIN, FULL = "Surv(time, dead) ~ x + arm", "Surv(entry, time, dead) ~ x + arm + strata(site)"


@pytest.fixture
def lifelines():
    # Its releases cap pandas, so it is no dependency of the tests.
    return pytest.importorskip("lifelines")


def check(source, formula, se, rows=ROWS):
    own = bf.External.from_data(formula, rows, family="cox")
    assert source.formula == formula
    np.testing.assert_allclose(np.sort(source.coef), np.sort(own.coef), atol=1e-4)
    np.testing.assert_allclose(source.se, se)
    assert f"n={len(rows)}, events={rows.dead.sum()}, follow_up={rows.time.max():g}" in " ".join(repr(source).split())
    assert bf.External.from_json(source.to_json()) == source
    bf.CoxRegressor(formula, external=source).fit(STUDY)


@pytest.mark.parametrize(("formula", "options"), [(PLAIN, {}), (FULL, {"entry": "entry", "strata": "site"})])
def test_phreg(formula, options):
    fit = smf.phreg("time ~ x + arm", ROWS, status="dead", **options).fit()
    check(bf.External.from_fit(fit), formula, fit.bse)


def test_phreg_with_missing_rows_and_groups():
    rows = ROWS.assign(x=ROWS.x.mask(ROWS.id < 5))
    fit = smf.phreg("time ~ x + arm", rows, status="dead").fit(groups=ROWS.id[5:] // 4)
    check(bf.External.from_fit(fit), PLAIN, fit.bse, rows.dropna())


def test_follow_up_may_be_overruled():
    fit = smf.phreg("time ~ x", ROWS, status="dead").fit()
    assert "follow_up=2)" in repr(bf.External.from_fit(fit, follow_up=2))
    with pytest.raises(TypeError, match="reads events"):
        bf.External.from_fit(fit, events=2)


def phreg(formula="time ~ x", rows=ROWS, **options):
    return smf.phreg(formula, rows, **{"status": "dead"} | options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: phreg().fit_regularized(alpha=0.1), "penalised"),
        (lambda: phreg().fit_regularized(alpha=0.1, refit=True), "penalised"),
        (lambda: phreg(offset="entry").fit(), "offset"),
        (lambda: phreg().fit(method="nm", maxiter=1), "converge"),
        (lambda: phreg("time ~ x + I(1 - dead)").fit(), "converge"),
        (lambda: phreg(status=1 - ROWS.dead).fit(), "no column"),
        (lambda: phreg(rows=ROWS.assign(died=ROWS.dead)).fit(), "any of the columns"),
        (lambda: phreg("time ~ I(site ^ 2)").fit(), "XOR"),
        (lambda: type(phreg())(ROWS.time, ROWS[["x"]], ROWS.dead).fit(), "without a formula.*family='cox'"),
    ],
)
def test_phreg_refused(fit, message):
    result = fit()
    with pytest.raises(ValueError, match=message):
        bf.External.from_fit(result)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (PLAIN, {}),
        (PLAIN, {"robust": True}),
        (PLAIN, {"cluster_col": "id"}),
        (FULL, {"entry_col": "entry", "strata": "site"}),
    ],
)
def test_lifelines(lifelines, formula, options):
    fit = lifelines.CoxPHFitter().fit(ROWS, "time", "dead", formula="x + arm", **options)
    check(bf.External.from_fit(fit), formula, fit.standard_errors_)


def test_lifelines_without_a_formula(lifelines):
    def renamed(rows):
        return rows[["time", "dead", "x"]].assign(**{"arm b": rows.arm == "b"})

    source = bf.External.from_fit(lifelines.CoxPHFitter().fit(renamed(ROWS), "time", "dead"))
    assert source.formula == "Surv(time, dead) ~ x + `arm b`"
    bf.CoxRegressor(source.formula, external=source).fit(renamed(STUDY))


def test_lifelines_counts_people_by_their_weights(lifelines):
    fit = lifelines.CoxPHFitter().fit(ROWS.assign(w=2), "time", "dead", formula="x", weights_col="w")
    assert f"n=400, events={2 * ROWS.dead.sum()}" in repr(bf.External.from_fit(fit))


def test_lifelines_intervals(lifelines):
    middle = (ROWS.entry + ROWS.time) / 2
    split = pd.concat([ROWS.assign(time=middle, dead=0), ROWS.assign(entry=middle)])
    options = {"id_col": "id", "strata": "site", "formula": "x + arm"}
    fit = lifelines.CoxTimeVaryingFitter().fit(split, "dead", "entry", "time", **options)
    check(bf.External.from_fit(fit), FULL, fit.standard_errors_)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"penalizer": 0.1}, {}, "penalised"),
        ({"baseline_estimation_method": "piecewise", "breakpoints": [1]}, {}, "parametric baseline"),
        ({}, {"weights_col": "time2"}, "weighted"),
        ({}, {"event_col": None}, "no event column"),
        ({}, {"formula": "center(x)"}, "depends on the fit's rows"),
        ({}, {"formula": "bs(center(x), df=4)"}, "depends on the fit's rows"),
        ({}, {"formula": "bs(x, knots=[1, 0])"}, "out of order"),
        ({}, {"formula": "I(site ^ 2)"}, "may not mean"),
        ({}, {"formula": "I((x > 0) + (x > 1))"}, "may not mean"),
        ({}, {"formula": "x + alive"}, "converge"),
    ],
)
def test_lifelines_refused(lifelines, settings, options, message):
    rows, options = ROWS.assign(time2=ROWS.time, alive=1 - ROWS.dead), {"event_col": "dead", "formula": "x"} | options
    fit = lifelines.CoxPHFitter(**settings).fit(rows, "time", **options)
    with pytest.raises(ValueError, match=message):
        bf.External.from_fit(fit)


def test_lifelines_other_fitters(lifelines):
    with pytest.raises(ValueError, match="not been fitted"):
        bf.External.from_fit(lifelines.CoxPHFitter())
    with pytest.raises(ValueError, match="from_survival"):
        bf.External.from_fit(lifelines.KaplanMeierFitter().fit(ROWS.time, ROWS.dead))
