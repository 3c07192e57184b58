from typing import Annotated

import typer

from pseudotrack.cli.common import JsonOption, show


def export(
    run: Annotated[str, typer.Argument(help="A training run's folder, or a student's file.")],
    out: Annotated[str, typer.Option(metavar="FILE.pth", help="The checkpoint to write.")],
    as_json: JsonOption = False,
) -> None:
    """Write a CoTracker3, TAPIR or TAPNext student as a checkpoint that the official code loads."""
    from pseudotrack.teachers.export import export_student

    result = export_student(run, out)
    show(result, f"Wrote {result['file']}: {result['architecture']}, under {result['licence']}.", as_json)
