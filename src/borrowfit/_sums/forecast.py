"""Say how much work lies ahead, and warn where it is quadratic and long."""

import math
import time
from collections.abc import Callable

from borrowfit import _progress
from borrowfit._errors import SlowWarning, warn

from .cloud import Cloud
from .grid.regions import grids_serve, most_cells
from .request import Window

LONG_SECONDS = 60.0  # the wait that deserves a warning
_DEAREST_PAIR = 2e-8  # seconds: a local quadratic in five covariates, without vector instructions
_PROBES = 64  # targets that are timed, twice, and only where they are at most a sixteenth of all
_TYPICAL_SIDE = 60  # cells on an axis, to guess before any grid is planned whether one will fit
_TO_A_GRID = (
    "It is linear for the Gaussian kernel with up to three continuous covariates, few levels and the default tol. "
    "Otherwise merge levels, reduce the covariates with transformer=bf.SIR(3), give the bandwidths, or use fewer rows."
)


def _linear(sources: Cloud, window: Window, tol: float) -> bool:
    """Each combination of levels needs a grid of its own."""
    cells = math.prod(window.levels) * _TYPICAL_SIDE**window.p
    return grids_serve(window, tol) and cells <= most_cells(len(sources))


def work_per_target(sources: Cloud, window: Window, tol: float) -> int:
    return 1 if _linear(sources, window, tol) else len(sources)


def announce(
    run: Callable[[Cloud], object], sources: Cloud, targets: Cloud, window: Window, tol: float, passes: float = 1
) -> None:
    """`run` makes one of the passes, at the targets that it is given."""
    _progress.expect(passes * len(targets) * work_per_target(sources, window, tol))
    if not _linear(sources, window, tol):
        warn_if_long(run, sources, targets, passes, _TO_A_GRID)


def warn_if_long(run: Callable[[Cloud], object], sources: Cloud, targets: Cloud, passes: float, remedy: str) -> None:
    if passes * len(targets) * len(sources) * _DEAREST_PAIR < LONG_SECONDS or len(targets) < 16 * _PROBES:
        return
    # Timing some targets allows for the pairs that are skipped. The first round also sorts the sources.
    probes = Cloud(targets.sample[:_PROBES], targets.n_threads)
    run(probes)
    start = time.perf_counter()
    run(probes)
    seconds = (time.perf_counter() - start) * passes * len(targets) / _PROBES
    if seconds > LONG_SECONDS:
        duration = f"{seconds / 60:.0f} minute(s)" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
        warn(f"This will take roughly {duration}, as its time grows with the square of the rows. {remedy}", SlowWarning)
