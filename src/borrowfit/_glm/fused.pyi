import numpy as np

def sum_chunks(
    predictors: list[tuple],
    y: np.ndarray | None,
    weights: np.ndarray | None,
    point: np.ndarray,
    precision: float,
    floor: float,
    curvature: int,
    first: int,
    stop: int,
    chunk: int,
    out: np.ndarray,
    n_threads: int,
) -> None: ...
