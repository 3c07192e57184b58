"""`pseudotrack report`."""

from typing import Annotated

import typer

from pseudotrack.cli.common import JsonOption, show


def report(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="The dataset's folder or URL.")],
    out: Annotated[str, typer.Option(metavar="FILE.html", help="The page to write.")],
    run: Annotated[
        str | None,
        typer.Option(
            "--run",
            metavar="RUN",
            help="A finished training run to include. Default: DIR/student for DIR/dataset.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write an HTML report on a dataset and its student."""
    from pseudotrack.report.page import write_report

    result = write_report(dataset, out, run)
    show(result, f"Wrote {result['report']} ({result['bytes'] / 1e6:.1f} MB).", as_json)
