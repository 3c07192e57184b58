import typer

from pseudotrack.cli.common import DatasetArgument, JsonOption, show


def verify(dataset: DatasetArgument, as_json: JsonOption = False) -> None:
    """Check a dataset's files against their checksums."""
    from pseudotrack.dataset import integrity

    result = integrity.verify(dataset)
    lines = [f"{each['shard']} is damaged: {each['reason']}." for each in result["damaged"]]
    lines.append(
        "Run the same `label` or `track` again to redo them."
        if lines
        else f"All {result['shards']:,} shards are intact."
    )
    show(result, "\n".join(lines), as_json)
    raise typer.Exit(0 if result["ok"] else 1)
