"""Public results over every family, design, method and kind of source, so that a change to any is a deliberate one.

`python tests/test_pinned.py` writes the values afresh.
"""

import functools
import json
import math
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import borrowfit as bf

PINNED = Path(__file__).parent / "cases" / "pinned.json"
PEOPLE = bf.datasets.load_nhanes().assign(
    visits=lambda rows: np.floor(rows.lead * 2),
    log_years=lambda rows: np.log(rows.age / 50),
    rare=lambda r: r.hba1c > 8,
)
STUDY, SURVEY = PEOPLE[:500], PEOPLE[1500:]
SELECTED = PEOPLE[:1500].groupby("diabetes").head(180)
MATCHED = PEOPLE[:1500].groupby(["diabetes", "sex"]).head(90)
RESPONSES = {
    ("gaussian", None): "sbp",
    ("binomial", "logit"): "diabetes",
    ("binomial", "probit"): "diabetes",
    ("binomial", "cloglog"): "diabetes",
    ("binomial", "log"): "rare",
    ("poisson", None): "visits",
    ("gamma", "log"): "hdl",
    ("gamma", "inverse"): "hdl",
}
LOGISTIC = {"formula": "diabetes ~ age + sex + waist", "family": "binomial"}


def fitted(formula, rows=SURVEY, **options):
    return bf.External.from_data(formula, rows, **options)


def risk_score(rows):
    return expit(-4.9 + 0.055 * rows.age)


def logistic_score(coef, y, rows):
    design = np.column_stack([np.ones(len(rows)), rows.age])
    return design * (y - expit(design @ coef))[:, None]


@functools.cache
def sources():
    """Each kind, and each way to state its uncertainty, for diabetes."""
    text, binomial = "diabetes ~ age + sex", {"family": "binomial"}
    whole, by_age = fitted(text, **binomial), fitted("diabetes ~ age", **binomial)
    bands = SURVEY.groupby(pd.cut(SURVEY.age, [20, 45, 65, 81], right=False), observed=True).diabetes
    selected = SURVEY.groupby("diabetes").head(400)
    return {
        "cov": whole,
        "n": bf.External(text, whole.coef, n=whole.n, **binomial),
        "se, rounded": bf.External(text, whole.coef.round(3), se=whole.se, decimals=3, **binomial),
        "exact": bf.External(text, whole.coef, n=math.inf, **binomial),
        "slopes only": bf.External(text, whole.coef[1:], n=whole.n, heterogeneity=0.002, **binomial),
        "in conflict": bf.External(text, whole.coef + np.array([1.5, 0, 0]), n=whole.n, **binomial),
        "linear": fitted(text),
        "means": bf.External.from_means("diabetes", bands.mean(), by="age", n=bands.size()),
        "predictor": bf.External.from_predictor("diabetes ~ age", risk_score, n=3000),
        "equation": bf.External.from_equation(logistic_score, by_age.coef.to_numpy(), n=by_age.n, columns=["age"]),
        "case-control": fitted(text, selected, design="case-control", **binomial),
        "two case-control": [
            fitted("diabetes ~ age", selected[::2], design="case-control", name="a", **binomial),
            fitted("diabetes ~ waist", selected[1::2], design="case-control", name="b", **binomial),
        ],
        "several": [
            fitted("diabetes ~ age", SURVEY[:1800], name="a", **binomial),
            fitted("diabetes ~ sex", SURVEY[1000:], name="b", **binomial),
        ],
        "shared": fitted(text, PEOPLE, shared="all", **binomial),
        "reference": fitted(text, reference=SURVEY[:700], **binomial),
    }


def borrowing(kind):
    return {"external": sources()[kind], "overlap": {("a", "b"): 800} if kind == "several" else None}


def cml(rows=STUDY, **options):
    return bf.CMLRegressor(**{"on_conflict": "release", "cov_type": "model"} | options), rows


def ck(formula="diabetes ~ age + waist + sex", **options):
    return bf.CKRegressor(formula, on_conflict="release", **options), STUDY[:250]


