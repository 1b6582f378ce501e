"""How a summary prints."""

import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from followed import followed

import borrowfit as bf
from borrowfit._printing import decimals_for, rounded, with_intervals

LONG = "self-reported <b>race</b> & ethnicity, as it was recorded at the first visit to the clinic, in $ and $"
PEOPLE = bf.datasets.load_nhanes().rename(columns={"race": LONG})
STUDY = PEOPLE[:300].assign(tiny=lambda rows: rows.waist * -1e-9, huge=lambda rows: rows.hdl * 1e9)
SOURCE = bf.External.from_data("diabetes ~ age + sex", PEOPLE[300:], family="binomial", name="<i>survey</i>")


def logistic(terms="age + sex + waist", rows=STUDY, external=SOURCE, **options):
    return bf.CMLRegressor(f"diabetes ~ {terms}", family="binomial", external=external, **options).fit(rows)


def cox():
    paper = bf.External.from_data("Surv(time, event) ~ age", followed(800, seed=1), family="cox")
    return bf.CoxRegressor("Surv(time, event) ~ age + sex", external=paper).fit(followed(120))


@pytest.mark.parametrize(
    "fit",
    [
        logistic,
        cox,
        lambda: logistic(external=None),
        lambda: logistic(f"age + sex + `{LONG}` + tiny + huge"),
        lambda: logistic("age + sex + s(waist)"),
        lambda: bf.pool([logistic("age + sex + tiny + huge", STUDY.assign(age=STUDY.age + k)) for k in (0, 1)]),
        lambda: bf.CKRegressor(f"diabetes ~ age + sex + `{LONG}`", external=SOURCE).fit(STUDY),
    ],
)
def test_a_summary_is_one_block_with_every_name_in_full(fit):
    table = fit().summary()
    title, block, _ = repr(table).split("\n\n")
    assert max(map(len, repr(table).splitlines())) <= 80
    assert re.search(r"\d+ rows, with \d+ events", title)
    assert all("".join(name.split()) in "".join(block.split()) for name in table.index)
    page = ElementTree.fromstring(table._repr_html_().replace("<br>", "\n"))
    assert [row[0].text for row in page.find("table/tbody")] == table.index.tolist()
    assert not page.findall(".//b") + page.findall(".//i")


def test_it_prints_the_study_s_own_interval():
    table, own = (logistic(external=source).summary(0.9, exponentiate=True) for source in (SOURCE, None))
    np.testing.assert_allclose(table[["internal_lower", "internal_upper"]], own[["lower", "upper"]])
    line = next(line for line in repr(table).splitlines() if line.startswith("age"))
    names = ["estimate", "lower", "upper", "internal_estimate", "internal_lower", "internal_upper"]
    np.testing.assert_allclose(np.array(line.split())[[1, 2, 3, 5, 6, 7]].astype(float), table.loc["age", names], 5e-4)
    assert re.search(r"OR +5% +95% +pvalue +OR +5% +95%", repr(table))


def test_events_are_counted_by_frequency_and_not_by_weight():
    rows, events = STUDY.assign(k=np.arange(300) % 7 + 1), STUDY.diabetes.sum()
    assert f"with {events} events" in repr(logistic(rows=rows, weights="k").summary())
    for scale in (1, 10_000):
        counted = logistic(rows=rows.assign(k=rows.k * scale), external=None, frequency="k")
        assert f"with {int(rows.k @ rows.diabetes) * scale:,} events" in repr(counted.summary())
    assert f"with {rows.k.sum():,} events" in repr(bf.CMLRegressor("k ~ age", family="poisson").fit(rows).summary())
    imputed = [logistic(rows=rows.assign(diabetes=rows.diabetes.mask(rows.diabetes.cumsum() <= k, 0))) for k in (0, 2)]
    assert f"with {events - 2} to {events} events" in repr(bf.pool(imputed).summary())


def test_it_stays_a_frame():
    table = logistic().summary()
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
    assert type(table[["se"]]) is pd.DataFrame
    table["remark"] = "mine"
    assert "mine" in repr(table)
    assert "mine" in table._repr_html_()


@pytest.mark.parametrize(
    ("estimate", "lower", "printed"),
    [
        (1.0634, 1.0512, "1.063 1.051"),
        (24.81, 8.77, "24.8 8.8"),
        (0.5, 0.0001, "0.50 0.0001"),
        (3e-7, 1e-7, "3.00e-07 1.00e-07"),
        (2.0, 2.0 - 1e-15, "2.0000 2.0000"),
        (0.0, 0.0, "0.00 0.00"),
    ],
)
def test_rounding_follows_the_interval(estimate, lower, printed):
    assert " ".join(rounded(value, decimals_for(estimate, lower)) for value in (estimate, lower)) == printed


def test_a_source_prints_within_80_columns():
    source = bf.External.from_data(f"diabetes ~ age + `{LONG}`", PEOPLE, family="binomial", name=LONG)
    assert max(map(len, repr(source).splitlines())) <= 80
    assert all("".join(name.split()) in "".join(repr(source).split()) for name in source.coef.index)


def test_a_spline_is_tested_as_a_whole():
    model = logistic("rcs(age, 4) + sex")
    assert f"rcs(age, 4), tested together: p = {model.wald_test('rcs(age, 4)').pvalue:.2g}" in repr(model.summary())


def test_a_column_of_intervals_keeps_each_limit_apart_from_its_estimate():
    rows = [(1.5, 0.9, 2.4), (1.1054, 1.099, 1.1118), (1 + 3e-9, 1 + 1e-9, 1 + 5e-9), (np.nan,) * 3]
    texts = with_intervals(rows, ratios=True)
    assert (*texts[:2], texts[3]) == ("1.500 (0.900, 2.400)", "1.105 (1.099, 1.112)", "")


def test_a_ratio_near_one_or_without_error_keeps_its_digits():
    texts = with_intervals([(1.0000052, 1.0000031, 1.0000073), (1.47, 1.47 - 1e-11, 1.47 + 1e-11)], ratios=True)
    assert texts == ["1.000005 (1.000003, 1.000007)", "1.47000 (1.47000, 1.47000)"]
