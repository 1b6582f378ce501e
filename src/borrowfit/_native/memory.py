"""How much memory this process could have at most."""

import functools
import os
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def memory_bytes() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        # Without a limit, the file is absent or says "max".
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
