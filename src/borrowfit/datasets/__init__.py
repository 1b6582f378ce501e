"""Data for examples and simulation studies."""

from ._dai_shao import SimulatedSurface, make_surface
from ._nhanes import load_nhanes
from ._slides import SimulatedStudy, make_mismeasured_covariate, make_missing_covariate

__all__ = [
    "SimulatedStudy",
    "SimulatedSurface",
    "load_nhanes",
    "make_mismeasured_covariate",
    "make_missing_covariate",
    "make_surface",
]
