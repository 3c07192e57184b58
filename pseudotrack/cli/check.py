from typing import Annotated, Any

import typer

from pseudotrack.cli.common import ConfigOption, JsonOption, SetOption, show


def check(
    videos: Annotated[
        list[str] | None,
        typer.Argument(metavar="VIDEOS", help="Also test cutting clips from the first of these videos."),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Also test writing to this folder.")
    ] = None,
    config: ConfigOption = "builtin",
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test that a recipe's teachers and student run on this hardware."""
    from pseudotrack.checking import run
    from pseudotrack.configs.loading import load_recipe

    result = run.check(load_recipe(config, overrides or ()), videos or (), out)
    show(result, check_summary(result), as_json)
    if not result["passed"]:
        raise typer.Exit(1)


def check_summary(result: dict[str, Any]) -> str:
    """Markdown, to paste into a bug report."""
    table = [("", "result", "device", "precision", "error", "speed", "peak memory")]
    table += [
        (
            f"{row['part']} {row['name']}",
            "FAILED" if row["problem"] else "ok",
            row["device"] or "",
            row["precision"] or "",
            "" if row["error"] is None else f"{row['error']:.2f} px",
            row["speed"] or "",
            "" if row["peak_gb"] is None else f"{row['peak_gb']:.1f} GB",
        )
        for row in result["rows"]
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in table]
    lines.insert(1, "|" + "|".join("-" * (width + 2) for width in widths) + "|")
    versions = ", ".join(f"{name} {version}" for name, version in result["versions"].items())
    problems = [
        f"The {row['part']} {row['name']} failed: {row['problem']}"
        for row in result["rows"]
        if row["problem"]
    ]
    return "\n\n".join([versions, "\n".join(lines), *(problems or ["All checks passed."])])
