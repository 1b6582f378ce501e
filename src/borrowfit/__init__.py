"""Regression for a small study that borrows summary statistics from a large one."""

from importlib.metadata import version

from . import datasets, theory
from ._cml.regressor import CMLRegressor
from ._errors import ConflictError, ConflictWarning, ConvergenceError, SeparationError
from ._external import External
from ._sums.kernel_sum import kernel_sum

__version__ = version("borrowfit")
