"""The tests of the compiled loops, again on each build that this processor does not pick by itself."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from borrowfit._native.cpu import LEVEL
from borrowfit._native.machine import cpu_levels

COMPILED = ["tests/sums", "tests/kernel/test_local_fit.py", "tests/glm/test_row_sums.py"]


def python(*arguments, **variables):
    root, environment = Path(__file__).parents[2], os.environ | variables
    return subprocess.run([sys.executable, *arguments], cwd=root, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("level", [level for level in cpu_levels() if level != LEVEL])
def test_other_builds_pass(level):
    result = python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *COMPILED, BORROWFIT_CPU=level)
    assert result.returncode == 0, result.stdout


def test_an_unknown_level_is_refused():
    assert "BORROWFIT_CPU='v9' is not a level" in python("-c", "import borrowfit", BORROWFIT_CPU="v9").stderr
