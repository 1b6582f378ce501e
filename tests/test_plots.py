import doctest
import inspect
import re
import subprocess
import sys
import warnings

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn import curves, limits_of
from numpy.testing import assert_allclose

import borrowfit as bf
from borrowfit import _estimator

matplotlib.use("Agg")
PEOPLE = bf.datasets.load_nhanes()
STUDY, SURVEY = PEOPLE[:200], PEOPLE[200:]
LINE = bf.External.from_data("sbp ~ age", SURVEY)
REGISTRY = bf.External.from_data("diabetes ~ age + sex", SURVEY, family="binomial")
CK = bf.CKRegressor("sbp ~ age + waist + sex", external=LINE).fit(STUDY)
CML = bf.CMLRegressor("diabetes ~ age + sex + waist", family="binomial", external=REGISTRY).fit(STUDY)


@pytest.fixture(autouse=True)
def _close_figures():
    plt.close("all")  # Another module may have left some.
    yield
    plt.close("all")


@pytest.mark.parametrize("model", [CK, CML])
def test_a_curve_shows_the_fit_its_band_and_the_study_alone(model):
    given = plt.subplots()[1]
    ax = bf.plots.curve(model, "age", at={"waist": 90, "sex": "male"}, ax=given)
    (fit, alone, _), (band, own, rug) = ax.lines, ax.collections
    rows = pd.DataFrame({"age": fit.get_xdata(), "waist": 90, "sex": "male"})
    internal = type(model)(**model.get_params() | {"external": None}).fit(STUDY)
    assert ax is given
    np.testing.assert_allclose(fit.get_ydata(), model.predict(rows))
    np.testing.assert_allclose(alone.get_ydata(), internal.predict(rows))
    for shade, each in ((band, model), (own, internal)):
        assert_allclose(limits_of(shade), each.predict_ci(rows)[["lower", "upper"]])
    assert sorted(mark[0, 0] for mark in rug.get_segments()) == sorted(STUDY.age[STUDY.age >= rows.age.min()])


def test_a_curve_averages_over_the_rows_or_draws_each_value():
    line = bf.plots.curve(CML, "age", average=True).lines[0]
    assert line.get_ydata()[7] == pytest.approx(CML.predict(STUDY.assign(age=line.get_xdata()[7])).mean())
    ax = bf.plots.curve(CML, "sex", at={"waist": [80, 100]}, internal=False)
    assert [line.get_label() for line in ax.lines] == ["waist = 80", "waist = 100"]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["female", "male"]


def case_control():
    return bf.CMLRegressor("diabetes ~ age", family="binomial", design="case-control", prevalence=0.16).fit(STUDY)


def other_fits():
    x, y = STUDY[["age", "waist"]].to_numpy(), STUDY["sbp"].to_numpy()
    labelled = STUDY.assign(diabetes=STUDY["diabetes"].map({0: "no", 1: "yes"}))
    reported = bf.External.from_data("diabetes ~ bmi_reported", SURVEY, family="binomial")
    logistic = {"family": "binomial", "external": REGISTRY}
    return [
        lambda: bf.CKRegressor(external=bf.External("y ~ x0", LINE.coef.set_axis(["Intercept", "x0"]), n=4000)).fit(
            x, y
        ),
        lambda: bf.CKRegressor("sbp ~ age", external=LINE, method="two-step", bandwidth=0.5, cv=5).fit(STUDY),
        lambda: bf.KernelRegressor("sbp ~ np.log(age) + C(smoker)", kernel="gaussian4").fit(STUDY),
        lambda: bf.KernelRegressor("sbp ~ age + waist + bmi", transformer=bf.SIR()).fit(STUDY),
        lambda: bf.CMLRegressor(**logistic).fit(STUDY[["age", "sex"]], labelled["diabetes"]),
        lambda: bf.CMLRegressor("diabetes ~ age + sex", design="case-control", **logistic).fit(labelled),
        lambda: bf.CMLRegressor(family="binomial", external=reported, proxies=["bmi_reported"]).fit(
            STUDY[["bmi", "bmi_reported"]], STUDY["diabetes"]
        ),
        lambda: bf.CMLRegressor("smoker ~ age", family="poisson", offset="lead").fit(STUDY),
        lambda: bf.KernelRegressor().fit(STUDY[["age"]].set_axis([r"cost $\x$ é"], axis=1), y),
    ]


