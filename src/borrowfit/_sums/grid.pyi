from typing import Any

import numpy as np

from .request import Sums

def spread(
    lattice: dict[str, Any],
    order: int,
    table: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray | None,
    first: np.ndarray,
    second: np.ndarray,
    shares: np.ndarray,
    grids: np.ndarray,
    bins: np.ndarray,
) -> None: ...
def gather(
    lattice: dict[str, Any],
    order: int,
    tables: np.ndarray,
    exponents: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray | None,
    grid: np.ndarray,
    upper_bins: np.ndarray,
    lower_bins: np.ndarray | None,
    sums: Sums,
    threads: int,
) -> None: ...
