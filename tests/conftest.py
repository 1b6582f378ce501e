import os

import pytest

from borrowfit._sums import plan
from borrowfit._sums.cloud import Cloud
from borrowfit._sums.grid import regions


def pytest_configure(config):
    """The workers of `-n` inherit these. One's idle threads would otherwise spin on the cores that another needs."""
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.fixture
def grids(monkeypatch):
    """Make the direct path look so dear that small inputs take the grid too, and list the grids that were built."""
    built, grid_path = [], plan.GridPath
    monkeypatch.setattr(regions, "pair_cost", lambda request: 30.0)
    monkeypatch.setattr(Cloud, "ties", None)
    monkeypatch.setattr(plan, "GridPath", lambda *args: built.append(args[3]) or grid_path(*args))
    return built


@pytest.fixture(params=["direct", "grid"])
def path(request, monkeypatch):
    """Run a test once on each path, and fail it if the grid was never reached."""
    if request.param == "direct":
        monkeypatch.setattr(plan, "choose_regions", lambda *args: [])
        yield request.param
    else:
        built = request.getfixturevalue("grids")
        yield request.param
        assert built