@pytest.mark.parametrize("fit", other_fits())
def test_every_kind_of_fit_has_a_curve(fit):
    ax = bf.plots.curve(fit())
    ax.figure.canvas.draw()
    assert all(np.isfinite(line.get_ydata()).all() and np.ptp(line.get_ydata()) > 0 for line in curves(ax))


def test_a_surface_spans_the_predictions():
    contours, rows = bf.plots.surface(CK, at={"sex": "male"}).collections
    middle = CK.predict(STUDY.assign(sex="male")).mean()
    assert contours.zmin < middle < contours.zmax
    assert sorted(rows.get_offsets()[:, 1]) == sorted(STUDY["waist"])


def test_a_forest_shows_both_estimates():
    table = CML.summary(0.9, exponentiate=True)[1:]
    borrowed, alone = bf.plots.forest(CML, exponentiate=True, level=0.9).containers
    np.testing.assert_allclose(borrowed[0].get_xdata().astype(float), table["estimate"])
    np.testing.assert_allclose(np.array(borrowed[2][0].get_segments())[:, :, 0], table[["lower", "upper"]])
    np.testing.assert_allclose(alone[0].get_xdata().astype(float), table["internal_estimate"])


def test_the_search_is_drawn_around_its_choice():
    model = bf.KernelRegressor("sbp ~ age", bandwidth="cv").fit(STUDY)
    errors, chosen = bf.plots.cv(model).lines
    assert errors.get_xdata()[np.argmin(errors.get_ydata())] == chosen.get_xdata()[0] == model.bandwidth_[0]


def test_a_released_term_is_marked():
    wrong = bf.External("sbp ~ age", LINE.coef + np.array([30, 0]), n=4000, name="survey")
    with warnings.catch_warnings(action="ignore", category=bf.ConflictWarning):
        model = bf.CKRegressor("sbp ~ age + waist + sex + smoker", external=wrong).fit(STUDY)
    marked = {line.get_label(): line.get_xdata() for line in bf.plots.compatibility(model).lines}
    assert marked["released"].tolist() == model.compatibility_.table.query("released")["z"].tolist()
    printed = repr(model.summary())
    assert max(map(len, printed.splitlines())) <= 80
    assert all(part in printed for part in ("'survey'", "(released)", "Compatibility: chi-square"))


@pytest.mark.parametrize(("model", "options"), [(CML, {"term": "age"}), (CML, {"at": {"age": 60}}), (CK, {})])
def test_sensitivity_runs_from_the_fit_to_the_study_alone(model, options):
    refitted, alone = (line.get_ydata() for line in curves(bf.plots.sensitivity(model, **options)))
    assert abs(refitted[-1] - alone[0]) < 0.2 * abs(refitted[0] - alone[0])
    if "term" in options:
        assert refitted[0] == pytest.approx(model.params_["age"])
    if model is CK:
        typical = {"age": [STUDY["age"].median()], "waist": STUDY["waist"].median(), "sex": STUDY["sex"].mode()}
        assert refitted[0] == pytest.approx(model.predict(typical)[0])
    assert model.external in (LINE, REGISTRY)


