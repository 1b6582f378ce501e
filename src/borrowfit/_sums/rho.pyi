import numpy as np

ORDER: int

def overlaps(
    edges: np.ndarray,
    series: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    out: np.ndarray,
    n_threads: int,
) -> None: ...
