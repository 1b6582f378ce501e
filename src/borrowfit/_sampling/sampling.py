"""From each row's influence on some estimates to their covariance, under the way that the rows were drawn."""

from dataclasses import dataclass

import numpy as np

from borrowfit._linalg import block_diagonal, clipped_ratio, whitening
from borrowfit._models.glm import gram_of, pieces_of, product
from borrowfit._models.influence import Influence, Terms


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
        whiten = whitening(own).whiten
        for block in map(terms, pieces_of(self.n_rows)):
            whitened = product(block, whiten)
            own = own + 2 * gram_of(block, np.einsum("ij,ij->i", whitened, whitened))
        return own + clipped_ratio(working - own, whitening(working + own), 0, 1) @ (working + own)