def test_a_large_fit_needs_its_rows_again(monkeypatch):
    monkeypatch.setattr(_estimator, "_MOST_KEPT_ROWS", 100)
    model = bf.CMLRegressor(**CML.get_params()).fit(STUDY)
    with pytest.raises(ValueError, match="data="):
        bf.plots.curve(model)
    for ours, usual in zip(bf.plots.curve(model, data=STUDY).lines, bf.plots.curve(CML).lines, strict=True):
        np.testing.assert_allclose(ours.get_ydata(), usual.get_ydata())


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: bf.plots.curve(CK, "height"), "no covariate 'height'"),
        (lambda: bf.plots.curve(CK, "age", at={"age": 3}), "on an axis"),
        (lambda: bf.plots.surface(CK, at={"sex": ["male", "female"]}), "one value"),
        (lambda: bf.plots.curve(CK, data=STUDY[["sbp", "age"]]), "no column 'waist'"),
        (lambda: bf.plots.curve(case_control(), average=True), "do not represent"),
        (lambda: bf.plots.sensitivity(case_control()), "known prevalence"),
        (lambda: bf.plots.sensitivity(CML, heterogeneity=0.1), "must be a list"),
        (lambda: bf.plots.forest(bf.CMLRegressor("sbp ~ age").fit(STUDY), exponentiate=True), "not logarithms"),
        (lambda: bf.plots.curve(bf.CKRegressor()), "not fitted"),
        (lambda: bf.plots.curve(STUDY), "fitted borrowfit regressor"),
        (lambda: bf.plots.surface(CK, "age", "sex"), "two continuous"),
        (lambda: bf.plots.curve(CML, scale="ratio"), "Add reference="),
        (lambda: bf.plots.curve(CML, reference=50, scale="odds"), "scale must be"),
        (lambda: bf.plots.curve(CML, reference="old"), "must be a number"),
        (lambda: bf.plots.curve(CML, "sex", reference="man"), "must be a level"),
        (lambda: bf.plots.curve(CK, reference=50, scale="odds-ratio"), "compares risks"),
        (lambda: bf.plots.curve(CML, "sex", log=True), "positive numbers"),
        (lambda: bf.plots.curve(CML, log="y"), "True or False"),
        (lambda: bf.plots.curve(CML, log=True, reference=0), "positive one"),
        (lambda: bf.plots.forest(CML, ["age", "height"]), "Unknown term 'height'"),
        (lambda: bf.plots.forest(CML, []), "at least one"),
        (lambda: bf.plots.forest(CML, "age", labels={"waist": "Waist"}), "not shown"),
        (lambda: bf.plots.forest(CML, labels=["Age"]), "mapping"),
        (lambda: bf.plots.forest(CML, units={"sex": 2}), "not a quantity"),
        (lambda: bf.plots.forest(CML, units={"age": "per 10 years"}), "a number or a pair"),
        (lambda: bf.plots.forest(CML, units={"age": 0}), "is 0"),
        (lambda: bf.plots.forest(CK), "CMLRegressor"),
        (lambda: bf.plots.cv(CML), "searched for"),
        (lambda: bf.plots.compatibility(bf.CMLRegressor("sbp ~ age").fit(STUDY)), "external information"),
        (lambda: bf.plots.sensitivity(CML, "height"), "the term 'height'"),
    ],
)
def test_a_plot_that_does_not_apply_says_why(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()
    assert not plt.get_fignums()


def test_the_package_imports_without_matplotlib():
    code = "import sys, borrowfit; assert 'matplotlib' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("by_column", [False, True])
def test_weights_reach_averages_typical_values_dots_and_refits(by_column):
    counts = np.where(STUDY.sex == "male", 4, 1) + 3 * (STUDY.waist > 105)
    rows, options = STUDY.assign(w=counts), {"bandwidth": 0.6, "weights": "w" if by_column else None}
    model, alone = (
        bf.CKRegressor("sbp ~ age + waist + sex", external=source, on_conflict="keep", **options).fit(
            rows, sample_weight=None if by_column else counts
        )
        for source in (LINE, None)
    )
    for line, fit in zip(curves(bf.plots.curve(model, "age", average=True, level=None)), (model, alone), strict=True):
        means = fit.predict(STUDY.assign(age=line.get_xdata()[7]))
        assert line.get_ydata()[7] == pytest.approx(np.average(means, weights=counts))
    median = STUDY.waist.repeat(counts).quantile(0.5, interpolation="lower")
    assert bf.plots.curve(model, "age", level=None).get_title() == f"waist = {median:.4g}, sex = male"
    sizes = bf.plots.surface(model, "age", "waist").collections[-1].get_sizes()
    np.testing.assert_allclose(np.sort(sizes), 5 * np.sort(counts) / counts.mean())
    if not by_column:
        with pytest.raises(ValueError, match="data= cannot carry"):
            bf.plots.curve(model, data=STUDY)


@pytest.mark.parametrize(("kind", "options"), [(bf.CKRegressor, {"bandwidth": 0.6}), (bf.CMLRegressor, {})])
def test_the_range_for_one_term_takes_the_clusters_t_quantile(kind, options):
    model = kind("sbp ~ age + waist", external=LINE, cluster="centre", **options)
    band = bf.plots.compatibility(model.fit(STUDY.assign(centre=np.arange(200) % 11))).patches[0]
    limits = band.get_patch_transform().transform(band.get_path().vertices)[:, 0]
    assert limits.max() == pytest.approx(3.16927, abs=1e-5)  # t on 10 degrees of freedom, at 99%


def test_a_forest_takes_terms_labels_and_units_and_prints_its_ratios():
    options = {"labels": {"sex": "Sex", "age": "Age"}, "units": {"age": (10, "years"), "waist": -5}}
    ax = bf.plots.forest(CML, ["waist", "sex", "age"], exponentiate=True, **options)
    names = ["waist, per -5", "Sex: male vs female", "Age, per 10 years"]
    assert [label.get_text() for label in ax.get_yticklabels()] == names
    expected = [
        CML.contrast(dict([each]), exponentiate=True) for each in [("waist", -5), ("sex[T.male]", 1), ("age", 10)]
    ]
    assert_allclose(
        np.array(ax.containers[0][2][0].get_segments())[:, :, 0], pd.DataFrame(expected)[["lower", "upper"]]
    )
    assert ax.texts[2].get_text() == "{estimate:.2f} ({lower:.2f}, {upper:.2f})".format(**expected[2])
    assert ax.get_xlabel() == "odds ratio and 95% interval"


@pytest.mark.parametrize("term", ["ns(age, df=3)", "rcs(age, 3)", "bs(age, df=4)", "poly(age, 2)", "s(age)"])
def test_a_forest_has_no_basis_columns(term):
    model = bf.CMLRegressor(f"sbp ~ {term} + np.log(lead)").fit(STUDY)
    for fit in (model, bf.pool([model, bf.CMLRegressor(model.formula).fit(STUDY.assign(lead=STUDY.lead + 0.1))])):
        assert [label.get_text() for label in bf.plots.forest(fit).get_yticklabels()] == ["np.log(lead)"]
    with pytest.raises(ValueError, match="is a curve"):
        bf.plots.forest(model, term)


def test_an_average_has_its_own_band():
    """In a linear model, it is that of the mean row."""
    model = bf.CMLRegressor("sbp ~ age + waist + hdl", external=LINE).fit(STUDY)
    ax = bf.plots.curve(model, "age", average=True)
    rows = pd.DataFrame({"age": ax.lines[0].get_xdata(), **STUDY[["waist", "hdl"]].mean()})
    assert_allclose(limits_of(ax.collections[0]), model.predict_ci(rows)[["lower", "upper"]])


@pytest.mark.parametrize(("model", "scale"), [(CML, "ratio"), (CK, "difference")])
def test_a_reference_gives_the_model_s_effect(model, scale):
    ax = bf.plots.curve(model, "age", average=True, reference=50.5, scale=scale, internal=False)
    ages, values = ax.lines[0].get_data()
    drawn = np.column_stack([values, limits_of(ax.collections[0])])
    assert_allclose(drawn[-1], model.effect({"age": ages[-1]}, {"age": 50.5}, scale)[["estimate", "lower", "upper"]])
    assert_allclose(drawn[ages == 50.5], [[scale == "ratio"] * 3], atol=1e-6)
    assert (ax.get_yscale() == "log") == (scale == "ratio")


def test_a_case_control_sample_has_odds_ratios_against_a_reference():
    options = {"family": "binomial", "design": "case-control"}
    fits = [bf.CMLRegressor("diabetes ~ age + sex", external=each, **options).fit(STUDY) for each in (REGISTRY, None)]
    ax = bf.plots.curve(fits[0], "age", reference=50, scale="odds-ratio")
    for fit, line, band in zip(fits, ax.lines, ax.collections, strict=False):
        expected = fit.contrast({"age": line.get_xdata()[-1] - 50}, exponentiate=True)
        assert_allclose([line.get_ydata()[-1], *limits_of(band)[-1]], expected[["estimate", "lower", "upper"]], 1e-6)


def test_points_follow_a_skewed_covariate():
    ax = bf.plots.curve(bf.CMLRegressor("sbp ~ np.log(lead)").fit(PEOPLE), log=True, rug=False)
    places = ax.lines[0].get_xdata()
    assert np.diff([(PEOPLE.lead < place).mean() for place in places]).max() < 0.035
    assert (ax.get_xscale(), len(ax.collections)) == ("log", 1)


def test_a_fit_that_searched_nothing_says_so():
    assert len(CK.cv_results_) == 1
    assert "left no pattern" in bf.plots.cv(CK).get_title()


@pytest.mark.parametrize("layout", ["constrained", None])
def test_long_names_collide_with_nothing(layout):
    long = {"race": "self_reported_race_and_ethnicity", "waist": "waist_circumference_at_the_baseline_visit"}
    formula = "diabetes ~ age + sex + " + " + ".join(long.values())
    model = bf.CMLRegressor(formula, family="binomial", external=REGISTRY).fit(PEOPLE[:400].rename(columns=long))
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout=layout)
    bf.plots.curve(model, long["race"], ax=left)
    bf.plots.forest(model, exponentiate=True, ax=right)
    figure.canvas.draw()
    for ax in (left, right):
        legend = ax.get_legend().get_window_extent()
        assert 0 <= legend.y0 < legend.y1 <= ax.xaxis.label.get_window_extent().y0
        assert ax.title.get_window_extent().width < 1.15 * ax.bbox.width
    for texts in (right.get_xticklabels(), right.get_yticklabels(), right.texts):
        boxes = [text.get_window_extent() for text in texts]
        assert len(boxes) > 2
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize("name", bf.plots.__all__)
def test_help_gives_every_parameter_and_an_example_that_runs(name):
    function = getattr(bf.plots, name)
    listed = re.findall(r"^\**(\w[\w, ]*?)(?: : |$(?=\n    ))", inspect.getdoc(function), re.MULTILINE)
    assert set(", ".join(listed).split(", ")) == set(inspect.signature(function).parameters)
    (example,) = doctest.DocTestFinder().find(function)
    assert doctest.DebugRunner().run(example).attempted > 1


