"""The progress bar of one call by the user. Loops announce their work with `expect`, and count it with `advance`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_DELAY = 2.0  # seconds
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
# A search's length is a guess. Once that is nearly spent, this share of the work is taken to be left.
_OVERRUN = 0.1


class _Bar:
    def __init__(self, description: str, delay: float) -> None:
        self.description, self.due = description, time.monotonic() + delay
        self.expected = self.done = 0.0
        self.drawn: tqdm | None = None

    def advance(self, work: float) -> None:
        self.done += work
        if self.done > self.expected:
            self.expected = self.done / (1 - _OVERRUN)
        if self.drawn is not None:
            self.drawn.total = self.expected
            self.drawn.update(work)
        elif time.monotonic() >= self.due:
            options = {"desc": self.description, "bar_format": _FORMAT, "leave": False, "miniters": 0}
            self.drawn = tqdm(total=self.expected, initial=self.done, **options)


_current: ContextVar[_Bar | None] = ContextVar("progress", default=None)


@contextmanager
def showing(progress: Any, description: str) -> Iterator[None]:
    """A call inside another, such as an external predictor's, adds to the outer bar."""
    if not isinstance(progress, bool) and not (isinstance(progress, str) and progress == "auto"):
        raise ValueError(f"progress must be 'auto', True or False; got {progress!r}.")
    if not progress or _current.get() is not None or (progress == "auto" and not _watched()):
        yield
        return
    bar = _Bar(description, _DELAY if progress == "auto" else 0)
    token = _current.set(bar)
    try:
        yield
    finally:
        _current.reset(token)
        if bar.drawn is not None:
            bar.drawn.close()


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def expect(work: float) -> None:
    if (bar := _current.get()) is not None:
        bar.expected += work


def advance(work: float) -> None:
    if (bar := _current.get()) is not None:
        bar.advance(work)
