"""Fits and simulation studies on a local Dask cluster, through joblib."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, get_task_stream
from estimators import answers, people, unfitted
from joblib import parallel_config
from sklearn.model_selection import GridSearchCV, cross_validate

ROOT = str(Path(__file__).parents[1])
STUDY, SURVEY = people(90, 0), people(1500, 1)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        with Client(n_workers=1, threads_per_worker=2, **options) as client:
            assert os.getpid() not in client.run(os.getpid).values()
            yield client


def serial_and_on_cluster(client, work):
    serial = work(None)
    with parallel_config(backend="dask"), get_task_stream(client) as tasks:
        remote = work(-1)
    assert tasks.data
    return serial, remote


@pytest.mark.parametrize("name", ["two-step", "cml, binary"])
def test_cross_validation(client, name):
    def work(jobs):
        results = cross_validate(unfitted(name, SURVEY), STUDY, cv=3, n_jobs=jobs, return_estimator=True)
        return np.append(results["test_score"], [answers(model, STUDY) for model in results["estimator"]])

    np.testing.assert_allclose(*serial_and_on_cluster(client, work), rtol=0, atol=1e-12, equal_nan=False)


def test_a_grid_search(client):
    def work(jobs):
        search = GridSearchCV(unfitted("adaptive", SURVEY), {"bandwidth": [0.2, 0.5, 1]}, cv=3, n_jobs=jobs)
        return search.fit(STUDY).cv_results_["mean_test_score"]

    np.testing.assert_allclose(*serial_and_on_cluster(client, work), rtol=0, atol=1e-12, equal_nan=False)


def test_a_study_prints_the_same_table(client, monkeypatch, capsys):
    def table(*options):
        monkeypatch.setattr(sys, "argv", ["study", "--replicates", "3", *options])
        runpy.run_module("bench.studies.cml_slides", run_name="__main__")
        return capsys.readouterr().out

    with get_task_stream(client) as tasks:
        remote = table("--scheduler", client.scheduler.address)
    assert tasks.data
    assert remote.count("\n") > 2
    assert remote == table("--jobs", "1")
