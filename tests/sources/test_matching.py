import formulaic
import numpy as np
import pandas as pd
import patsy
import pytest

from borrowfit import CKRegressor, CMLRegressor, External
from borrowfit._data import as_table, parse_formula
from borrowfit._sources.terms.matching import match_terms


def people(n, seed):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"age": rng.uniform(20, 80, n), "z": rng.normal(size=n), "ab": rng.normal(size=n)})
    d = d.assign(stage=rng.integers(1, 4, n), male=rng.integers(0, 2, n), a=rng.choice(["a", "b", "C"], n))
    d = d.assign(smoker=d.male == 1, grade=d.stage * 1.0, band=rng.choice(["(20,40]", "[40, 60]", "x: y)"], n))
    return d.assign(y=d.age / 30 + d.stage / 3 + d.male + d.z + rng.normal(size=n))


D, BIG = people(240, 0), people(3000, 1)
S1, S2, S3, AGE, MALE = D.stage == 1, D.stage == 2, D.stage == 3, D.age, D.male
SPLINE = "bs(age, knots=[40, 60], lower_bound=20, upper_bound=80)"


def columns(right, names):
    spec, positions = match_terms(parse_formula(f"y ~ {right}", external=True), list(names), as_table(D))
    matrix = spec.matrix(as_table(D))
    assert np.linalg.matrix_rank(matrix) == matrix.any(axis=0).sum()
    return matrix[:, positions]


@pytest.mark.parametrize("library", [patsy.dmatrix, formulaic.model_matrix])
@pytest.mark.parametrize(
    "right",
    [
        "a * band",
        "a:band",
        "a + a:band",
        "band:age",
        "0 + a:band",
        "0 + a + band",
        "smoker * age * a",
        "C(grade) + np.log(age) + I(age**2)",
        "C(a, Treatment('b')) * C(stage, levels=[3, 1, 2])",
        "a + ab",
        "age + C(stage):age + stage",
        f"male * {SPLINE}",
    ],
)
def test_python_names_reach_their_own_columns(library, right):
    matrix = library(right, D)
    names = matrix.design_info.column_names if library is patsy.dmatrix else matrix.columns
    np.testing.assert_allclose(columns(right, names[::-1]), np.asarray(matrix, float)[:, ::-1], atol=1e-12)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("as.factor(grade)", {"as.factor(grade)2": S2, "factor(grade)3": S3}),
        ('relevel(factor(stage), ref = "2")', {'relevel(factor(stage), ref = "2")3': S3, "(Intercept)": 1}),
        ("relevel(factor(stage), ref = 2)", {"factor(stage)1": S1}),
        ("factor(stage, levels = c(3, 1, 2))", {"stage2": S2}),
        ("C(stage)", {"C(stage, Treatment(reference=3))[T.1]": S1}),
        ("a", {"ab": D.a == "b", "aC": D.a == "C"}),
        ("a + ab", {"aa": D.a == "a", "aC": D.a == "C", "ab": D.ab}),
        ("a + ab", {"`ab`": D.ab, "ab": D.a == "b", "aC": D.a == "C"}),
        ("band * age", {"bandx: y):age": (D.band == "x: y)") * AGE, "age:band[40, 60]": (D.band == "[40, 60]") * AGE}),
        ("smoker:age", {"smokerFALSE:age": (1 - MALE) * AGE, "age:smokerTRUE": MALE * AGE}),
        ("log(age) + log(age, 2):z", {"np.log(age)": np.log(AGE), "z:log2(age)": np.log2(AGE) * D.z}),
        ("poly(age, 2, raw=True)", {"poly(age, 2, raw=True)[0]": AGE}),
        ("i.stage", {"1.stage": S1, "2b.stage": 0, "_cons": 1}),
        ("ib3.stage age", {"1.stage": S1, "age": AGE}),
        ("i.stage + age + z", {"1b.stage": 0, "2.stage": S2, "3o.stage": 0, "o.z": 0}),
        ("c.age##c.age##i.male", {"0b.male#co.age#co.age": 0, "1.male#c.age#c.age": MALE * AGE**2, "age": AGE}),
        ("age 1.male#c.age", {"1.male#c.age": MALE * AGE}),
        ("1.male#c.age", {"1.male#c.age": MALE * AGE, "_cons": 1}),
        ("male * age", {"0b.male": 0, "1.male": MALE, "0b.male#co.age": 0, "1.male#c.age": MALE * AGE}),
        ("i.stage#c.age", {"1b.stage#c.age": S1 * AGE, "2.stage#c.age": S2 * AGE}),
        ("stage##male", {"1b.stage#0b.male": 0, "1b.stage#1o.male": 0, "2.stage#1.male": S2 * MALE}),
        ("i.stage#i.male", {"1b.stage#0b.male": 0, "1b.stage#1.male": S1 * MALE, "2.stage#1.male": S2 * MALE}),
        (
            "smoker:factor(stage)",
            {f"smokerFALSE:factor(stage){s}": (D.stage == s) * (1 - MALE) for s in (1, 2, 3)}
            | {f"smokerTRUE:factor(stage){s}": (D.stage == s) * MALE for s in (1, 2)},
        ),
    ],
)
def test_r_and_stata_names_reach_their_own_columns(right, expected):
    np.testing.assert_allclose(columns(right, expected), pd.DataFrame(expected, index=D.index).to_numpy(float))


