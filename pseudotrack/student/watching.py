"""The user's side of a running loop: a progress bar, and stopping cleanly on a signal."""

import math
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from pseudotrack.progress import progress, say

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_SMOOTHING = 0.05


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
