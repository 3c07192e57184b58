"""What a running job shows its user. All of it goes to stderr, so stdout stays free for results."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from pseudotrack.storage import redact

_LOG_LINE_SECONDS = 30
_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    _console.print(redact(message))


@contextmanager
def progress(title: str, total: int, unit: str, done: int = 0) -> Iterator[Callable[..., None]]:
    """A bar with rate and time left; in a log file, a line now and then. Yields `advance(amount, note)`."""
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()]
    columns += [TextColumn("{task.fields[detail]}", markup=False), TimeRemainingColumn()]
    started = logged = time.monotonic()
    count = done
    with Progress(*columns, console=_console, transient=True, disable=not _console.is_terminal) as bar:
        task = bar.add_task(title, total=total, completed=done, detail="")

        def advance(amount: int = 1, note: str = "") -> None:
            nonlocal count, logged
            count += amount
            now = time.monotonic()
            rate = (count - done) / max(now - started, 1e-9)
            detail = f"{rate:.3g} {unit}/s" + (f", {note}" if note else "")
            bar.update(task, completed=count, detail=detail)
            if bar.disable and rate and now - logged >= _LOG_LINE_SECONDS:
                logged = now
                say(f"{title}: {count}/{total}, {detail}, {(total - count) / rate / 60:.1f} min left")

        yield advance


@contextmanager
def timing(seconds: dict[str, float], stage: str) -> Iterator[None]:
    """Add the block's duration to its stage. Summaries name the bottleneck from these."""
    started = time.perf_counter()
    yield
    seconds[stage] = seconds.get(stage, 0) + time.perf_counter() - started
