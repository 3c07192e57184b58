from typing import Annotated

import typer

from pseudotrack.cli.common import JsonOption, show


def export(
    run: Annotated[str, typer.Argument(help="A trained student's folder or file, or tiny or small.")],
    out: Annotated[
        str, typer.Option(metavar="FILE", help="FILE.onnx for tiny and small, FILE.pth for other networks.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Export a student to ONNX, or for its network's official code."""
    from pseudotrack.teachers.export import export_student

    result = export_student(run, out)
    show(result, f"Wrote {result['file']} ({result['architecture']}, licence {result['licence']}).", as_json)
