"""The user's side of a running loop: TensorBoard logs, a progress bar, and stopping cleanly on a signal."""

import math
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from pseudotrack import storage
from pseudotrack.errors import StorageError
from pseudotrack.progress import progress, say

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_SMOOTHING = 0.05


class Board:
    """Logs go straight to a local folder. For a remote one they gather here, and `upload` sends them.

    `SummaryWriter` writes from a thread. When that dies, as on a full disk, its caller waits for ever.
    """

    def __init__(self, url: str, first_step: int) -> None:
        self._url = url
        self._staging = None if storage.is_local(url) else tempfile.TemporaryDirectory()
        self._folder = Path(self._staging.name if self._staging else url)
        with self._writing():
            self._folder.mkdir(parents=True, exist_ok=True)
            self._writer = EventsWriter(str(self._folder / "events"), f".{uuid.uuid4().hex[:8]}")
        # This hides what an interrupted run logged after its last checkpoint.
        self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, group: str, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if isinstance(value, float | int) and math.isfinite(value):
                self._write(step, summary=scalar(f"{group}/{name}", value))

    def upload(self) -> None:
        for path in self._folder.iterdir() if self._staging else ():
            storage.write_bytes(storage.join(self._url, path.name), path.read_bytes())

    def close(self) -> None:
        with self._writing():
            self._writer.close()
        if self._staging:
            self._staging.cleanup()

    def _write(self, step: int, **content: Any) -> None:
        with self._writing():
            self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
            self._writer.flush()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"Cannot write the logs in {self._folder}: {error.strerror}.") from None


class Watch:
    """Called with each step's number and loss. Answers whether a signal has asked the run to stop."""

    def __init__(self, open_bar: Callable[[int], Callable[..., None]] | None) -> None:
        self.signal: int | None = None
        self._open_bar = open_bar
        self._advance: Callable[..., None] | None = None
        self._step, self._loss = 0, math.nan

    def __call__(self, step: int, loss: float) -> bool:
        if self._advance and step != self._step:
            self._loss += _SMOOTHING * (loss - self._loss)
            self._loss = self._loss if math.isfinite(self._loss) else loss
            self._advance(step - self._step, f"loss {self._loss:.3f}")
        elif not self._advance and self._open_bar:
            self._advance = self._open_bar(step)
        self._step = step
        return self.signal is not None

    def on_signal(self, number: int, _frame: object) -> None:
        if self.signal is not None:
            _leave(number)
        self.signal = number


@contextmanager
def watching(steps: int, shown: bool = True) -> Iterator[Watch]:
    """The first SIGTERM or Ctrl-C takes effect when the block ends, and a second one at once."""
    with ExitStack() as stack:

        def open_bar(step: int) -> Callable[..., None]:
            if step:
                say(f"Resuming from step {step}.")
            return stack.enter_context(progress("Training", steps, "steps", step))

        watch = Watch(open_bar if shown else None)
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            # None stands for a handler that was not set from Python, and cannot be put back.
            stack.callback(signal.signal, number, signal.signal(number, watch.on_signal) or signal.SIG_DFL)
        yield watch
    if watch.signal is not None:
        if shown:
            say("Stopped. The same command resumes from the last checkpoint.")
        _leave(watch.signal)


def _leave(number: int) -> None:
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    sys.exit(128 + number)
