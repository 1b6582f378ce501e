"""Sources of other people: a Table 1, reference rows, a subset, and terms that are constant in the study."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import root
from scipy.special import expit

import borrowfit as bf
from borrowfit import External
from borrowfit._borrowing import bind
from borrowfit._data import as_table, parse_formula, read_sample

FULL = "y ~ x + I(x**2) + sex + z"


def people(n, seed, mean=0.0, men=0.4):
    rng = np.random.default_rng(seed)
    x, male, z, trt = rng.normal(mean, size=n), rng.random(n) < men, rng.normal(size=n), rng.integers(2, size=n)
    eta = 0.4 * x + 0.4 * x**2 + 0.5 * male + 0.4 * z
    columns = {"x": x, "sex": np.where(male, "male", "female"), "z": z, "trt": trt, "w": rng.uniform(1, 3, n)}
    return pd.DataFrame(columns | {"y": rng.normal(eta), "event": 1 * (rng.random(n) < expit(eta - 1))})


STUDY, OTHERS = people(500, 1), people(8000, 2, mean=0.6, men=0.55)
TABLE = {"x": (OTHERS.x.mean(), OTHERS.x.std()), "sex": {"male": (OTHERS.sex == "male").mean()}}
WOMEN, MEN = (STUDY[STUDY.sex == sex] for sex in ("female", "male"))


def source(formula="y ~ x + sex", rows=OTHERS, **options):
    return External.from_data(formula, rows, same_population=True, **options)


def fit(external, rows=STUDY, formula=FULL, **options):
    return bf.CMLRegressor(formula, external=external, **{"on_conflict": "keep"} | options).fit(rows)


def bound(external, rows):
    return bind(external, read_sample(parse_formula("y ~ x"), as_table(rows)))


def assert_same(first, second, rtol=1e-7):
    assert_allclose(first.summary()[["estimate", "se"]], second.summary()[["estimate", "se"]], rtol=rtol)


@pytest.mark.parametrize(("weights", "told"), [(None, "covariates"), ("w", "covariates"), (None, "reference")])
def test_the_tilt_matches_stacked_estimating_equations(weights, told):
    """The study's fit, the tilt and the refit, solved as one system and differentiated numerically."""
    rows, coef, n_source = OTHERS[:200], {"Intercept": 0.3, "x": 0.9}, 3000
    x, y, s = STUDY.x.to_numpy(), STUDY.y.to_numpy(), STUDY.w.to_numpy() if weights else np.ones(len(STUDY))
    design, g = np.column_stack([x**0, x, STUDY.z]), np.column_stack([x**0, x])
    f = np.column_stack([x - rows.x.mean(), x**2 - (rows.x**2).mean()])

    def terms(point, targets=0.0):
        tilted = s * np.exp(f @ point[3:5])
        parts = [design.T * s * (y - design @ point[:3]), (f - targets).T * tilted, g.T * tilted * (y - g @ point[5:])]
        return np.vstack(parts)

    def slope(function, at):
        return np.column_stack([function(at + h) - function(at - h) for h in 1e-6 * np.eye(len(at))]) / 2e-6

    point = root(lambda p: terms(p).mean(axis=1), np.zeros(7), tol=1e-13).x
    bread = -np.linalg.inv(slope(lambda p: terms(p).sum(axis=1), point))
    joint = bread @ terms(point) @ terms(point).T @ bread.T
    moved = bread[5:] @ slope(lambda targets: terms(point, targets).sum(axis=1), np.zeros(2))
    shares = s * np.exp(f @ point[3:5]) / (s * np.exp(f @ point[3:5])).sum()
    own = np.linalg.solve(g.T * shares @ g, g.T * (y - g @ point[5:]))
    if told == "covariates":
        options, own, added = {told: {"x": (rows.x.mean(), rows.x.std(ddof=0))}}, own - moved @ f.T, 0
    else:
        options, added = {told: rows[["x"]]}, moved @ (f.T * shares @ f) @ moved.T / len(rows)
    external = External("y ~ x", coef, n=n_source, same_population=True, **options)
    # A survey's variance has n − 1 for its divisor.
    joint *= len(y) / (len(y) - 1) if weights else 1
    # HC3's addition, for the regression of each row's influence on the features.
    ones = np.column_stack([x**0, f])
    hat = ones @ np.linalg.solve(ones.T * shares @ ones, ones.T * shares)
    left = own - own @ hat.T
    theirs = own * shares @ own.T / n_source + added + left * shares**2 * ((1 - hat.diagonal()) ** -2 - 1) @ left.T
    gain = joint[:3, 5:] @ np.linalg.inv(joint[5:, 5:] + theirs)

    if told == "reference":
        evidence = bound(external, STUDY).evidence
        assert_allclose(evidence.to_terms @ evidence.refitted(y), point[5:], rtol=1e-6)
        assert_allclose(
            evidence.to_terms @ evidence.covariance(evidence.coef, y) @ evidence.to_terms.T, theirs, rtol=1e-6
        )
        return
    table = fit(external, formula="y ~ x + z", weights=weights, cov_type="sandwich", method="gr").summary()
    assert_allclose(table.estimate, point[:3] - gain @ (point[5:] - external.coef), rtol=1e-6)
    assert_allclose(table.se**2, np.diag(joint[:3, :3] - gain @ joint[5:, :3]), rtol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"method": "gr"}, {"method": "plugin"}, {"weights": "w"}, {"cov_type": "model"}]
)
def test_a_table_1_removes_a_false_conflict(options):
    assert fit(source(), **options).compatibility_.pvalue < 1e-4
    model = fit(source(covariates=TABLE), **options)
    assert model.compatibility_.pvalue > 0.05
    assert model.summary().se["sex[T.male]"] < 0.8 * model.summary().internal_se["sex[T.male]"]