def cml_cases():
    for method in ("cml", "plugin", "gr"):
        for cov_type in ("model", "sandwich"):
            options = {"method": method, "cov_type": cov_type}
            for (family, link), y in RESPONSES.items():
                model = {"family": family, "link": link}
                source = fitted(f"{y} ~ age + sex", **model)
                yield (
                    f"{family} {link} {method} {cov_type}",
                    cml(formula=f"{y} ~ age + sex + waist", external=source, **model, **options),
                )
            yield (
                f"case-control study {method} {cov_type}",
                cml(SELECTED, **LOGISTIC, design="case-control", external=sources()["cov"], **options),
            )
        for kind in sources():
            if (method, kind) == ("gr", "reference"):
                continue
            options = {**LOGISTIC, "method": method, **borrowing(kind)}
            if kind != "two case-control" or method == "gr":
                yield f"{kind} {method}", cml(**options)
            if kind != "shared" and method != "plugin":
                yield f"case-control study, {kind} {method}", cml(SELECTED, design="case-control", **options)
        matched = {**LOGISTIC, "method": method, "design": "case-control", "strata": "sex"}
        yield f"strata {method}", cml(MATCHED, **matched, external=sources()["cov"])
        yield f"strata, pooled source {method}", cml(MATCHED, **matched, external=sources()["means"])
        yield f"strata, prevalence {method}", cml(MATCHED, **matched, prevalence={"female": 0.13, "male": 0.18})
    yield "alone", cml(**LOGISTIC)
    yield "alone, sandwich", cml(**LOGISTIC, cov_type="sandwich")
    yield "case-control study alone", cml(SELECTED, **LOGISTIC, design="case-control")
    yield "prevalence", cml(SELECTED, **LOGISTIC, design="case-control", prevalence=0.16)
    yield "kept in conflict", cml(**LOGISTIC, external=sources()["in conflict"], on_conflict="keep")
    proxy = fitted("sbp ~ age + bmi_reported")
    yield "proxy", cml(formula="sbp ~ age + bmi", external=proxy, proxies=["bmi_reported"])
    rates = fitted("visits ~ sex + offset(log_years)", family="poisson")
    yield "offset", cml(formula="visits ~ sex + waist", family="poisson", offset="log_years", external=rates)
    many = PEOPLE.sample(60_000, replace=True, random_state=0)
    rough = sources()["slopes only"]
    yield "large", cml(many, **LOGISTIC, external=rough, on_conflict="keep")
    yield "large case-control study", cml(many, **LOGISTIC, design="case-control", external=rough, on_conflict="keep")


def kernel_cases():
    rows, formula, source = STUDY[:250], "sbp ~ age + waist", fitted("sbp ~ age")
    for rule in ("auto", "cv", "cv-common", 0.6):
        yield f"kernel {rule}", (bf.KernelRegressor(formula, bandwidth=rule), rows)
        yield f"adaptive {rule}", ck(formula, external=source, bandwidth=rule)
        yield f"two-step {rule}", ck(formula, external=source, method="two-step", bandwidth=rule)
    yield "kernel, reduced", (bf.KernelRegressor("sbp ~ age + waist + bmi", transformer=bf.SIR(1)), rows)
    yield "kernel, compact", (bf.KernelRegressor(formula, kernel="epanechnikov", bandwidth=2.5, degree=1), rows)
    many = PEOPLE.sample(30_000, replace=True, random_state=0).assign(sbp=lambda r: r.sbp + np.cos(np.arange(30_000)))
    large = {"external": source, "on_conflict": "keep"}
    yield "large adaptive", (bf.CKRegressor(formula, **large), many)
    given = {"bandwidth": [0.6, 0.8, 0.3]}
    for kind in sources().keys() - {"reference"}:
        yield f"adaptive, {kind}", ck(**borrowing(kind), **given)
        yield f"two-step, {kind}", ck(**borrowing(kind), **given, method="two-step", first_bandwidth=[0.5, 0.5, 0.2])
    yield "adaptive auto, binary", ck(**borrowing("cov"))


def default_cases():
    for (family, link), y in RESPONSES.items():
        model = {"family": family, "link": link}
        source = fitted(f"{y} ~ age + sex", **model)
        yield (
            f"default, {family} {link}",
            (bf.CMLRegressor(f"{y} ~ age + sex + waist", external=source, **model), STUDY),
        )
    logistic = {**LOGISTIC, **borrowing("cov")}
    yield "default, case-control study", (bf.CMLRegressor(**logistic, design="case-control"), SELECTED)
    yield "default, gr", (bf.CMLRegressor(**logistic, method="gr"), STUDY)
    yield "default, adaptive", (bf.CKRegressor("sbp ~ age + waist", external=fitted("sbp ~ age")), STUDY[:250])
    yield "default, adaptive, binary", (bf.CKRegressor(LOGISTIC["formula"], **borrowing("cov")), STUDY[:250])


CASES = dict(sorted({**dict(cml_cases()), **dict(kernel_cases())}.items())) | dict(default_cases())


def results(model, rows):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(rows)
    found = {}
    if isinstance(model, bf.CMLRegressor):
        summary = model.summary()
        found = {name: summary[name] for name in ("estimate", "se", "internal_se")}
        found["dispersion"] = [model.dispersion_]
    else:
        found["prediction"] = model.predict(STUDY[:3])
    if not np.isnan(found.get("estimate", 0)).any():
        found["limits"] = model.predict_ci(STUDY[:3])[["lower", "upper"]].to_numpy().ravel()
    if test := getattr(model, "compatibility_", None):
        found["test"] = [test.statistic, test.df, len(model.released_), *test.table["z"]]
    return {name: [float(f"{value:.11g}") for value in values] for name, values in found.items()}


@pytest.mark.parametrize("name", CASES)
def test_a_result_is_as_pinned(name):
    found, pinned = results(*CASES[name]), json.loads(PINNED.read_text())[name]
    assert found.keys() == pinned.keys()
    for quantity, values in pinned.items():
        # The solvers stop within about this of their roots, and other processors round otherwise.
        np.testing.assert_allclose(found[quantity], values, rtol=2e-6, atol=1e-7, err_msg=quantity)


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(results(*case))}" for name, case in CASES.items()]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
