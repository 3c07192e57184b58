"""A sample as a run of tar members, and back. The same sample always gives the same bytes."""

import io
import json
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import cv2
import numpy as np

from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.quality import agreement, clip_figures
from pseudotrack.dataset.sample import Placement, Sample
from pseudotrack.dataset.shard import EncodedClip
from pseudotrack.geometry import Geometry
from pseudotrack.tracks import TrackerInfo

_PER_TEACHER = ("xy", "visibility", "confidence", "valid", "xyz", "dynamic")
# Without the card, Hugging Face's `datasets` takes its columns from the first clip and drops all others.
# It can find no type for a list of a number and text, so if that clip is short it stops, and quotes this.
_SHORT = "frames only, and later clips may have more: use load_dataset(FOLDER), which reads the card"


def encode_sample(sample: Sample, recipe: Recipe, video: str | None = None) -> EncodedClip:
    """`video` is what the plan calls its video, where that is not its source. `card.py` lists all members."""
    episode = None if sample.episode is None else str(sample.episode)
    facts = {
        "source": sample.source,
        "timestamps": sample.timestamps.tolist(),
        "frame_numbers": None if sample.frame_numbers is None else sample.frame_numbers.tolist(),
        "episode": episode,
        **asdict(sample.placement),
        "teachers": list(sample.labels),
        "seed": recipe.seed,
    }
    quality = recipe.shards.jpeg_quality
    members = {
        "json": json.dumps(facts, default=int).encode(),
        **{f"{number:03d}.jpg": _jpeg(frame, quality) for number, frame in enumerate(sample.frames)},
        "labels.npz": _labels_npz(sample, recipe.geometry.store_depth),
    }
    if len(sample.frames) < recipe.clips.frames:
        members["short.json"] = json.dumps([len(sample.frames), _SHORT]).encode()
    data = b"".join(_tar_member(f"{sample.key}.{suffix}", content) for suffix, content in members.items())
    frames, height, width, _ = sample.frames.shape
    row = {
        "key": sample.key,
        "size": len(data),
        "crc32": zlib.crc32(data),
        "source": sample.source,
        "start": float(sample.timestamps.min()),
        "end": float(sample.timestamps.max()),
        "frames": frames,
        "height": height,
        "width": width,
        "teachers": list(sample.labels),
        **clip_figures(sample),
        "episode": episode,
        **({} if video in (None, sample.source) else {"video": video}),
    }
    return EncodedClip(row, data)


def decode_sample(data: bytes, key: str, teachers: Mapping[str, TrackerInfo]) -> Sample:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
        members = {each.name: data[each.offset_data : each.offset_data + each.size] for each in tar}
    facts = json.loads(members[f"{key}.json"])
    arrays = dict(np.load(io.BytesIO(members[f"{key}.labels.npz"]), allow_pickle=False))
    jpegs = (members[f"{key}.{number:03d}.jpg"] for number in range(len(facts["timestamps"])))
    names = facts["teachers"]
    return Sample(
        key=key,
        source=facts["source"],
        frames=np.stack([_pixels(jpeg) for jpeg in jpegs]),
        timestamps=np.array(facts["timestamps"]),
        placement=Placement(
            tuple(facts["source_size"]), tuple(facts["resized_size"]), facts["top"], facts["left"]
        ),
        queries=arrays["queries"],
        frame_numbers=np.array(facts["frame_numbers"]) if facts.get("frame_numbers") else None,
        episode=int(episode) if (episode := facts.get("episode")) and episode.isdecimal() else episode,
        labels={
            name: teachers[name].rule.tracks(
                **{each: arrays[each][slot] for each in _PER_TEACHER if each in arrays}
            )
            for slot, name in enumerate(names)
        },
        keyframes=arrays.get("keyframes"),
        hidden=arrays.get("hidden"),
        cycle_errors=dict(zip(names, arrays.get("cycle_error", ()), strict=False)),
        geometry=Geometry(arrays.get("depth"), arrays["intrinsics"], arrays["extrinsics"])
        if "intrinsics" in arrays
        else None,
    )


def _labels_npz(sample: Sample, store_depth: bool) -> bytes:
    arrays: dict[str, Any] = {"queries": sample.queries}
    for name in _PER_TEACHER:
        answers = [getattr(tracks, name) for tracks in sample.labels.values()]
        if all(answer is not None for answer in answers):
            arrays[name] = np.stack(answers)
    if len(sample.labels) > 1:
        arrays["agreement"] = agreement(sample).astype(np.float16)
    if sample.keyframes is not None:
        arrays.update(keyframes=sample.keyframes, hidden=sample.hidden)
    if sample.cycle_errors:
        arrays["cycle_error"] = np.stack([sample.cycle_errors[name] for name in sample.labels])
    if sample.geometry is not None:
        arrays.update(intrinsics=sample.geometry.intrinsics, extrinsics=sample.geometry.extrinsics)
        if store_depth:
            arrays["depth"] = sample.geometry.depth
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def _jpeg(frame: np.ndarray, quality: int) -> bytes:
    _, encoded = cv2.imencode(
        ".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality]
    )
    return encoded.tobytes()


def _pixels(jpeg: bytes) -> Any:
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)


def _tar_member(name: str, content: bytes) -> bytes:
    header = tarfile.TarInfo(name)
    header.size = len(content)
    return header.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE)
