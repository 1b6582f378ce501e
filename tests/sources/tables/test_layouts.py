"""One model in many layouts, and the traps that each layout holds."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import borrowfit as bf

FORMULA = "y ~ age + sex"
AGE, MALE = "1.07 (1.06-1.07)", "1.51 (1.24-1.85)"
STACKED = "term;(1)\nage;0.064***\n;({})\nsexmale;0.412***\n;({})\nNum. obs.;3,728\n"
SPSS = """;;B;S.E.;Wald;df;Sig.;Exp(B);95% C.I.for EXP(B);
;;;;;;;;Lower;Upper
Step 1a;age;.064;.004;307.4;1;.000;1.067;1.059;1.074
;sex(1);.412;.102;16.216;1;.000;1.510;1.235;1.845
;Constant;-8.264;.395;437.5;1;.000;.000;;
a. Variable(s) entered on step 1: age, sex.;;;;;;;;;"""
SPSS_TERMS = {"terms": {"sex(1)": "sex[T.male]"}}
COEF = {"scale": "coef"}

READ = {
    "SPSS, B": (SPSS, SPSS_TERMS | COEF),
    "SPSS, Exp(B)": (SPSS, SPSS_TERMS),
    "GENMOD": (
        """Parameter;;DF;Estimate;Standard Error;Wald 95% Confidence Limits;;Wald Chi-Square;Pr > ChiSq
age;;1;0.0645;0.0037;0.0573;0.0717;307.4;<.0001
sex;male;1;0.4118;0.1023;0.2114;0.6123;16.22;<.0001
sex;female;0;0.0000;0.0000;0.0000;0.0000;.;.
Scale;;0;1.0000;0.0000;1.0000;1.0000;;""",
        COEF,
    ),
    "PROC GLM": (
        """Parameter;Estimate;;Standard Error;t Value;Pr > |t|
