"""Time borrowfit against its peers: ``uv run --group bench python -m bench [pytest options, such as -k rho]``."""

import os
import sys
from pathlib import Path

import pytest

# OpenMP and OpenBLAS read these as they load, so nothing above may import NumPy.
# Threads that spin after one contender's loop would take cores from the next.
os.environ["OMP_WAIT_POLICY"] = "passive"
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"
for override in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(override, None)

os.chdir(Path(__file__).parents[1])
sys.exit(pytest.main(["-q", "--override-ini=testpaths=bench", *sys.argv[1:]]))