def test_a_forest_and_its_table_share_one_number_of_decimals():
    ax, table = bf.plots.forest(CML, exponentiate=True), CML.table(exponentiate=True)
    assert table.columns.tolist() == ["OR (95% CI)", "p", "OR (95% CI), study alone"]
    assert [text.get_text() for text in ax.texts] == [*table.iloc[:, 0], *table.iloc[:, 2]]
    assert {len(digits) for text in ax.texts for digits in re.findall(r"\.(\d+)", text.get_text())} == {2}
    age = CML.contrast({"age": 10})
    assert CML.table("age", units={"age": 10}, decimals=4).iloc[
        0, 0
    ] == "{estimate:.4f} ({lower:.4f}, {upper:.4f})".format(**age)


def test_labels_reach_interactions_and_other_contrasts():
    model = bf.CMLRegressor("sbp ~ sex * age + C(smoker, contr.sum) + log(`my lead`)")
    table = model.fit(STUDY.rename(columns={"lead": "my lead"})).table(
        labels={"sex": "Sex", "age": "Age", "smoker": "Smoker"}
    )
    assert table.index.tolist() == [
        "Sex: male vs female", "Age", "Smoker: 0 vs the average", "log(my lead)", "Sex: male vs female × Age",
    ]  # fmt: skip


