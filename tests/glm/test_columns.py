import importlib

import numpy as np
import pytest
from reference_cml import PAIRS, simulate_glm

from borrowfit._models.glm import passes
from borrowfit._models.glm.columns import curves_of, gram_of, mean_of, product, triangle_of
from borrowfit._native.arrays import stacked
from borrowfit._native.machine import cpu_levels
from borrowfit._native.threads import using_threads


@pytest.fixture(params=cpu_levels(), autouse=True)
def _every_build(request, monkeypatch):
    monkeypatch.setattr(passes, "_fused", importlib.import_module(f"borrowfit._models.glm.fused_{request.param}"))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n", [1, 131, 30_001])
def test_products_agree_with_numpy(n, order, monkeypatch):
    monkeypatch.setattr(passes, "_WORK_PER_CALL", 1)
    rng = np.random.default_rng(0)
    x, weights, matrix = rng.normal(size=(n, 7)).copy(order), rng.normal(size=n), rng.normal(size=(7, 3))
    with using_threads(2):
        np.testing.assert_allclose(gram_of(x, weights), (x.T * weights) @ x, atol=1e-10)
        np.testing.assert_allclose(product(x, matrix), x @ matrix, atol=1e-13)
        np.testing.assert_allclose(triangle_of(x).T @ triangle_of(x), x.T @ x, atol=1e-9)
        assert product(x, matrix[:, :0]).shape == (n, 0)
        columns = [np.broadcast_to(1.0, n), x[::-1, 2], x[:, 0] > 0, np.arange(n)]
        np.testing.assert_array_equal(stacked(columns, n, "F"), np.column_stack(columns))


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_curves_agree_with_the_family(name, link):
    rows, coef = simulate_glm(name, link, 263), np.array([2.0 if link == "inverse" else -1.2, 0.4, -0.2])
    family, eta = rows.family, rows.x @ coef + rows.offset
    mean = family.link.mean(eta)
    np.testing.assert_allclose(mean_of(rows.x, coef, family, rows.offset), mean, rtol=1e-13)
    expected = [mean, family.link.slope(eta), 1.7 * family.variance(mean)]
    np.testing.assert_allclose(curves_of(rows.x, coef, family, rows.offset, 1.7), expected, rtol=1e-12)