@pytest.mark.parametrize("method", ["adaptive", "two-step"])
@pytest.mark.parametrize("told", [{"covariates": TABLE}, {"reference": OTHERS[["x", "sex"]][:500]}])
def test_the_kernel_estimator_is_tilted_too(method, told):
    def fitted(external):
        widths = {"bandwidth": 0.4} | ({"first_bandwidth": 0.4} if method == "two-step" else {})
        model = bf.CKRegressor("y ~ x + sex", external=external, method=method, on_conflict="keep", **widths)
        model.fit(STUDY)
        truth = 0.4 * STUDY.x + 0.4 * STUDY.x**2 + 0.5 * (STUDY.sex == "male")
        return model.compatibility_.pvalue, np.mean((model.predict(STUDY) - truth) ** 2)

    (ignored, worse), (matched, better) = fitted(source()), fitted(source(**told))
    assert ignored < 1e-4 < 0.05 < matched
    assert better < worse


def test_counts_equal_repeated_rows():
    counted, external = STUDY.assign(count=1 + STUDY.trt), source(covariates=TABLE)
    repeated = counted.loc[counted.index.repeat(counted["count"])]
    options = {"method": "gr", "cov_type": "sandwich"}
    assert_same(fit(external, counted, frequency="count", **options), fit(external, repeated, **options))


def test_dropped_rows_leave_a_tilted_source_alone():
    holed = STUDY.assign(z=STUDY.z.where((STUDY.x < 1) | (STUDY.trt == 1)))
    tilted, options = source(covariates=TABLE, name="tilted"), {"on_conflict": "shrink", "missing": "drop"}
    assert_same(fit(tilted, holed, **options), fit(tilted, holed.dropna(), **options))
    plain = source("y ~ x", people(4000, 3), name="plain")
    carried, uncarried = (
        fit([tilted, plain], rows, **options | {"conflict_level": 1e-12}) for rows in (holed, holed.dropna())
    )
    assert carried.compatibility_.statistic < uncarried.compatibility_.statistic
    pd.testing.assert_frame_equal(*(model.compatibility_.table.loc["tilted"] for model in (carried, uncarried)))


