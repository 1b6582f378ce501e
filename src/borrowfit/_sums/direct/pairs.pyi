import numpy as np

from borrowfit._sums.cloud import Tree
from borrowfit._sums.request import Sums, Terms, Window

TILE_SIZE: int

def scratch_size(d: int, terms: int, outputs: int) -> int: ...
def direct_sums(
    tree: Tree,
    weights: np.ndarray,
    window: Window,
    terms: Terms,
    targets: np.ndarray,
    own: np.ndarray | None,
    cut: float,
    size: int,
    scratch: np.ndarray,
    returned: np.ndarray | None,
    position: int,
    sums: Sums,
) -> None: ...
