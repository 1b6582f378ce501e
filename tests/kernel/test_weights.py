import numpy as np
import pandas as pd
import pytest
from reference import kernel_matrix, smoother_matrix, well_conditioned
from samples import covariates, queries
from sklearn.decomposition import PCA

import borrowfit as bf
from borrowfit._kernel.smoothers.local_fit import LocalFit
from borrowfit._kernel.smoothers.space import Smoother, Space
from borrowfit._kernel.smoothers.weights import gradient, squares
from borrowfit._sums.cloud import Cloud
from borrowfit._sums.kernels import KERNELS


def sample(n, p, kernel="gaussian", shape="normal", levels=(), ordered=()):
    rng = np.random.default_rng(5)
    points = np.column_stack([covariates(shape, n, p), *(rng.integers(count, size=n) for count in levels)])
    y = np.sin(2 * points[:, 0]) + points[:, -1] + rng.normal(size=n)
    return points, y, LocalFit(Space.of(Cloud(points, None), KERNELS[kernel], levels, ordered, standardize=False), y)


def differences(predict, targets, p, step=1e-6):
    moves = np.eye(targets.shape[1])[:p] * step
    return np.column_stack([(predict(targets + move) - predict(targets - move)) / (2 * step) for move in moves])


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_slopes_and_variances_are_the_dense_ones(p, degree, path):
    points, y, fit = sample(1200, p, levels=(3,), ordered=(True,))
    h = (0.3 * p,) * p + (0.4,)
    smoother, targets = Smoother(h, degree), fit.space.cloud
    good = np.flatnonzero(well_conditioned(points, points[:40], h, degree, ordered=(True,)))
    dense = differences(lambda at: smoother_matrix(points, at, h, degree, ordered=(True,)) @ y, points[good], p)
    np.testing.assert_allclose(gradient(fit, smoother, targets, 1e-7)[good], dense, atol=1e-5 * np.ptp(y))

    found = squares(fit, smoother, targets, 1e-5, fit.details(smoother, targets, 1e-8))
    weights = smoother_matrix(points, points[good], h, degree, ordered=(True,))
    kernel = kernel_matrix(points, points[good], h, ordered=(True,))[0] ** 2
    np.testing.assert_allclose(found.weights[good], (weights**2).sum(axis=1), rtol=2e-5)
    np.testing.assert_allclose(found.mass[good], kernel.sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(found.mean[good], kernel @ y / kernel.sum(axis=1), atol=1e-5 * np.ptp(y))
    np.testing.assert_allclose(fit.left_out(smoother, 1e-8)[1][good], weights[np.arange(len(good)), good], rtol=1e-4)


@pytest.mark.parametrize(
    ("kernel", "degree"),
    [("gaussian", 0), ("gaussian", 1), ("gaussian", 2), ("gaussian4", 0), ("epanechnikov", 1), ("biweight", 2)],
)
def test_slopes_and_variances_hold_where_fits_blend_and_far_away(kernel, degree):
    points, _, fit = sample(60, 2, kernel, "lognormal")
    smoother, targets = Smoother((1.2, 1.5), degree), queries(points, 1.2, 60) + 1e-3
    cloud = Cloud(targets, None)
    numeric = differences(lambda at: fit.predict(smoother, Cloud(at, None), 0), targets, 2, 1e-5)
    np.testing.assert_allclose(gradient(fit, smoother, cloud, 0), numeric, rtol=2e-3, atol=2e-3)
    weights = LocalFit(fit.space, np.eye(60)).predict(smoother, cloud, 0)
    found = squares(fit, smoother, cloud, 0, fit.details(smoother, cloud, 0))
    np.testing.assert_allclose(found.weights, (weights**2).sum(axis=1), rtol=1e-4)


@pytest.mark.parametrize("transformer", [None, PCA(1)])
def test_gradient_is_the_derivative_of_predict_in_the_datas_units(transformer):
    points, y, _ = sample(200, 2)
    points = points * [10, 3] + [500, 0]
    model = bf.KernelRegressor(bandwidth=0.5, degree=1, transformer=transformer).fit(points, y)
    np.testing.assert_allclose(model.gradient(points[:3]), differences(model.predict, points[:3], 2, 1e-4), atol=1e-7)


def test_gradient_skips_categories_and_is_zero_where_a_risk_is_clipped():
    x = np.linspace(-2, 2, 80)
    frame = pd.DataFrame({"arm": ["a", "b"] * 40, "x": x, "event": x > 0})
    model = bf.KernelRegressor("event ~ arm + x", bandwidth=[0.5, 2], degree=1).fit(frame)
    slopes = model.gradient(frame)
    assert slopes.shape == (80, 1)
    assert slopes[0, 0] == slopes[-1, 0] == 0 < slopes[40, 0]
    assert bf.KernelRegressor("event ~ arm", bandwidth=0.5).fit(frame).gradient(frame).shape == (80, 0)
