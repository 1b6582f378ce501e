"""The error that comes from having fitted the transformer to the same rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from borrowfit._data import Table
from borrowfit._kernel.embedding import Embedding, Training
from borrowfit._kernel.smoothers import Space
from borrowfit._kernel.tuning.splits import canonical_order, dealt

_GROUPS = 10

type Predictor = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class TransformerRefits:
    """A grouped jackknife. Only the transformer loses each group, so the smoother's own variance is left out."""

    training: Training
    fitted: Space
    refitted: Callable[[Space], Predictor]

    def errors(self, table: Table) -> np.ndarray:
        """(group, row), whose squares sum to a row's variance."""
        fits = [predict(embedding.points(table)) for embedding, predict in self._fits]
        return np.nan_to_num(np.sqrt(1 - 1 / len(fits)) * (fits - np.mean(fits, axis=0)))

    @cached_property
    def _fits(self) -> list[tuple[Embedding, Predictor]]:
        training, fitted = self.training, self.fitted
        groups, fits = _groups(fitted, training.y), []
        for group in range(groups.max() + 1):
            embedding, part = training.embed(np.flatnonzero(groups != group))
            cloud = part.targets(embedding.points(training.table))
            space = replace(part, cloud=cloud, weights=fitted.weights, clusters=fitted.clusters)
            fits.append((embedding, self.refitted(space)))
        return fits


def _groups(space: Space, y: np.ndarray) -> np.ndarray:
    if space.clusters is not None:
        return dealt(space.clusters, space, y, _GROUPS)
    # Dealing the rows out in order of y makes the groups alike, and independent of the rows' order.
    order = canonical_order(space, y)
    return np.argsort(order[np.argsort(y[order], kind="stable")]) % _GROUPS