@pytest.mark.parametrize(
    ("right", "names", "message"),
    [
        ("age + a", ["Intercept", "age"], "reference is unclear"),
        ("age * a", ["age"], "reference is unclear"),
        ("a:smoker", ["ab:smokerTRUE"], "reference is unclear"),
        ("ib1.stage", ["2b.stage", "3.stage"], "must be one level"),
        ("C(a, Treatment('a'))", ["C(a, Treatment('b'))[T.C]"], "must be one level"),
        ("relevel(factor(male), ref = 1)", ["male0"], "position"),
        ("a + ab", ["ab", "aC"], "several readings"),
        ("a", ["a.L", "a.Q"], "contrasts are not supported"),
        ("a", ["C(a, Sum)[S.a]"], "contrasts are not supported"),
        ("a", ["a1", "a2"], r"a\[b\].*sum contrasts"),
        ("age", ["I(age/10)"], "has 'Intercept', 'age'"),
        (SPLINE, [f"{SPLINE}[1]", f"{SPLINE}[2]"], "numbered from 0"),
        ("C(floor(age)):C(floor(10 * z)):C(floor(10 * ab))", ["Intercept"], "1000 columns"),
        ("age", ["age:" * 20], "10 of them"),
        ("age", ["a" * 501], "500 characters"),
    ],
)
def test_doubt_is_refused(right, names, message):
    with pytest.raises(ValueError, match=message):
        columns(right, names)


def test_a_reference_that_changes_no_reported_value_is_not_needed():
    np.testing.assert_array_equal(columns("age + a", ["age"])[:, 0], AGE)


def fits(right, design, uncertainty):
    g = pd.DataFrame(design, index=BIG.index).to_numpy(float)
    inverse = np.linalg.pinv(g)
    coef = inverse @ BIG.y.to_numpy()
    options = {"n": len(BIG)} if uncertainty == "n" else {"cov": 2 * inverse @ inverse.T}
    source = External(f"y ~ {right}", dict(zip(design, coef, strict=True)), **options)
    cml = CMLRegressor("y ~ age * male + C(stage) + z", external=source).fit(D)
    ck = CKRegressor("y ~ age + male + stage + z", external=source, method="two-step", bandwidth=1, first_bandwidth=1)
    return np.concatenate([cml.params_, cml.cov_.to_numpy().ravel(), ck.fit(D).predict(D[:20])])


@pytest.mark.parametrize("uncertainty", ["n", "cov"])
def test_one_model_gives_one_fit_however_it_is_written(uncertainty):
    age, male, (s1, s2, s3) = BIG.age, BIG.male, (BIG.stage == s for s in (1, 2, 3))
    python = {"Intercept": 1, "C(stage)[T.2]": s2, "C(stage)[T.3]": s3, "age": age, "male": male}
    expected = fits("C(stage) + age * male", python | {"age:male": age * male}, uncertainty)
    r = {"factor(male)0:I(age/10)": (1 - male) * age / 10, "I(age/10)": age / 10, "factor(male)0": 1 - male}
    stata = {"1.stage": s1, "2b.stage": 0, "3.stage": s3, "0b.male": 0, "1.male": male, "age": age}
    nested = {"C(male)[0]:I(age - 50)": (1 - male) * (age - 50), "C(male)[1]:I(age - 50)": male * (age - 50)}
    for right, design in {
        "I(age/10) * factor(male) + factor(stage)": r | {"factor(stage)2": s2, "stage1": s1, "(Intercept)": 1},
        "i.stage i.male##c.age": stata | {"0b.male#co.age": 0, "1.male#c.age": male * age, "_cons": 1},
        "0 + C(male) + C(stage) + C(male):I(age - 50)": nested
        | {"C(male)[0]": 1 - male, "C(male)[1]": male, "C(stage)[T.1.0]": s1, "C(stage)[T.3.0]": s3},
    }.items():
        np.testing.assert_allclose(fits(right, design, uncertainty), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("row", ["1b.stage", "o.z"])
def test_a_base_row_must_be_zero(row):
    with pytest.raises(ValueError, match="logarithms"):
        External("y ~ i.stage z", {row: 1, "2.stage": 1.4, "3.stage": 1.9}, n=3000)


def test_a_base_row_needs_no_standard_error():
    coef, se = {"2.stage": 0.33, "3.stage": 0.67}, {"2.stage": 0.07, "3.stage": 0.07}
    sources = [External("y ~ i.stage", base | coef, se=se) for base in ({}, {"1b.stage": 0})]
    assert External.from_json(sources[1].to_json()) == sources[1]
    without, kept = (CMLRegressor("y ~ C(stage) + z", external=source).fit(D).params_ for source in sources)
    np.testing.assert_allclose(kept, without, rtol=1e-9)


def test_the_advice_does_not_guess_a_reference():
    with pytest.raises(ValueError, match=r"'C', 'a' of 'a'.*treatment\('<level>'\)"):
        columns("a", ["ab"])
