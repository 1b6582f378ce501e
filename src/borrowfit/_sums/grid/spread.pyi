from typing import Any

import numpy as np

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
    threads: int,
) -> None: ...
