"""Ending a worker that hangs. The watchdog is a C thread, which needs no GIL."""

import faulthandler
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_deadlines: list[float] = []


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """End this process if the block takes longer. Several threads may each be in one."""
    due = time.monotonic() + seconds
    with _lock:
        _deadlines.append(due)
        _watch_the_earliest()
    try:
        yield
    finally:
        with _lock:
            _deadlines.remove(due)
            _watch_the_earliest()


def _watch_the_earliest() -> None:
    if _deadlines:
        faulthandler.dump_traceback_later(max(min(_deadlines) - time.monotonic(), 1e-3), exit=True, file=2)
    else:
        faulthandler.cancel_dump_traceback_later()
