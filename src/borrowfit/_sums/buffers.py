"""Memory for the compiled loops."""

import math

import numpy as np

_LINE = 8  # doubles in a cache line


def aligned(*shape: int, zeroed: bool = False) -> np.ndarray:
    """An array that starts on a cache line. A vector that straddles two lines takes twice as long to load."""
    size = math.prod(shape)
    memory = (np.zeros if zeroed else np.empty)(size + _LINE)
    start = -(memory.__array_interface__["data"][0] // 8) % _LINE
    return memory[start : start + size].reshape(shape)


def whole_lines(size: int) -> int:
    return -(-size // _LINE) * _LINE
