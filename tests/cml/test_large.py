"""What holds once a sample spans many chunks."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import borrowfit as bf
from borrowfit import _progress


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(0), 120_000
    x, z = rng.normal(size=(2, n))
    return pd.DataFrame({"x": x, "z": z, "y": rng.binomial(1, expit(x + z / 2 - 1))})


def estimator(rows, **options):
    coef = bf.External.from_data("y ~ x", rows[:5000], family="binomial").coef
    source = bf.External("y ~ x", coef, family="binomial", n=5000)
    return bf.CMLRegressor("y ~ x + z", family="binomial", external=source, **options)


@pytest.mark.parametrize("options", [{}, {"method": "gr"}, {"design": "case-control"}, {"cov_type": "sandwich"}])
def test_the_thread_count_changes_nothing(rows, options):
    one, two = (estimator(rows, n_threads=count, **options).fit(rows) for count in (1, 2))
    np.testing.assert_allclose(one.summary(), two.summary(), rtol=1e-12)
    assert one.compatibility_.statistic == pytest.approx(two.compatibility_.statistic, rel=1e-12)


def test_predictions_do_not_depend_on_the_other_rows(rows):
    model = estimator(rows).fit(rows)
    np.testing.assert_allclose(model.predict(rows)[::999], model.predict(rows[::999]), rtol=1e-14)
    np.testing.assert_allclose(model.predict_ci(rows)[::999], model.predict_ci(rows[::999]), rtol=1e-14)


def test_a_fit_does_about_the_work_that_it_announces(rows, monkeypatch):
    expected, done = [], []
    model = estimator(rows)
    monkeypatch.setattr(_progress, "expect", expected.append)
    monkeypatch.setattr(_progress, "advance", done.append)
    model.fit(rows)
    assert len(done) > 10
    assert sum(done) == pytest.approx(sum(expected), rel=0.3)
