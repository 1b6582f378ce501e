"""How each row moves some estimates: all that borrowing needs to know of a model or a source."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# For some rows, each one's term in the estimating equations.
Terms = Callable[[slice], np.ndarray]


class Influence(NamedTuple):
    """A row moves the estimates by `bread` @ its terms, which are computed for a few rows at a time."""

    terms: Terms
    bread: np.ndarray
