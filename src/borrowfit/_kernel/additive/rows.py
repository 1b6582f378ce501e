"""What an additive fit is fitted to: the rows, and what sources tell of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from borrowfit._borrowing.constraint import weigh
from borrowfit._models.glm import Family


class Known(NamedTuple):
    """What sources tell: Gᵀμ is nearer to Gᵀy − `removed` than the study alone could say."""

    basis: np.ndarray  # G
    removed: np.ndarray
    surplus: np.ndarray  # their information along G, over the study's
    kept: np.ndarray  # what is left of the noise along G has the covariance of this times it


@dataclass(frozen=True, eq=False)
class Rows:
    points: np.ndarray
    y: np.ndarray
    family: Family
    sampling_weights: np.ndarray | None
    precision: np.ndarray | None = None  # the variance that the family gives each row, over its own
    design_effect: float = 1.0  # the rows that are worth one of a simple sample
    excess: np.ndarray | float = 0.0  # of the responses as given, over `y`
    known: Known | None = None
    centre: np.ndarray | float = 0.0  # of the coefficients' prior

    @property
    def weights(self) -> np.ndarray | None:
        return self.sampling_weights if self.precision is None else weigh(self.precision, self.sampling_weights)

    @property
    def spread(self) -> np.ndarray | float:
        return 1.0 if self.precision is None else 1 / self.precision

    def part(self, some: slice) -> Rows:
        """Without what is known."""
        sampling, precision = (v if v is None else v[some] for v in (self.sampling_weights, self.precision))
        return Rows(self.points[some], self.y[some], self.family, sampling, precision)

    @property
    def is_linear(self) -> bool:
        return self.family.name == "gaussian"

    def variances(self, means: np.ndarray) -> np.ndarray:
        """At unit dispersion."""
        return np.broadcast_to(1.0, len(means)) if self.is_linear else np.maximum(self.family.variance(means), 1e-12)
