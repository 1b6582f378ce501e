import numpy as np

from .request import Sums

def summarise(
    data: np.ndarray, centre: np.ndarray, scale: np.ndarray, chunk: int, out: np.ndarray, threads: int
) -> None: ...
def unscale(
    sums: Sums, tol: float, constant: int, size: float, out: np.ndarray, kept: np.ndarray, threads: int
) -> None: ...
def scatter(
    results: np.ndarray, kept: np.ndarray, rows: np.ndarray, out: np.ndarray, done: np.ndarray, threads: int
) -> None: ...
