"""Changes to the data that must move no prediction or interval, or move them in step with the response."""

import functools

import numpy as np
import pandas as pd
import pytest
from estimators import ESTIMATORS, answers, fitted, people

import borrowfit as bf

STUDY, SURVEY, NEW = people(90, 0), people(1500, 1), people(12, 2)
SEEDS = range(2)
each_estimator = pytest.mark.parametrize("name", ESTIMATORS)


@functools.cache
def expected(name):
    return answers(fitted(name, STUDY, SURVEY), NEW)


def answers_after(change, name):
    return answers(fitted(name, change(STUDY), change(SURVEY)), change(NEW))


def assert_close(found, wanted, tolerance=1e-6):
    pd.testing.assert_frame_equal(found, wanted, rtol=0, atol=tolerance)


@each_estimator
@pytest.mark.parametrize("seed", SEEDS)
def test_row_order(name, seed):
    assert_close(answers_after(lambda rows: rows.sample(frac=1, random_state=seed), name).sort_index(), expected(name))


@pytest.mark.parametrize("options", [{}, {"cv": 4}, {"transformer": bf.SIR()}], ids=["copies", "folds", "transformer"])
def test_row_order_where_folds_are_drawn(options):
    rows = STUDY if options else STUDY.sample(150, replace=True, random_state=0)
    response = "event" if options else "y"
    model = bf.KernelRegressor(f"{response} ~ age + waist", **options)
    assert_close(answers(model.fit(rows.sample(frac=1, random_state=1)), NEW), answers(model.fit(rows), NEW))


@each_estimator
@pytest.mark.parametrize("seed", SEEDS)
def test_units_and_origins_of_covariates(name, seed):
    rng = np.random.default_rng(seed)
    units = np.array([-1, 1]) * 10.0 ** rng.uniform(-9, 9, size=2)
    origins = rng.normal(scale=1000, size=2)

    def change(rows):
        return rows.assign(age=units[0] * (rows.age - origins[0]), waist=units[1] * (rows.waist - origins[1]))

    assert_close(answers_after(change, name), expected(name))


@each_estimator
def test_a_covariate_near_3_5_million(name):
    found = answers_after(lambda rows: rows.assign(age=rows.age + 3.5e6, waist=rows.waist - 3.5e6), name)
    assert_close(found, expected(name))


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if "binary" not in name])
@pytest.mark.parametrize(("unit", "origin"), [(1, 3.5e6), (1e-9, -50), (-1e9, 7)])
def test_units_and_origin_of_the_response(name, unit, origin):
    found = answers_after(lambda rows: rows.assign(y=unit * (rows.y + origin)), name)
    back = (found / unit - origin).assign(se=found.se / abs(unit))
    # The shift rounds y, and a quasi-Newton search magnifies that 5e-10 by its difference step of 1e-4.
    tolerance = 2e-5 if "two-step" in name and origin > 1e6 else 1e-6
    assert_close(back if unit > 0 else back.assign(lower=back.upper, upper=back.lower), expected(name), tolerance)


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if "binary" in name])
def test_which_outcome_is_the_event(name):
    found = answers_after(lambda rows: rows.assign(event=1 - rows.event), name)
    assert_close((1 - found).assign(se=found.se, lower=1 - found.upper, upper=1 - found.lower), expected(name))