@pytest.mark.parametrize(
    ("rows", "covariates", "message"),
    [
        (STUDY[STUDY.x > 0.7], TABLE, "No weighting of your rows matches its covariates in 'x', so"),
        (STUDY, {"z": 0.1, "x": 2.4}, "count as only .* because of 'x'"),
        (STUDY, {"x": (0, 9)}, "matches its covariates in 'x'"),
        (STUDY, {"sex": {"male": 1}}, "in 'sex'.*name them in subset"),
        (MEN, TABLE, "matches its covariates in 'sex'"),
        (STUDY.assign(z=STUDY.x), {"x": 0.1, "z": 0.3}, "'x', 'z' together"),
        (STUDY, {"sex": {"mael": 0.5}}, "share for sex 'mael'"),
        (STUDY, {"sex": 0.5}, "Give their shares"),
        (STUDY, {"age": 50}, "'age' in its subset or covariates"),
        (STUDY, {"y": 0.5}, "'y' is the response"),
    ],
)
def test_a_table_1_that_cannot_be_met_is_refused(rows, covariates, message):
    with pytest.raises(ValueError, match=message):
        bound(External("y ~ x", {"x": 0.5}, n=900, covariates=covariates), rows)


def test_rounded_shares_and_a_binary_spread_change_nothing():
    def tilt(covariates):
        return bound(External("y ~ x", {"x": 0.5}, n=900, covariates=covariates), STUDY).moments.blocks[0].tilt

    expected = tilt({"sex": {"male": 0.5}, "trt": 0.3})
    assert_allclose(tilt({"sex": {"male": 0.505, "female": 0.505, "other": 0}, "trt": (0.3, 0.46)}), expected)
    assert_allclose([np.mean(expected * (STUDY.sex == "male")), np.mean(expected * STUDY.trt)], [0.5, 0.3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": {"sex": {"male": 48}}}, "divide percentages"),
        ({"covariates": {"x": (1, -1)}}, "at least 0"),
        ({"covariates": {"x": "50 (17)"}}, "must be a mean"),
        ({"covariates": STUDY}, "use reference"),
        ({"covariates": TABLE, "reference": STUDY}, "Keep reference"),
        ({"covariates": TABLE, "shared": "all"}, "Leave out covariates"),
        ({"subset": "trt == 0", "shared": 10}, "without your rows"),
        ({"covariates": TABLE, "design": "case-control", "cases": 400, "controls": 500}, "case-control source"),
        ({"subset": "trt + 1"}, "not true or false"),
        ({"subset": STUDY.trt == 0}, "must be text"),
        *(({"subset": text}, "Cannot read subset") for text in ("", "trt = 0", "x > 0 and z > 0", "print(trt)")),
    ],
)
def test_bad_descriptions_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        External("event ~ x", {"x": 0.5}, family="binomial", n=900, **options)


def test_a_case_control_study_cannot_be_tilted():
    external = source("event ~ x", family="binomial", covariates={"x": 0.6})
    with pytest.raises(ValueError, match="sampling weights in place of the design"):
        fit(external, formula="event ~ x + z", family="binomial", design="case-control")


def test_reference_rows_must_be_of_people_like_the_study():
    with pytest.raises(ValueError, match="reference rows have sex 'male'"):
        fit(source(reference=OTHERS[["x", "sex"]]), WOMEN, "y ~ x + z")
    with pytest.raises(ValueError, match="reference rows have none of"):
        fit(External.from_means("y", 1.0, n=900, reference=OTHERS[["w"]]))


def _equation(coef, y, frame):
    return np.column_stack([y - coef[0] - coef[1] * frame["x"]] * 2) * np.column_stack([np.ones(len(y)), frame["x"]])


CONSTRUCTORS = {
    "coefficients": lambda **options: External("y ~ x", {"Intercept": 0.6, "x": 0.5}, n=4000, **options),
    "log link": lambda **options: External(
        "event ~ 1", {"Intercept": -0.9}, family="binomial", link="log", n=4000, **options
    ),
    "means": lambda **options: External.from_means(
        "y", {"female": 0.5, "male": 0.9}, by="sex", n={"female": 900, "male": 2000}, **options
    ),
    "predictor": lambda **options: External.from_predictor(
        "y ~ x", lambda f: 0.6 + f["x"] / 2, n=4000, columns=["x"], **options
    ),
    "equation": lambda **options: External.from_equation(_equation, [0.6, 0.5], n=4000, columns=["x"], **options),
}


