import pytest

from borrowfit import External
from borrowfit._data import parse_formula


@pytest.mark.parametrize(
    "text", ["y ~ (age - 50)", "y ~ (age - 1)", "y ~ age^2", "y ~ age / 10", "y ~ 2:age", "y ~ a - b", "y / 10 ~ a"]
)
def test_arithmetic_outside_a_call_points_to_i(text):
    with pytest.raises(ValueError, match=r"I\("):
        parse_formula(text)


@pytest.mark.parametrize(
    "text", ["", "y ~ a | b", "y ~ .", "y ~ a +", "y ~ (a", "y ~ I(a b)", "y ~ y", "y ~ 0", "y ~ I(2)"]
)
def test_malformed_formulas_are_value_errors(text):
    with pytest.raises(ValueError, match=r"formula|term|supported"):
        parse_formula(text)


@pytest.mark.parametrize("term", ["scale(a)", "center(a)", "poly(a, 2)", "bs(a, df=4)", "I(scale(a)^2)", "ns(a, 3)"])
def test_external_formulas_cannot_learn_constants(term):
    with pytest.raises(ValueError, match="learn its constants"):
        parse_formula(f"y ~ {term}", external=True)


@pytest.mark.parametrize("term", ["print(a)", "I(a.mean())", "I(a[0])", "np.load(a)", "C(a, contr.sum)", "log(a, a)"])
def test_external_formulas_keep_to_the_allow_list(term):
    with pytest.raises(ValueError, match="not allowed"):
        parse_formula(f"y ~ {term}", external=True)


@pytest.mark.parametrize(
    ("right", "limit"),
    [
        ("a + " * 2000 + "a", "characters"),
        ("*".join(f"x{i}" for i in range(40)), "expand"),
        ("(a + b + c)^99", "expand"),
        ("(" * 40 + "a" + ")" * 40, "deep"),
        ("I(" + "a + " * 40 + "a)", "deep"),
        (":".join("abcdefg"), "interactions"),
    ],
    ids=range(6),
)
def test_external_formulas_have_limits(right, limit):
    with pytest.raises(ValueError, match=limit):
        parse_formula(f"y ~ {right}", external=True)


@pytest.mark.parametrize(
    "spellings",
    [
        ["I(a^2)", "I(a ** 2.0)", "{a * a}"],
        ["log(a)", "np.log(`a`)", "I(log(Q('a')))"],
        ["a", "C(a)", "as.factor(a)", "relevel(factor(a), ref = 'x')", "C(a, Treatment(reference='x'))"],
        ["scale(a, center=50, scale=10)", "I((a - 50) / 10)"],
    ],
)
def test_spellings_of_one_variable_share_a_key(spellings):
    assert len({parse_formula(text, external=True).factors[0].key for text in spellings}) == 1


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("[(a + b + c + d)**20]", "Cannot read"),
        ("(+a)**999999999", "1000 terms"),
        ("(a + b + c)**20:()", "1000 terms"),
        ("##".join("abcdefghijklmnopqrst"), "up to 6"),
        ("poly(a, 99999, raw=True)", "degree up to 10"),
        (f"bs(a, knots={list(range(51))}, lower_bound=0, upper_bound=99)", "50 knots"),
        ("bs(a, knots=['x'], lower_bound=0, upper_bound=9)", "constants"),
        (f"scale(a, center=1{'0' * 400}, scale=1)", "constants"),
        ("I(a > 1 & b)", "Bracket each"),
        ("'a' + b", "Cannot read"),
    ],
    ids=range(10),
)
def test_disguised_excess_and_misreadings_are_refused(right, message):
    with pytest.raises(ValueError, match=message):
        parse_formula(f"y ~ {right}", external=True)


@pytest.mark.parametrize(
    "template",
    [
        "{}",
        "I(a + {})",
        "C(a, {})",
        "C(a, Treatment({}))",
        "C(a, levels=[{}])",
        "poly({}, 2, raw=True)",
        "scale(a, {})",
        "I(center(a + {}))",
        "poly(a, 2, raw={})",
        "bs(a, knots=[1], lower_bound=0, upper_bound=9, extrapolation={})",
    ],
)
def test_external_text_is_never_run(template, tmp_path):
    marker = tmp_path / "marker"
    text = template.format(f"open({str(marker)!r}, 'w')")
    for formula, term in [(f"y ~ {text}", "Intercept"), (f"{text} ~ a", "a"), ("y ~ a", text)]:
        with pytest.raises(ValueError, match=r"not allowed|constants|Unknown term|uses no column"):
            External(formula, {term: 1.0}, n=10)
    assert not marker.exists()
