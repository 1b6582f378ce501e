from typing import Any

import numpy as np

from borrowfit._sums.request import Sums

def gather(
    lattice: dict[str, Any],
    order: int,
    tables: np.ndarray,
    parities: np.ndarray,
    exponents: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray | None,
    grid: np.ndarray,
    upper_bins: np.ndarray,
    lower_bins: np.ndarray | None,
    sums: Sums,
    threads: int,
) -> None: ...
