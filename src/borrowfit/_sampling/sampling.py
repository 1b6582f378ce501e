"""From each row's influence on some estimates to their covariance, under the way that the rows were drawn."""

from dataclasses import dataclass

import numpy as np

from borrowfit._linalg import at_least, block_diagonal, whitening
from borrowfit._models.glm import gram_of, pieces_of, squared_lengths
from borrowfit._models.influence import Influence, Terms

# Checked by the log-normal case in bench/studies/hard_cases.py.
_TAIL_FACTOR = 40.0
_TAILS_SEEN = 100_000  # rows


@dataclass(frozen=True, eq=False)
class Sampling:
    """Independent rows."""

    n_rows: int

    def covariance(self, *influences: Influence) -> np.ndarray:
        """Of all these estimates, one after another."""
        blocks = (np.vstack([influence.terms(rows).T for influence in influences]).T for rows in pieces_of(self.n_rows))
        bread = block_diagonal(*(influence.bread for influence in influences))
        return bread @ sum(map(gram_of, blocks)) @ bread.T

    def cautious_covariance(self, terms: Terms, own: np.ndarray, working: np.ndarray) -> np.ndarray:
        """Of a sum: in each direction, the larger of the terms' `own` covariance and a model's, `working`.

        Their own is far too small in a rare group that happens to have no events, and the model's is wrong under
        unequal noise. Their own is also widened where it rests on a few rows, as Student's t widens the normal.
        """
        return at_least(own + 2 * self._by_leverage(terms, own, 1), working)

    def unseen_tails(self, terms: Terms, covariance: np.ndarray) -> np.ndarray:
        """More variance for a sum whose terms have long tails, as a line's misfit to a skewed covariate has.

        Where single rows make up much of the `covariance`, the population holds others that are more extreme still.
        """
        if self.n_rows > _TAILS_SEEN:
            return np.zeros_like(covariance)
        return _TAIL_FACTOR * self._by_leverage(terms, covariance, 2)

    def _by_leverage(self, terms: Terms, covariance: np.ndarray, power: int) -> np.ndarray:
        whiten = whitening(covariance).whiten
        blocks = map(terms, pieces_of(self.n_rows))
        return np.sum([gram_of(block, squared_lengths(block, whiten) ** power) for block in blocks], axis=0)
