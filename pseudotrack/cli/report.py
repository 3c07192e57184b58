"""`pseudotrack report`."""

from typing import Annotated

import typer

from pseudotrack.cli.common import JsonOption, show


def report(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="A folder that `label` wrote.")],
    out: Annotated[str, typer.Option(metavar="FILE.html", help="The page to write.")],
    run: Annotated[
        str | None,
        typer.Option(
            "--run", metavar="RUN", help="A finished training run. That of `run` is found by itself."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write one self-contained page that shows a dataset's labels, and the student trained on them."""
    from pseudotrack.report.page import write_report

    result = write_report(dataset, out, run)
    show(result, f"Wrote {result['report']} ({result['bytes'] / 1e6:.1f} MB).", as_json)