def test_a_curve_names_the_event_and_only_the_covariates_that_matter():
    rows = STUDY.assign(status=STUDY.diabetes.map({0: "well", 1: "ill"}))
    model = bf.CMLRegressor("status ~ age * sex + waist", family="binomial", event="ill").fit(rows)
    assert bf.plots.curve(model, "age").get_ylabel() == "risk of status = ill"
    for scale in ("odds-ratio", "ratio"):
        title = bf.plots.curve(model, "age", reference=50, scale=scale).get_title()
        assert ("sex" in title, "waist" in title) == (True, scale == "ratio")


def test_an_interval_is_named_by_its_text():
    rows = STUDY.assign(band=pd.cut(STUDY.age, [0, 40, 60, 99], right=False))
    model = bf.CMLRegressor("sbp ~ C(band, contr.treatment(base='[40, 60)'))").fit(rows)
    assert model.effect({"band": "[60, 99)"}, {"band": "[40,60)"})["estimate"] == pytest.approx(model.params_.iloc[2])
    drawn = bf.plots.curve(model, "band", reference="[40, 60)").lines[0].get_ydata()
    assert_allclose(drawn, [model.params_.iloc[1], 0, model.params_.iloc[2]], atol=1e-9)


def test_a_pool_has_curves():
    frames = [STUDY.assign(age=STUDY.age + np.random.default_rng(seed).normal(0, 5, 200)) for seed in (0, 1)]
    pools = [
        bf.pool(bf.CMLRegressor("sbp ~ age", external=each).fit(frame) for frame in frames) for each in (LINE, None)
    ]
    ax = bf.plots.curve(pools[0])
    for pool, line, band in zip(pools, ax.lines, ax.collections, strict=False):
        expected = pool.predict_ci({"age": line.get_xdata()})[["estimate", "lower", "upper"]]
        assert_allclose(np.column_stack([line.get_ydata(), limits_of(band)]), expected)
    with pytest.raises(TypeError, match="pass one of its fits"):
        bf.plots.compatibility(pools[0])


def test_a_pool_s_hazard_ratios_follow_each_imputation_s_own_spline():
    frames = [STUDY.assign(age=STUDY.age + np.random.default_rng(seed).normal(0, 5, 200)) for seed in (0, 1)]
    fits = [bf.CoxRegressor("Surv(hdl, diabetes) ~ s(age) + bmi").fit(frame) for frame in frames]
    ax = bf.plots.curve(pool := bf.pool(fits), "age", reference=50)
    ages, ratios = ax.lines[0].get_data()
    logs = np.mean([fit.predict({"age": [50, *ages], "bmi": [25] * (len(ages) + 1)}) for fit in fits], axis=0)
    assert_allclose(np.log(ratios), logs[1:] - logs[0], atol=1e-9)
    ax = bf.plots.curve(pool, "bmi", reference=25)
    expected = pool.contrast({"bmi": ax.lines[0].get_xdata()[-1] - 25}, exponentiate=True)
    assert_allclose(limits_of(ax.collections[0])[-1], expected[["lower", "upper"]])
