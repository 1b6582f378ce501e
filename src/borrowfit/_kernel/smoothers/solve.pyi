import numpy as np

from borrowfit._sums.request import Sums

def solve(
    sums: Sums,
    products: np.ndarray,
    floors: np.ndarray,
    error_roots: np.ndarray,
    middles: np.ndarray,
    spans: np.ndarray,
    max_inflation: float,
    tol: float,
    scratch: np.ndarray,
    results: np.ndarray,
    kept: np.ndarray,
) -> None: ...
