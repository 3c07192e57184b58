"""A dataset's state in a few lines, for people."""

from typing import Any

_MOST_LISTED = 10


def dataset_summary(status: dict[str, Any]) -> str:
    state = "complete" if status["complete"] else f"{status['pending']:,} videos pending"
    took = f", in {_duration(status['elapsed'])}" if "elapsed" in status else ""
    lines = [
        f"{status['clips']:,} clips from {status['labelled']:,} of {status['videos']:,} videos: "
        f"{status['shards']:,} shards, {_size(status['bytes'])}, {state}{took}."
    ]
    if busy := sum(status["seconds"].values()):
        shares = ", ".join(f"{stage} {seconds / busy:.0%}" for stage, seconds in status["seconds"].items())
        lines.append(f"Work: {shares}. The bottleneck is {next(iter(status['seconds']))}.")
    if status["drops"]:
        lines.append(
            "Clips dropped: " + ", ".join(f"{count:,} {why}" for why, count in status["drops"].items()) + "."
        )
    lines += _skipped(status["skipped"])
    lines += _listed("changed since they were planned", status.get("changed", []))
    lines += _listed("gone since they were planned", status.get("gone", []))
    if status["non_commercial"]:
        lines.append(f"These labels are for non-commercial use only ({', '.join(status['non_commercial'])}).")
    return "\n".join(lines)


def estimate_summary(estimate: dict[str, Any]) -> str:
    headline = (
        f"{estimate['videos']:,} videos to label. Judging by {estimate['sampled']}: "
        f"{estimate['clips']:,} clips in {estimate['shards']:,} shards, {_size(estimate['bytes'])}, "
        f"{_duration(estimate['seconds'])} with cluster.actors={estimate['actors']}. Nothing was written."
    )
    return "\n".join([headline, *_skipped(estimate["skipped"])])


def _skipped(rows: list[dict[str, str]]) -> list[str]:
    return _listed("skipped", [f"{row['source']}: {row['reason']}" for row in rows])


def _listed(what: str, items: list[str]) -> list[str]:
    if not items:
        return []
    # A file's name must not be able to send control codes to the terminal.
    shown = [f"  {item if item.isprintable() else repr(item)}" for item in items[:_MOST_LISTED]]
    rest = (
        [f"  and {len(items) - _MOST_LISTED:,} more: --json lists all."] if len(items) > _MOST_LISTED else []
    )
    return [f"{len(items):,} {what}:", *shown, *rest]


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
