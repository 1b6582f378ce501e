"""The direct path for a few targets among very many sources, a slice at a time, so that they are never all copied."""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise

import numpy as np

from borrowfit._sums.cloud import Cloud
from borrowfit._sums.request import Request, Sums, collected

from .path import SORT_FROM, DirectPath

_SLICE = 2**17  # sources that are copied at once: a megabyte for each column


class SlicedPath:
    def __init__(self, sources: Cloud, weights: list[np.ndarray]) -> None:
        self.sources, self.weights = sources, weights

    def suits(self, targets: Cloud) -> bool:
        return len(self.sources) > _SLICE and len(targets) < SORT_FROM and self.sources.ties is None

    def blocks(self, request: Request, targets: Cloud, own: np.ndarray | None, tol: float) -> Iterator[Sums]:
        def over(start: int, stop: int) -> Sums:
            part = Cloud(self.sources.points[start:stop], self.sources.n_threads)
            # A row of −1 leaves nothing out.
            blocks = DirectPath(part, [weights[start:stop] for weights in self.weights]).blocks(
                request, targets, None if own is None else np.where(own < stop, own - start, -1).clip(-1), tol
            )
            return collected(blocks, request, len(targets))

        # Equal slices, as one that held only a target's own row would have nothing to be relative to.
        edges = np.linspace(0, len(self.sources), -(-len(self.sources) // _SLICE) + 1).astype(int)
        yield reduce(_added, (over(start, stop) for start, stop in pairwise(edges)))


def _added(first: Sums, second: Sums) -> Sums:
    assert first.log_scale is not None
    assert second.log_scale is not None
    log_scale = np.maximum(first.log_scale, second.log_scale)
    a, b = np.exp(first.log_scale - log_scale), np.exp(second.log_scale - log_scale)
    parts = {name: a * getattr(first, name) + b * getattr(second, name) for name in ("values", "error", "mass")}
    return first._replace(log_scale=log_scale, **parts)
