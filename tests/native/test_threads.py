import multiprocessing

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import borrowfit as bf
from borrowfit._native.threads import thread_count

POINTS = np.random.default_rng(0).normal(size=(20_000, 2))


def test_threadpoolctl_sets_the_default():
    with threadpool_limits(1, user_api="openmp"):
        assert thread_count(None) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_model_fitted_before_a_fork_works_after_it():
    model = bf.KernelRegressor(bandwidth=0.2, n_threads=2).fit(POINTS, POINTS[:, 0])
    expected = model.predict(POINTS)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(
        target=lambda: results.put([model.predict(POINTS), model.fit(POINTS, POINTS[:, 0]).predict(POINTS)]),
        daemon=True,
    )
    child.start()
    np.testing.assert_allclose(results.get(timeout=20), [expected] * 2, rtol=0, atol=1e-12)
    child.join()
