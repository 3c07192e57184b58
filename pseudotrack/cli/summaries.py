"""A dataset's state in a few lines, for people."""

from typing import Any

_MAX_LISTED = 10
_MIN_SHARE_SHOWN = 0.002
_REMEDIES = {
    "teachers": "add GPUs or cores, or lower teachers.per_clip or queries.count",
    "preparation": "add cores, or use videos that are smaller or quicker to fetch",
    "encoding": "add cores to the teachers' nodes",
    "upload": "write to a faster store, or lower shards.jpeg_quality",
    "the driver": "raise shards.videos",
}
_TRACKING_REMEDIES = {
    "teachers": "add GPUs or cores, or track fewer points",
    "upload": "write to a faster store",
}


def dataset_summary(status: dict[str, Any]) -> str:
    state = "complete" if status["complete"] else f"{_counted(status['pending'], 'video')} pending"
    clips, videos, shards = _amounts(status)
    lines = [f"{clips} from {status['labelled']:,} of {videos}: {shards}, {_size(status['bytes'])}, {state}."]
    if status["task"] == "track":
        frames, files = _counted(status["frames"], "frame"), _counted(status["shards"], "Parquet file")
        done = f"Tracked {status['labelled']:,} of {videos}, with {frames}"
        lines = [f"{done}: {files}, {_size(status['bytes'])}, {state}."]
    if "clips_added" in status:
        added = f"{status['clips_added']:,} of them, in {_duration(status['elapsed'])}"
        lines.append(f"This call added {added if status['clips_added'] else 'none'}.")
    lines += _balance(status)
    if status["drops"]:
        lines.append(
            "Clips dropped: " + ", ".join(f"{count:,} {why}" for why, count in status["drops"].items()) + "."
        )
    lines += _skipped(status["skipped"])
    lines += _listed("changed since they were added", status.get("changed", []))
    lines += _listed("missing since they were added", status.get("gone", []))
    if status["non_commercial"]:
        lines.append(f"These labels are for non-commercial use only ({', '.join(status['non_commercial'])}).")
    return "\n".join(lines)


def estimate_summary(estimate: dict[str, Any]) -> str:
    clips, videos, shards = _amounts(estimate)
    headline = (
        f"{videos} to label. Estimate from {estimate['sampled']} of them: "
        f"{clips} in {shards}, {_size(estimate['bytes'])}, "
        f"{_duration(estimate['seconds'])} with cluster.actors={estimate['actors']}. Nothing was written."
    )
    return "\n".join([headline, *_skipped(estimate["skipped"])])


def _balance(status: dict[str, Any]) -> list[str]:
    lines = []
    if seconds := status["seconds"]:
        least = _MIN_SHARE_SHOWN * sum(seconds.values())
        times = ", ".join(f"{stage} {_duration(spent)}" for stage, spent in seconds.items() if spent >= least)
        lines.append(f"Time, summed over workers: {times}.")
    if bottleneck := status["bottleneck"]:
        busy = status["pace"].get("teachers", 0) / sum(status["pace"].values())
        remedy = (_REMEDIES | (_TRACKING_REMEDIES if status["task"] == "track" else {}))[bottleneck]
        lines.append(
            f"Bottleneck: {bottleneck} (teachers busy {busy:.0%} of the time). To go faster, {remedy}."
        )
    return lines


def _skipped(rows: list[dict[str, str]]) -> list[str]:
    return _listed("skipped", [f"{row['source']}: {row['reason']}" for row in rows])


def _listed(what: str, items: list[str]) -> list[str]:
    if not items:
        return []
    # A file's name must not be able to send control codes to the terminal.
    shown = [f"  {item if item.isprintable() else repr(item)}" for item in items[:_MAX_LISTED]]
    rest = [f"  and {len(items) - _MAX_LISTED:,} more: --json lists all."] if len(items) > _MAX_LISTED else []
    return [f"{len(items):,} {what}:", *shown, *rest]


def _amounts(figures: dict[str, Any]) -> list[str]:
    return [_counted(figures[f"{noun}s"], noun) for noun in ("clip", "video", "shard")]


def _counted(count: int, noun: str) -> str:
    from pseudotrack.progress import counted  # not at the top, where `--help` would wait for it

    return counted(count, noun)


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
