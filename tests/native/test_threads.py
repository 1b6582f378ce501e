import multiprocessing

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import borrowfit as bf
from borrowfit._native.blas import serial_blas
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


def test_overlapping_calls_leave_blas_as_it_was():
    def blas_threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before, first, second = blas_threads(), serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before
