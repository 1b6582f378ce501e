"""The kernels on one coordinate. Each is a polynomial times an envelope, which lets one loop serve them all."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval


@dataclass(frozen=True)
class Kernel:
    """``shape(z)`` times exp(−z²/2) or, if compact, times the indicator of |z| ≤ 1."""

    name: str
    compact: bool
    shape: tuple[float, ...]  # coefficients of 1, z, z², ...

    def __call__(self, z: np.ndarray) -> np.ndarray:
        envelope = np.abs(z) <= 1 if self.compact else np.exp(-0.5 * np.square(z))
        return polyval(z, self.shape) * envelope

    @property
    def positive(self) -> bool:
        return self.compact or len(self.shape) == 1

    def moment(self, power: int) -> float:
        """∫ z**power K(z) dz."""
        even = [(k, c) for k, c in enumerate(self.shape, power) if k % 2 == 0]
        if self.compact:
            return sum(2 * c / (k + 1) for k, c in even)
        return math.sqrt(2 * math.pi) * sum(c * math.prod(range(1, k, 2)) for k, c in even)

    @property
    def deviation(self) -> float:
        """The bandwidth of the Gaussian that smooths about as much as this kernel does at a bandwidth of 1."""
        return math.sqrt(self.moment(2) / self.moment(0)) if self.compact else 1 / self.shape[0]


KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel("gaussian", False, (1.0,)),
        Kernel("gaussian4", False, (1.5, 0.0, -0.5)),
        Kernel("epanechnikov", True, (1.0, 0.0, -1.0)),
        Kernel("biweight", True, (1.0, 0.0, -2.0, 0.0, 1.0)),
    )
}


def kernel_named(name: str) -> Kernel:
    if not isinstance(name, str) or name not in KERNELS:
        raise ValueError(f"kernel must be one of {', '.join(map(repr, KERNELS))}; got {name!r}.")
    return KERNELS[name]
