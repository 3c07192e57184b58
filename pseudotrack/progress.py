"""What a running job shows its user. All of it goes to stderr, so stdout stays free for results."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from pseudotrack.storage import redact

_FIRST_LOG_LINE_SECONDS, _LOG_LINE_SECONDS = 5, 30
_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    _console.print(redact(message))


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress(title: str, total: int, unit: str, done: int = 0) -> Iterator[Callable[..., None]]:
    """A bar with rate and time left; in a log file, a line now and then. Yields `advance(amount, note)`."""
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()]
    columns += [TextColumn("{task.fields[detail]}", markup=False), TimeRemainingColumn()]
    started, count, detail = time.monotonic(), done, ""

    def advance(amount: int = 1, note: str = "") -> None:
        nonlocal count, detail
        count += amount
        detail = ", ".join(filter(None, [_rate(count - done, time.monotonic() - started, unit), note]))
        bar.update(task, completed=count, detail=detail)

    def log_line() -> str:
        if count == done:
            return f"{title}: {count}/{total} {unit}"
        minutes_left = (total - count) * (time.monotonic() - started) / (count - done) / 60
        return f"{title}: {count}/{total}, {detail}, {minutes_left:.1f} min left"

    hidden = not _console.is_terminal or not total
    with Progress(*columns, console=_console, transient=True, disable=hidden) as bar:
        task, ended = bar.add_task(title, total=total, completed=done, detail=""), threading.Event()
        if not _console.is_terminal:
            threading.Thread(target=_log_until, args=(ended, log_line), daemon=True).start()
        try:
            yield advance
        finally:
            ended.set()


def _rate(count: int, seconds: float, unit: str) -> str:
    if 0 < count < seconds:
        return f"{seconds / count:,.1f} s/{unit.removesuffix('s')}"
    return f"{count / max(seconds, 1e-9):,.1f} {unit}/s"


def _log_until(ended: threading.Event, line: Callable[[], str]) -> None:
    """By the clock, so that a slow first step is no silence."""
    pause = _FIRST_LOG_LINE_SECONDS
    while not ended.wait(pause):
        say(line())
        pause = _LOG_LINE_SECONDS


@contextmanager
def timing(seconds: dict[str, float], stage: str) -> Iterator[None]:
    """Add the block's duration to its stage."""
    started = time.perf_counter()
    yield
    seconds[stage] = seconds.get(stage, 0) + time.perf_counter() - started