age;0.0645;;0.0037;17.53;<.0001
sex male;0.4118;B;0.1023;4.03;<.0001
sex female;0.0000;B;.;.;.""",
        COEF,
    ),
    "SAS units": (
        "Effect;Unit;Estimate;95% Confidence Limits;\nage;1.0000;1.067;1.059;1.074\n"
        "sex male vs female;1.0000;1.510;1.235;1.845",
        {},
    ),
    "texreg": (STACKED.format("0.004", "0.102"), COEF),
    "esttab": (STACKED.format("17.53", "4.03") + "t statistics in parentheses;", COEF),
    "stargazer": (";y\nage;0.064*** (0.004)\nsexmale;0.412*** (0.102)\nNote:;*p<0.1", COEF),
    "two models": (
        ";Small;Full\nage;0.050;0.064\n;(0.003);(0.004)\nsexmale;;0.412\n;;(0.102)",
        COEF | {"column": "Full"},
    ),
    "interval below": ("term;OR\nage;1.07\n;[1.06, 1.07]\nsexmale;1.51\n;[1.24, 1.85]", {}),
    "versus": (f"Factor;aOR (95% CI)\nAge, per year;{AGE}\nSex (male vs. female);{MALE}", {}),
    "versus under a heading": (f"Factor;aOR (95% CI)\nAge;{AGE}\nSex;\nMale vs female;{MALE}", {}),
    "male sex": (f"Factor;Odds ratio for y (95% CI)\nAge in years;{AGE}\nMale sex;{MALE}", {}),
    "contrasts": (f"Variable;Comparison;OR (95% CI)\nAge;per 1 year;{AGE}\nSex;male vs female;{MALE}", {}),
    "counts": (f"term;N;Event N;Yes;OR (95% CI)\nage;3728;581;63 ± 12;{AGE}\nsexmale;1836;333;333 (18%);{MALE}", {}),
    "counts on two lines": (f"term;Level;Ill;;AOR\n;;Yes;No;\nage;;;;{AGE}\nsex;male;333;1503;{MALE}", {}),
    "beta": ("term;B;SE B;β\nage;0.064;0.004;0.46\nsexmale;0.412;0.102;0.10", COEF),
    "survey p-values": ("term;OR (95% CI);p\nage;1.067 (1.051-1.083);<0.001\nsexmale;1.510 (1.020-2.235);0.042", {}),
}
REFUSED = [
    (SPSS, {}, "last level by default"),
    (STACKED.format("17.53", "4.03"), COEF, "has no label"),
    (f"term;OR (95% CI) per IQR\nage;{AGE}", {"column": "OR"}, "per iqr"),
    (f"term;OR per 10 units\nage;{AGE}", {}, "units in the formula"),
    (f"term;OR per log-unit\nage;{AGE}", {}, "per log"),
    (f"term;Interaction OR\nage;{AGE}", {}, "'interaction'.*column="),
    (f"term;OR\nage†;{AGE}\n† Per 1-SD increase.;", {}, "delete the note"),
    (f"term;OR\nPer 10-unit increase;\nage;{AGE}", {}, "delete the note"),
    (f"Table 2. Univariable analysis;\nterm;OR\nage;{AGE}", {}, "crude"),
    (f"term;Age-adjusted OR\nsexmale;{MALE}", {}, "crude"),
    (f"term;OR\nUnivariable;\nage;{AGE}\nMultivariable;\nsexmale;{MALE}", {}, "crude"),
    (f"term;OR\nSex (ref: male);{MALE}", {}, "matches no term"),
    (f"term;Unit;OR\nage;10;{AGE}", {}, "age, per 10"),
    (f"term;Unit;OR\nage;SD;{AGE}", {}, "matches no term"),
    (f"term;OR;Coding\nage;{AGE};reversed", {}, "'Coding'.*'reversed'.*drop it"),
    (f"term;OR;SD\nage;{AGE};17.5", {}, "'SD'.*drop it"),
    (f"Model;term;OR\n1;age;{AGE}\n2;sexmale;{MALE}", {}, "one model's rows"),
    (f"term;OR\nage;–\nsexmale;{MALE}", {}, "may not have held"),
    ("term;Standardized β\nage;0.46", COEF, "Standardized ones"),
    ("term;B;β\nage;0.064;0.46", COEF | {"column": "β"}, "per SD"),
    (f"term;OR\nsex a vs b;{MALE}\nsex b vs c;{MALE}", {}, "compare with one level"),
    ("term;OR;CI;CI_low;CI_high\nage;2.00;0.9;1.00;4.00", {}, "level=0.9"),
]


def read(text, formula=FORMULA, **options):
    table = pd.read_csv(io.StringIO(text), sep=";", dtype=str)
    return bf.External.from_table(formula, table, **{"family": "binomial", "scale": "ratio", "n": 3728} | options)


@pytest.mark.parametrize("name", READ)
def test_read(name):
    text, options = READ[name]
    source = read(text, **options)
    coef = source.coef.drop("Intercept", errors="ignore")
    assert coef.index[0] == "age"
    assert coef.index[1].lower() in ("sexmale", "sex[t.male]")
    np.testing.assert_allclose(coef, [0.0645, 0.4118], atol=0.004)
    assert "survey" in name or source.se[coef.index[1]] == pytest.approx(0.102, abs=0.002)


@pytest.mark.parametrize(("text", "options", "message"), REFUSED, ids=lambda value: str(value)[:30])
def test_refused(text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_a_column_of_units_finds_the_formulas_term():
    source = read("term;Unit;OR\nAge (years);10;1.80 (1.68-1.93)", "y ~ I(age / 10)")
    assert source.coef.to_dict() == pytest.approx({"I(age / 10)": np.log(1.8)})


def test_a_summary_pasted_as_text():
    fit = smf.logit("diabetes ~ age + sex", bf.datasets.load_nhanes()[:900]).fit(disp=0)
    table = pd.DataFrame({"line": str(fit.summary()).splitlines()})
    source = bf.External.from_table("diabetes ~ age + sex", table, scale="coef", family="binomial", n=900)
    np.testing.assert_allclose(source.coef, fit.params, atol=5e-5)


@pytest.mark.parametrize("name", ["age * sex=male", "age × sex [male]", "[sex=male] * age"])
def test_products_as_other_software_spells_them(name):
    study, formula = bf.datasets.load_nhanes()[:200], "sbp ~ age * sex"
    sources = [bf.External(formula, {term: -0.1}, n=1000) for term in (name, "age:sexmale")]
    fits = [bf.CMLRegressor(formula, external=source, on_conflict="keep").fit(study).params_ for source in sources]
    np.testing.assert_allclose(*fits)


def test_coefficients_as_a_frame():
    values = {"age": 0.06, "sexmale": 0.4}
    for frame in (pd.DataFrame([values]), pl.DataFrame([values]), pd.Series(values).to_frame()):
        assert bf.External(FORMULA, frame, n=100) == bf.External(FORMULA, values, n=100)
    with pytest.raises(TypeError, match="from_table"):
        bf.External(FORMULA, pd.DataFrame([values, values]), n=100)
