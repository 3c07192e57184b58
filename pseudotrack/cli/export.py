from typing import Annotated

import typer

from pseudotrack.cli.common import JsonOption, show


def export(
    run: Annotated[str, typer.Argument(help="A training run's folder, a student's file, tiny or small.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="The file to write: FILE.onnx or FILE.pth.")],
    as_json: JsonOption = False,
) -> None:
    """Write `tiny`, `small` or a student of theirs as ONNX, and other students for their official code."""
    from pseudotrack.teachers.export import export_student

    result = export_student(run, out)
    show(result, f"Wrote {result['file']}: {result['architecture']}, under {result['licence']}.", as_json)
