"""Choose, once at import, among the builds of each hot module."""

import importlib
import os
from types import ModuleType

from .machine import cpu_levels

LEVEL = os.environ.get("BORROWFIT_CPU") or cpu_levels()[-1]
if LEVEL not in cpu_levels():
    raise ImportError(
        f"BORROWFIT_CPU={LEVEL!r} is not a level this processor runs. Unset it, or use one of {cpu_levels()}."
    )


def load(module: str) -> ModuleType:
    """The build of a hot module, such as ``"_sums.direct.pairs"``, for this processor."""
    return importlib.import_module(f"borrowfit.{module}_{LEVEL}")
