"""The `pseudotrack` program. Commands import their work when called, which keeps `--help` quick."""

import signal
import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from pseudotrack.errors import PseudotrackError
from pseudotrack.storage import redact

COMMANDS = ("run", "label", "status", "verify", "report", "train", "pretrain", "evaluate", "track", "export")

app = typer.Typer(
    help="Adapt point trackers to your own footage, with no annotation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for name in COMMANDS:
    if find_spec(f"pseudotrack.cli.{name}"):
        app.command(name)(getattr(import_module(f"pseudotrack.cli.{name}"), name))


def main() -> None:
    # A scheduler's SIGTERM unwinds like Ctrl-C, so that workers are stopped and state is saved.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        app(prog_name="pseudotrack")
    except PseudotrackError as error:
        print(f"Error: {redact(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
