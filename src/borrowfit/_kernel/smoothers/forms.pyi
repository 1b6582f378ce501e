import numpy as np

def bilinear(
    values: np.ndarray,
    products: np.ndarray,
    roots: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    forms: np.ndarray,
    sizes: np.ndarray,
    threads: int,
) -> None: ...
