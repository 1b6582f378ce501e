"""Data for examples and simulation studies."""

from ._nhanes import load_nhanes

__all__ = ["load_nhanes"]
