"""The direct path for heavily tied points, such as whole numbers: each distinct point is visited once."""

from collections.abc import Iterator

import numpy as np

from borrowfit._sums.cloud import Cloud, Ties
from borrowfit._sums.request import BLOCK_VALUES, Request, Sums, collected

from .path import DirectPath


class MergedPath:
    def __init__(self, ties: Ties, weights: list[np.ndarray]) -> None:
        self.ties, self.weights = ties, weights
        self.counts = np.bincount(ties.numbers)
        self.totals = [w[0] * self.counts if w.strides == (0,) else np.bincount(ties.numbers, w) for w in weights]
        self._path = DirectPath(ties.distinct, self.totals)

    def blocks(self, request: Request, targets: Cloud, own: np.ndarray | None, tol: float) -> Iterator[Sums]:
        distinct, numbers = self.ties
        if own is not None:
            left_out, numbers = np.unique(numbers[own], return_inverse=True)
            places = Cloud(distinct.points[left_out], distinct.n_threads)
            merged = self._collect(request, places, left_out.astype(np.int64), tol)
            self._restore_ties(merged, request, left_out)
        elif targets.ties is not None:
            places, numbers = targets.ties
            merged = self._collect(request, places, None, tol)
        else:
            yield from self._merged_blocks(request, targets, None, tol)
            return
        assert merged.log_scale is not None
        size = max(1, BLOCK_VALUES // (len(merged.values) + 3))
        for start in range(0, len(targets), size):
            rows = slice(start, min(len(targets), start + size))
            values, error, mass, log_scale = (
                part.take(numbers[rows], axis=-1)
                for part in (merged.values, merged.error, merged.mass, merged.log_scale)
            )
            if own is not None:
                # A row without ties was left out with its group, and had nothing restored.
                tied = self.counts[self.ties.numbers[own[rows]]] > 1
                for first, weights in zip(request.terms.firsts, self.weights, strict=True):
                    values[first] -= request.window.at_zero * tied * weights[own[rows]]
            yield Sums(rows, values, error, merged.output_error, mass, log_scale)

    def _merged_blocks(self, request: Request, targets: Cloud, own: np.ndarray | None, tol: float) -> Iterator[Sums]:
        # The bound counts sources, and each of these stands for this many on average.
        merged = len(self.ties.numbers) / len(self.ties.distinct)
        for sums in self._path.blocks(request, targets, own, tol / merged):
            np.multiply(sums.error, merged, out=sums.error)
            yield sums

    def _collect(self, request: Request, targets: Cloud, own: np.ndarray | None, tol: float) -> Sums:
        return collected(self._merged_blocks(request, targets, own, tol), request, len(targets))

    def _restore_ties(self, merged: Sums, request: Request, groups: np.ndarray) -> None:
        """Put back each left-out group that has several rows, at z = 0."""
        assert merged.log_scale is not None
        tied = self.counts[groups] > 1
        scale = np.exp(merged.log_scale[tied])
        for part in (merged.values, merged.error, merged.mass):
            part[..., tied] *= scale
        merged.log_scale[tied] = 0
        merged.mass[tied] += 1
        for first, totals in zip(request.terms.firsts, self.totals, strict=True):
            merged.values[first, tied] += request.window.at_zero * totals[groups[tied]]