@pytest.mark.parametrize("kind", CONSTRUCTORS)
@pytest.mark.parametrize("covariates", [None, {"x": (0.2, 1.0), "sex": {"male": 0.6}}])
def test_a_subset_is_compared_with_its_rows_alone(kind, covariates):
    response = "event" if kind == "log link" else "y"

    def gap(rows, **options):
        sample = read_sample(parse_formula(f"{response} ~ x"), as_table(rows))
        evidence = bind(CONSTRUCTORS[kind](covariates=covariates, **options), sample).evidence
        theta, to_terms = evidence.refitted(sample.y), evidence.to_terms
        return np.vstack([to_terms @ theta, to_terms @ evidence.covariance(theta, sample.y) @ to_terms.T])

    assert_allclose(gap(STUDY, subset="trt == 0"), gap(STUDY[STUDY.trt == 0]), rtol=1e-6, atol=1e-12)


def test_a_subset_applies_to_reference_rows():
    rows = OTHERS[:900]
    for columns, formula in ((["x", "trt"], f"{FULL} + trt"), (["x", "trt", "z"], "y ~ x + z + trt")):
        both = (source("y ~ x", subset="trt == 0", reference=r[columns]) for r in (rows, rows[rows.trt == 0]))
        first, second = (fit(external, formula=formula).summary().estimate for external in both)
        assert_allclose(first, second, rtol=1e-6)


def test_historical_controls_sharpen_the_treatment_effect():
    trial, controls = STUDY.assign(y=STUDY.y + STUDY.trt), source("y ~ x", people(8000, 4), subset="trt == 0")
    effect = fit(controls, trial, f"{FULL} + trt").summary().loc["trt"]
    assert effect.lower < 1 < effect.upper
    assert effect.se < 0.85 * effect.internal_se
    with pytest.raises(ValueError, match="uses 'trt', which this model leaves out"):
        fit(controls, trial)


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("trt == 2", "No row has"),
        ("arm == 0", "'arm' in its subset"),
        ("trt", "not true or false"),
        ("sex != 'mael'", "looks for 'mael'"),
        ("y > 0", "is the response"),
    ],
)
def test_a_subset_that_the_rows_cannot_give_is_refused(subset, message):
    with pytest.raises(ValueError, match=message):
        bound(CONSTRUCTORS["coefficients"](subset=subset), STUDY)


@pytest.mark.parametrize(("rows", "male"), [(WOMEN, 0), (MEN, 1)])
@pytest.mark.parametrize("coding", ["text", "declared", "number", "subset"])
def test_a_constant_term_joins_the_intercept(rows, male, coding):
    mixed = people(4000, 5).assign(male=lambda f: 2.0 + (f.sex == "male"))
    formula, value = ("y ~ x * male", 2 + male) if coding == "number" else ("y ~ x * sex", male)
    g = np.column_stack([np.ones(len(mixed)), mixed.x, (mixed.sex == "male") + value - male])
    g = np.column_stack([g, g[:, 1] * g[:, 2]])
    coef, cov = np.linalg.lstsq(g, mixed.y)[0], np.linalg.inv(g.T @ g)
    names = ["Intercept", "x", *(("male", "x:male") if coding == "number" else ("sex[T.male]", "x:sexmale"))]
    options, model = {"same_population": True}, "y ~ x + z"
    if coding == "subset":
        options["subset"], rows, model = f"sex == '{rows.sex.iloc[0]}'", STUDY, "y ~ x + z + sex"
    rows = rows.assign(male=value).astype(
        {"sex": pd.CategoricalDtype(["female", "male"]) if coding == "declared" else str}
    )
    sums = np.hstack([np.eye(2), value * np.eye(2)])
    by_hand = External("y ~ x", dict(zip(names[:2], sums @ coef, strict=True)), cov=sums @ cov @ sums.T, **options)
    whole = External(formula, dict(zip(names, coef, strict=True)), cov=cov, **options)
    assert_same(fit(whole, rows, model), fit(by_hand, rows, model))


def test_standard_errors_of_joined_terms_add_up():
    coef, se = {"Intercept": 0.4, "x": 0.4, "sexmale": 0.5}, {"Intercept": 0.03, "x": 0.02, "sexmale": 0.04}
    binding = bound(External("y ~ x + sex", coef, se=se), MEN)
    evidence, y = binding.evidence, MEN.y.to_numpy()
    cov = evidence.to_terms @ evidence.covariance(evidence.coef, y) @ evidence.to_terms.T
    assert [term for _, term in binding.labels] == ["Intercept + sexmale", "x"]
    assert_allclose([binding.coef, np.sqrt(cov.diagonal())], [[0.9, 0.4], [0.05, 0.02]])


