"""The door to the kernel sums: try the cheapest path first, and redo the targets where its bound fails."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from .._native.cpu import load
from .._native.threads import threads_for
from .cloud import Cloud
from .direct_path import DirectPath, near
from .grid_path import GridPath
from .regions import choose_regions
from .request import Request, Sums

_columns = load("_sums.columns")


class SumPlan:
    """Sources and their weight columns, ready for any kernel, bandwidth and targets."""

    def __init__(self, sources: Cloud, weights: list[np.ndarray]) -> None:
        self.sources, self.weights = sources, weights
        self._direct = DirectPath(sources, weights)

    def run(self, request: Request, targets: Cloud, leave_out: bool = False) -> np.ndarray:
        """The request's results, shape (targets, width).

        With `leave_out`, the targets are the first rows of the sources, and each omits itself.
        """
        job = _Job(request, targets, self.sources.threads)
        regions = choose_regions(self.sources, targets, request)
        for region in regions:
            blocks = GridPath(self.sources, self.weights, request, region).blocks(job.points, len(regions) > 1)
            job.take(self._without_own(blocks, request) if leave_out else blocks)
        if regions and job.narrow():
            job.take(self._from_neighbours(job, leave_out))
        if request.tol > 0 and not regions and not request.window.compact:
            job.take(self._direct.blocks(request, job.points, job.row_numbers() if leave_out else None, request.tol))
        if job.narrow():
            job.take(self._direct.blocks(request, job.points, job.row_numbers() if leave_out else None, 0), final=True)
        return job.results

    def _without_own(self, blocks: Iterable[Sums], request: Request) -> Iterator[Sums]:
        """Subtract each target's own term. Where that cancels badly, the unchanged error bound now fails."""
        at_zero = request.window.shapes[:, 0].prod()
        firsts = np.cumsum(request.terms.counts) - request.terms.counts
        for sums in blocks:
            for first, weights in zip(firsts, self.weights, strict=True):
                sums.values[first] -= weights[sums.rows] if at_zero == 1 else at_zero * weights[sums.rows]
            if request.needs_mass:
                np.subtract(sums.mass, 1, out=sums.mass)
            yield sums

    def _from_neighbours(self, job: "_Job", leave_out: bool) -> Iterator[Sums]:
        """Exact sums over the sources near the targets that a grid left, which saves sorting all the others."""
        window, degree = job.request.window, job.request.window.degree + job.request.terms.degree
        # Far enough to serve targets whose mass is a millionth of one source's.
        reach = math.sqrt(2 * math.log(len(self.sources) * 10.0**degree * 1e6 / job.request.tol))
        rows = near(self.sources, job.points, window.scales[: window.p] / reach)
        if len(rows) == 0:
            return
        path = DirectPath(Cloud(self.sources.points[rows], self.sources.n_threads), [w[rows] for w in self.weights])
        own = np.searchsorted(rows, job.row_numbers()) if leave_out else None
        log_dropped = math.log(len(self.sources) * reach**degree) - reach**2 / 2
        for sums in path.blocks(job.request, job.points, own, job.request.tol * 1e-3):
            assert sums.log_scale is not None
            np.add(sums.error, np.exp(np.minimum(log_dropped - sums.log_scale, 700)), out=sums.error)
            yield sums


class _Job:
    """The results so far, and the targets that still lack one."""

    def __init__(self, request: Request, targets: Cloud, threads: int) -> None:
        self.request, self.threads = request, threads
        self.results = np.empty((len(targets), request.width))
        self._all, self._done = targets.points, np.zeros(len(targets), dtype=np.uint8)
        self.points = targets.points
        self._rows: np.ndarray | None = None

    def row_numbers(self) -> np.ndarray:
        return np.arange(len(self.points), dtype=np.int64) if self._rows is None else self._rows

    def narrow(self) -> bool:
        """Keep to the targets without a result, and say whether there are any."""
        done = self._done.view(bool)
        if done.all():
            return False
        if done.any():
            self._rows = np.flatnonzero(~done)
            self.points = self._all[self._rows]
        return True

    def take(self, blocks: Iterable[Sums], final: bool = False) -> None:
        for sums in blocks:
            rows = sums.rows if self._rows is None else self._rows[sums.rows]
            if isinstance(rows, slice):
                self.request.finish(sums, self.results[rows], self._done[rows])
                continue
            results, kept = np.empty((len(rows), self.request.width)), np.empty(len(rows), dtype=np.uint8)
            self.request.finish(sums._replace(rows=rows), results, kept)
            if final:
                kept[:] = 1
            _columns.scatter(results, kept, rows, self.results, self._done, threads_for(5 * len(rows), self.threads))
