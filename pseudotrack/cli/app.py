"""The `pseudotrack` program. Commands import their work when called, which keeps `--help` quick."""

import signal
import sys
import traceback
from importlib import import_module
from typing import Annotated

import typer

from pseudotrack.errors import PseudotrackError
from pseudotrack.storage import redact

COMMANDS = (
    "run",
    "check",
    "label",
    "status",
    "verify",
    "report",
    "train",
    "pretrain",
    "evaluate",
    "track",
    "export",
)

app = typer.Typer(
    help="Fine-tune a point tracker on your own videos, without annotation. Start with `run`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pseudotrack {version('pseudotrack')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for name in COMMANDS:
    app.command(name)(getattr(import_module(f"pseudotrack.cli.{name}"), name))


def main() -> None:
    terminated = False

    def on_sigterm(*_: object) -> None:
        """A scheduler's SIGTERM unwinds as Ctrl-C does, which is the one interruption that Ray passes on."""
        nonlocal terminated
        terminated = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, on_sigterm)
    try:
        app(prog_name="pseudotrack")
    except (PseudotrackError, OSError) as error:
        print(f"Error: {redact(str(error))}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
    except Exception:  # another library's message may quote a signed URL
        print(redact(traceback.format_exc()), end="", file=sys.stderr)
        sys.exit(1)
    finally:
        if terminated:
            sys.exit(128 + signal.SIGTERM)
