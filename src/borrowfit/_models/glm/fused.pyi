import numpy as np

def run_chunks(
    predictors: list[tuple],
    point: np.ndarray,
    y: np.ndarray | None,
    weights: np.ndarray | None,
    variance: np.ndarray | None,
    precision: float,
    floor: float,
    mode: int,
    first: int,
    stop: int,
    chunk: int,
    out: np.ndarray,
    n_threads: int,
) -> None: ...
