"""The direct path: any kernel and any number of covariates, to any accuracy."""

import math
import time
from collections.abc import Iterator

import numpy as np

from borrowfit._native import load, threads_for
from borrowfit._sums import tree as builder
from borrowfit._sums.buffers import aligned
from borrowfit._sums.cloud import Cloud, pack, spatial_order
from borrowfit._sums.request import BLOCK_VALUES, Request, Sums

_direct = load("_sums.direct.pairs")

_EXACT = 1e-17  # skipping less than this fraction of a sum changes no digit of it
SORT_FROM = 48  # targets that repay sorting the sources
_BLOCK_NS = 5e7  # between returns to Python, so that Ctrl-C lands; an older processor takes several times as long


def pair_cost(request: Request) -> float:
    """Nanoseconds on one thread."""
    return 0.3 + 0.04 * len(request.window.scales) + 0.03 * len(request.terms.output_powers)


def near(sources: Cloud, targets: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Rows that include every source within 1 / scales of some target, on the first three axes at most."""
    flags = np.empty(len(sources), dtype=np.uint8)
    threads = threads_for(2 * len(sources), sources.threads)
    builder.mark_near(sources.points, targets, scales, np.zeros(2**20, dtype=np.uint8), flags, threads)
    return np.flatnonzero(flags.view(bool))


class DirectPath:
    def __init__(self, sources: Cloud, weights: list[np.ndarray]) -> None:
        self.sources, self.weights = sources, weights
        self._packed: dict[bool, np.ndarray] = {}

    def blocks(self, request: Request, cloud: Cloud, own: np.ndarray | None, tol: float) -> Iterator[Sums]:
        """Sums at a cloud of targets, each leaving out the source whose row `own` gives."""
        window, terms, n, m = request.window, request.terms, len(self.sources), len(cloud)
        targets = cloud.points
        is_sorted = m >= SORT_FROM and n > 8 * builder.LEAF_SIZE
        # A category's penalty is a squared distance.
        metric = np.concatenate([window.scales[: window.p], np.sqrt(np.minimum(window.scales[window.p :], 100))])
        tree = self.sources.tree(metric if is_sorted else None)
        if is_sorted not in self._packed:
            self._packed[is_sorted] = pack(self.weights, tree.order, self.sources.threads)
        # A model holds a copy of its rows, and is often asked about the originals.
        order, same = None, targets is self.sources.points or np.array_equal(targets, self.sources.points)
        if is_sorted:
            order = tree.order if same else spatial_order(targets, metric, _direct.TILE_SIZE, self.sources.threads)
            own = None if own is None else tree.positions()[own]

        outputs, pair = len(terms.output_powers), pair_cost(request)
        output_error = np.full(outputs, np.abs(window.shapes).sum(axis=1).prod())
        if terms.degree:
            # Under a window wider than the data the moments are small, and what is skipped must be smaller still.
            tol *= min(1, (self.sources.spread * window.scales)[: window.p].min()) ** terms.degree
        # The last term allows for powers of z, which is about 9 where skipping starts.
        cut = 2 * (
            math.log(1.1 * n * output_error[0] / max(tol, _EXACT)) + (window.degree + terms.degree) * math.log(9)
        )
        threads = threads_for(m * (n * pair + 50), self.sources.threads)
        scratch = aligned(threads, _direct.scratch_size(targets.shape[1], len(terms.powers), outputs))
        returned = None
        if same and window.plain and terms.degree == 0 and n > 4 * builder.LEAF_SIZE and (own is None or tol > 0):
            # The cut must then hold for both ends of a pair: a mass of 1, or with luck 1/1000 for a row left out.
            cut += 0 if own is None else 14
            returned = aligned(threads, *self._packed[is_sorted].shape, zeroed=True)

        # Blocks are whole tiles, so that neither their size nor the thread count changes a result.
        tiles = fewest = max(threads, int(_BLOCK_NS * threads / (n * pair * _direct.TILE_SIZE)))
        start = 0
        while start < m:
            stop = min(m, start + _direct.TILE_SIZE * min(tiles, max(threads, BLOCK_VALUES // 16 // outputs)))
            rows = slice(start, stop) if order is None else order[start:stop]
            error, mass, log_scale = np.empty((3, stop - start))
            sums = Sums(rows, np.empty((outputs, stop - start)), error, output_error, mass, log_scale)
            began = time.perf_counter_ns()
            _direct.direct_sums(
                tree,
                self._packed[is_sorted],
                window,
                terms,
                targets[rows],
                None if own is None else own[rows],
                cut,
                # Small tiles let a few targets share the threads.
                _direct.TILE_SIZE if m >= SORT_FROM else 2,
                scratch,
                returned,
                start,
                sums,
            )
            if returned is not None:
                first, skipped = divmod(start, builder.LEAF_SIZE)
                leaves = returned[:, first : (stop - 1) // builder.LEAF_SIZE + 1].sum(axis=0)
                sums.values[:] += leaves.transpose(1, 0, 2).reshape(outputs, -1)[:, skipped : skipped + stop - start]
            # `fewest` assumes that no pair is skipped; where most are, longer blocks are as quick.
            quick = time.perf_counter_ns() - began < _BLOCK_NS / 20
            tiles = min(2 * tiles, 32 * fewest) if quick else max(fewest, tiles // 2)
            yield sums
            start = stop
