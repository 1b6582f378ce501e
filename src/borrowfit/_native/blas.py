"""Even a small factorisation wakes BLAS's threads, which then spin on the cores that our next pass needs."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


class _Limit:
    """The limit is the whole process's, so of overlapping calls only the last to end may lift it."""

    def __init__(self) -> None:
        self.holders = 0
        self.limiter: Any = None
        self.renew_lock()
        # Another thread may hold the lock at a fork, and the child does not have that thread.
        os.register_at_fork(after_in_child=self.renew_lock)

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    @functools.cached_property
    def libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")


_limit = _Limit()


@contextmanager
def serial_blas() -> Iterator[None]:
    with _limit.lock:
        if not _limit.holders:
            _limit.limiter = _limit.libraries.limit(limits=1)
        _limit.holders += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.holders -= 1
            if not _limit.holders:
                _limit.limiter.restore_original_limits()
