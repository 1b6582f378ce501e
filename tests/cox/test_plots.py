import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn import limits_of
from followed import followed
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import borrowfit as bf
from borrowfit import _estimator

matplotlib.use("Agg")
STUDY, SURV = followed(120), "Surv(time, event)"
PAPER = bf.External.from_data(f"{SURV} ~ age", followed(1500, seed=1), family="cox")
OVERALL = bf.External.from_survival(SURV, {2: 0.68, 5: 0.43}, n=3000, name="$a$")
BY_SEX = bf.External.from_survival(SURV, {"female": {2: 0.75}, "male": {2: 0.6}}, by="sex", n=3000)
BY_AGE = bf.External.from_survival(SURV, {0: {2: 0.75}, 60: {2: 0.6}}, by="age", bins=[0, 60, 200], n=3000)
PERSON = {"age": 65, "marker": 0.5, "sex": "male"}


def fit(terms="age + marker + sex", frame=STUDY, **options):
    return bf.CoxRegressor(f"{SURV} ~ {terms}", on_conflict="keep", **options).fit(frame)


MODEL = fit(external=PAPER)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def steps(ax):
    return [line for line in ax.lines if line.get_drawstyle() == "steps-post"]


def dots(ax):
    return [line.get_xydata().tolist() for line in ax.lines if line.get_marker() != "None" and len(line.get_xdata())]


def test_it_draws_the_fit_and_the_study_alone_at_every_event():
    ax, row = bf.plots.survival(MODEL, at=PERSON), pd.DataFrame([PERSON])
    for line, model in zip(steps(ax), (MODEL, fit()), strict=True):
        assert_allclose(line.get_xdata(), [0, *np.sort(STUDY.time[STUDY.event == 1]), STUDY.time.max()])
        assert_allclose(line.get_ydata(), model.predict_survival(row, line.get_xdata()).iloc[0])
    assert [text.get_text() for text in ax.get_legend().texts] == ["with external information", "study alone"]


def test_the_band_is_that_of_predict_risk_from_few_passes(monkeypatch):
    model, asked, predict_risk = fit(frame=followed(1000)), [], bf.CoxRegressor.predict_risk

    def counted(*args, **options):
        asked.append(args[2])
        return predict_risk(*args, **options)

    monkeypatch.setattr(bf.CoxRegressor, "predict_risk", counted)
    ax = bf.plots.survival(model, at=PERSON, risk=True, level=0.9)
    assert 50 < len(asked) <= 60
    corners, times = ax.collections[0].get_paths()[0].vertices, steps(ax)[0].get_xdata()
    for time in times[1::23]:
        limits = predict_risk(model, pd.DataFrame([PERSON]), time, 0.9).iloc[0]
        for limit in limits[["lower", "upper"]]:
            assert np.abs(corners[corners[:, 0] == time, 1] - limit).min() < (1e-12 if time in asked else 1e-3)


def test_an_average_is_weighted_within_each_group():
    model = fit(weights="w")
    ax = bf.plots.survival(model, average=True, by="sex", level=None)
    for line, (sex, rows) in zip(steps(ax), STUDY.groupby("sex"), strict=True):
        assert line.get_label() == f"sex = {sex}"
        assert_allclose(line.get_ydata(), np.average(model.predict_survival(rows, line.get_xdata()), 0, rows.w))


@pytest.mark.parametrize(
    ("terms", "source", "options", "expected"),
    [
        ("age + sex", OVERALL, {}, []),
        ("age + sex", OVERALL, {"average": True}, [[[2, 0.68], [5, 0.43]]]),
        ("age + sex", OVERALL, {"average": True, "at": {"age": 60}}, []),
        ("1", OVERALL, {"risk": True}, [[[2, 1 - 0.68], [5, 1 - 0.43]]]),
        ("age + sex", BY_SEX, {"average": True}, []),
        ("age + sex", BY_SEX, {"average": True, "at": {"sex": "male"}}, []),
        ("age", BY_SEX, {"average": True, "by": "sex"}, [[[2, 0.75]], [[2, 0.6]]]),
        ("age", BY_AGE, {"average": True, "by": "age"}, [[[2, 0.75]], [[2, 0.6]]]),
        ("strata(sex)", BY_SEX, {"at": {"sex": "male"}}, [[[2, 0.6]]]),
        ("1", BY_SEX, {}, []),
    ],
)
def test_a_registry_appears_only_beside_the_same_people(terms, source, options, expected):
    assert dots(bf.plots.survival(fit(terms, external=source), level=None, **options)) == expected


def test_each_stratum_is_drawn_to_its_own_end():
    model = fit("age + strata(site) + offset(marker)")
    lines = steps(bf.plots.survival(model, level=None))
    assert [line.get_label() for line in lines] == ["site = 1", "site = 2", "site = 3"]
    assert [line.get_xdata()[-1] for line in lines] == STUDY.groupby("site").time.max().tolist()
    assert len(steps(bf.plots.survival(model, at={"site": [1, 3]}, level=None))) == 2
    (line,) = steps(bf.plots.survival(model, average=True, level=None))
    assert line.get_xdata()[-1] == STUDY.groupby("site").time.max().min()


def test_a_typical_person_is_in_a_stratum_that_exists():
    frame = STUDY.assign(a=np.repeat([0, 0, 1, 2], 30), b=np.repeat([1, 2, 0, 0], 30))
    assert "a = 0, b = 1" in bf.plots.curve(fit("age + strata(a, b)", frame), "age", time=2).get_title()


