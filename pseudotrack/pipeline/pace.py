"""What an actor's time goes to. Stages overlap, so their sums do not show which one holds the others up."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

# A moment counts for the first of these that is under way. With none, the actor is waiting for a unit.
_STAGES = ("teachers", "preparation", "encoding", "upload")


class Pace:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._under_way: Counter[str] = Counter()
        self._seconds: dict[str, float] = {}
        self._last_change: float | None = None

    @contextmanager
    def during(self, stage: str) -> Iterator[None]:
        self._change(stage, 1)
        try:
            yield
        finally:
            self._change(stage, -1)

    def take(self) -> dict[str, float]:
        """The seconds that count for each stage, since the last call."""
        with self._lock:
            seconds, self._seconds = self._seconds, {}
        return seconds

    def _change(self, stage: str, step: int) -> None:
        with self._lock:
            now = time.monotonic()
            if self._last_change is not None:
                current = next((each for each in _STAGES if self._under_way[each]), "the driver")
                self._seconds[current] = self._seconds.get(current, 0) + now - self._last_change
            # The wait for the first clip is the job's start-up, and says nothing about its balance.
            if self._last_change is not None or stage == "teachers":
                self._last_change = now
            self._under_way[stage] += step