def test_a_sum_with_an_unreported_part_is_unreported():
    assert bound(External("y ~ x + sex", {"x": 0.4, "sexmale": 0.5}, n=900), MEN).reported_labels == [("external", "x")]
    with pytest.raises(ValueError, match="do not vary in 'sex'"):
        bound(External("y ~ x + sex", {"sexmale": 0.5}, n=900), WOMEN)


@pytest.mark.parametrize(
    ("rows", "formula", "terms"),
    [
        (MEN, "y ~ x + sex", ["sex[T.mael]"]),
        (MEN, "y ~ x + sex", ["sex[T.M]"]),
        (WOMEN, "y ~ x + sex", ["sex[T.women]"]),
        (MEN, "y ~ x * sex", ["sex[T.male]", "x:sex[T.mael]"]),
        (STUDY, "y ~ x + sex", ["sex[T.mael]"]),
        (STUDY, "y ~ x + I(sex == 'mael')", ["I(sex == 'mael')"]),
    ],
)
def test_a_misspelt_level_is_no_constant(rows, formula, terms):
    with pytest.raises(ValueError, match=r"Unknown term|looks for 'mael'"):
        bound(External(formula, dict.fromkeys(["Intercept", "x", *terms], 0.4), n=900), rows)


def test_any_other_single_level_must_be_named():
    coef, rows = {"Intercept": 0.4, "x": 0.3, "siteB": 0.2, "siteC": 0.1}, STUDY.assign(site="A")
    with pytest.raises(ValueError, match="name it in baseline"):
        bound(External("y ~ x + site", coef, n=900), rows)
    named = External("y ~ x + site", coef, n=900, baseline=["site[A]"])
    assert_allclose([bound(named, rows.assign(site=site)).coef[0] for site in "ABC"], [0.4, 0.6, 0.5])


@pytest.mark.parametrize("kind", ["coefficients", "means"])
def test_descriptions_are_printed_and_stored(kind):
    covariates = {"x": (50.1, 17.2), "z": 3, "sex": {"male": 0.48}, "trt": {0: 0.25, 1: 0.75}}
    external = CONSTRUCTORS[kind](covariates=covariates, subset="trt == 0")
    assert External.from_json(external.to_json()) == external != CONSTRUCTORS[kind](subset="trt == 0")
    assert "subset='trt == 0'" in repr(external)
    assert "covariates: x 50.1 (sd 17.2), z 3, sex[male] 48%, trt[0] 25%" in repr(external)
    for entries in ([["x", None, 1]], [["x", None, 1, None]] * 2, [["x", "a", 0.5, 1]]):
        with pytest.raises(ValueError, match="JSON's 'covariates'"):
            External.from_json(json.dumps(json.loads(external.to_json()) | {"covariates": entries}))


def test_gr_and_ck_take_reference_rows_and_a_study_of_women():
    people = bf.datasets.load_nhanes()
    study, others = people[:600], people[600:]
    source = bf.External.from_data("sbp ~ age + sex", others, reference=others)
    gr = bf.CMLRegressor("sbp ~ age + sex + waist", external=source, method="gr").fit(study).summary()
    assert gr.se["age"] < gr.internal_se["age"]
    mixed = bf.External.from_data("sbp ~ age + sex", others)
    ck = bf.CKRegressor("sbp ~ age + waist", external=mixed).fit(study[study.sex == "female"])
    assert ck.compatibility_.df == 2


def test_reference_rows_must_be_complete_and_within_the_models_reach():
    people = bf.datasets.load_nhanes()
    source = bf.External.from_data("sbp ~ age + sex", people, reference=people)
    with pytest.raises(ValueError, match="'sex'"):
        bf.CMLRegressor("sbp ~ age + waist", external=source).fit(people[people.sex == "female"])
    with pytest.raises(ValueError, match="1 of the reference rows"):
        bf.External.from_data("sbp ~ age", people, reference=people.assign(age=people.age.shift()))