@pytest.mark.parametrize(
    "y", [STUDY[["time", "event"]].to_numpy(), STUDY[["event", "time"]].astype({"event": bool}).to_records(index=False)]
)
def test_a_fit_without_a_formula_is_drawn_from_its_rows_or_from_data(y, monkeypatch):
    model, x = bf.CoxRegressor(external=PAPER, on_conflict="keep"), STUDY[list(PERSON)]
    expected = [line.get_xydata() for line in steps(bf.plots.survival(MODEL, level=None))]
    kept = bf.plots.survival(model.fit(x, y), level=None)
    monkeypatch.setattr(_estimator, "_MOST_KEPT_ROWS", 10)
    for ax in (kept, bf.plots.survival(model.fit(x, y), level=None, data=STUDY)):
        assert_allclose([line.get_xydata() for line in steps(ax)], expected)
        assert ax.get_xlabel() == "time"


def test_other_plots_draw_a_risk_or_a_hazard_ratio():
    ax = bf.plots.curve(MODEL, "age", at={"marker": 0.5, "sex": "male"}, time=3)
    rows = pd.DataFrame(PERSON | {"age": ax.lines[0].get_xdata()})
    assert_allclose(ax.lines[0].get_ydata(), MODEL.predict_risk(rows, 3).estimate)
    assert ax.get_ylabel() == bf.plots.surface(MODEL, time=3).figure.axes[1].get_ylabel() == "risk by time = 3"
    line = bf.plots.sensitivity(MODEL, at=PERSON, time=3, heterogeneity=[0]).lines[0]
    assert_allclose(line.get_ydata(), MODEL.predict_risk(pd.DataFrame([PERSON]), 3).estimate)
    assert bf.plots.sensitivity(MODEL, heterogeneity=[0]).get_ylabel() == "log hazard ratio of age"
    assert bf.plots.forest(MODEL, exponentiate=True).get_xlabel() == "hazard ratio and 95% interval"
    assert [label.get_text() for label in bf.plots.compatibility(MODEL).get_yticklabels()] == ["age"]


def test_a_reference_without_a_time_gives_hazard_ratios():
    ax = bf.plots.curve(MODEL, "age", reference=60)
    for model, line, band in zip((MODEL, fit()), ax.lines, ax.collections, strict=False):
        expected = model.contrast({"age": line.get_xdata()[0] - 60}, exponentiate=True)
        assert_allclose([line.get_ydata()[0], *limits_of(band)[0]], expected[["estimate", "lower", "upper"]], 1e-6)
    assert ax.get_ylabel() == "hazard ratio"


def test_an_average_s_band_has_its_own_variance():
    model = fit(weights="w")
    ax = bf.plots.survival(model, average=True, risk=True)
    corners, time = ax.collections[0].get_paths()[0].vertices, steps(ax)[0].get_xdata()[-1]
    (risk,), ((variance,),), _ = model._averages([{}], time=time)
    for limit in expit(logit(risk) + np.array([-1, 1]) * 1.959964 * np.sqrt(variance) / (risk * (1 - risk))):
        assert np.abs(corners[corners[:, 0] == time, 1] - limit).min() < 1e-3


def test_text_stays_text_and_a_title_stays_over_its_panel():
    frame = STUDY.assign(sex=STUDY.sex + r" $\no$")
    figure, (ax, _) = plt.subplots(1, 2, layout="constrained")
    bf.plots.survival(fit("age + marker + sex + w + site", frame), label=r"$\no$", level=None, ax=ax)
    figure.canvas.draw()
    assert ax.title.get_window_extent().width < 1.1 * ax.bbox.width
    ax = bf.plots.survival(fit(external=OVERALL), average=True, level=None)
    assert ax.get_legend().texts[-1].get_text() == r"\$a\$"


def split_rows():
    early, late = STUDY.assign(start=0, time=STUDY.time / 2, event=0), STUDY.assign(start=STUDY.time / 2)
    return bf.CoxRegressor("Surv(start, time, event) ~ age", cluster="index").fit(
        pd.concat([early, late]).reset_index()
    )


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: bf.plots.curve(MODEL), "time="),
        (lambda: bf.plots.curve(MODEL, reference=60, scale="difference"), "Pass time="),
        (lambda: bf.plots.curve(fit("age + strata(site)"), "site", reference=1), "no coefficient"),
        (lambda: bf.plots.surface(MODEL), "time="),
        (lambda: bf.plots.sensitivity(MODEL, at=PERSON), "time="),
        (lambda: bf.plots.curve(MODEL, time=50), "beyond follow-up"),
        (lambda: bf.plots.curve(bf.CMLRegressor("age ~ marker").fit(STUDY), time=1), "only to a CoxRegressor"),
        (lambda: bf.plots.survival(bf.CMLRegressor("age ~ marker").fit(STUDY)), "needs a CoxRegressor"),
        (lambda: bf.plots.survival(MODEL, at={"height": 1}), "no covariate"),
        (lambda: bf.plots.survival(MODEL, at={"age": []}), "no value"),
        (lambda: bf.plots.survival(MODEL, by="sex"), "average=True"),
        (lambda: bf.plots.survival(MODEL, average=True, by="age"), "120 groups"),
        (lambda: bf.plots.survival(MODEL, average=True, by="sex", at=PERSON), "cannot fix"),
        (lambda: bf.plots.survival(split_rows(), average=True), "several rows"),
        (lambda: bf.plots.forest(fit("1")), "no coefficients"),
    ],
)
def test_a_refusal_says_why(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
