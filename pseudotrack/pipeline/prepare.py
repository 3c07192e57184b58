"""One video to its clips and queries: all of labelling that comes before a teacher. No torch, no Ray."""

import time
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.sample import Sample
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.media.geometry import GeometryFile
from pseudotrack.media.video import MAX_BYTES, Video
from pseudotrack.pipeline.clips.cutter import Cutter
from pseudotrack.pipeline.clips.drafts import TOO_SHORT
from pseudotrack.pipeline.clips.marked import cut_marked
from pseudotrack.pipeline.clips.queries import read_mask
from pseudotrack.pipeline.clips.samplers import SAMPLERS
from pseudotrack.pipeline.source import Source
from pseudotrack.progress import timing

_EXPLANATIONS = {
    TOO_SHORT: "fewer frames than clips.min_frames",
    "cut": "no shot lasts clips.min_frames frames",
    "fade": "the whole picture keeps fading; clips.curate=false takes it as it is",
    "frozen": "nothing moves",
    "black": "there is nothing to see",
    "damaged": "too few sound frames in a row",
    "size change": "too few frames in a row have the first frame's shape",
    "duplicate": "its other clips were dropped",
    "no depth": "its geometry has no depth above 0",
    "too few queries": "fewer points than queries.count were found",
}


@dataclass
class Prepared:
    samples: list[Sample] = field(default_factory=list)  # without labels
    drops: Counter[str] = field(default_factory=Counter)  # of the `clips.per_video` that were tried
    seconds: dict[str, float] = field(default_factory=dict)  # by stage


def check_settings(recipe: Recipe) -> None:
    """Refuse, before a job starts, settings with which no video could be prepared."""
    clips, queries = recipe.clips, recipe.queries
    if queries.sampler not in SAMPLERS:
        raise UsageError(f"queries.sampler must be one of {', '.join(SAMPLERS)}, not {queries.sampler!r}.")
    # A track takes 17 bytes a frame.
    needed = clips.per_video * clips.frames * (clips.height * clips.width * 3 + queries.count * 17)
    if needed > MAX_BYTES:
        raise UsageError(
            f"One video's clips would take {needed / 2**30:.0f} GiB, and the limit is {MAX_BYTES >> 30}. "
            "Lower clips.per_video, clips.frames, clips.height, clips.width or queries.count."
        )
    if queries.mask:
        try:
            read_mask(queries.mask)
        except BadVideo as error:
            raise UsageError(f"queries.mask is a {error}.") from None


def prepare_video(source: Source, recipe: Recipe) -> Prepared:
    """Raises `BadVideo` with the reason if the video gives no clip, and `StorageError` if the store fails."""
    started = time.perf_counter()
    with source.open(recipe.clips) as video:
        cutter = Cutter(video, source, recipe)
        prepared = Prepared(*cutter.cut(), cutter.seconds)
        if source.marks:
            prepared.samples += cut_marked(video, source, source.marks, recipe)
        _add_frame_numbers(prepared, video, source)
        if source.geometry:
            with timing(prepared.seconds, "geometry"):
                _add_geometry(prepared, video, source, recipe)
    if not prepared.samples:
        reason = max(prepared.drops, key=lambda reason: (reason != TOO_SHORT, prepared.drops[reason]))
        if round(video.duration * video.fps) < min(recipe.clips.min_frames, recipe.clips.frames):
            reason = TOO_SHORT
        raise BadVideo(f"{reason}: {_EXPLANATIONS[reason]}")
    prepared.seconds["decode"] = time.perf_counter() - started - sum(prepared.seconds.values())
    return prepared


def _add_frame_numbers(prepared: Prepared, video: Video, source: Source) -> None:
    """For all clips at once, since a file without an index is counted through."""
    if times := [sample.timestamps for sample in prepared.samples]:
        numbers = np.split(
            video.frame_numbers(np.concatenate(times)), np.cumsum([len(each) for each in times])
        )
        prepared.samples = [
            replace(sample, source=source.file, episode=source.episode, frame_numbers=own)
            for sample, own in zip(prepared.samples, numbers, strict=False)
        ]


def first_geometry_frame(file: GeometryFile, video: Video, count: int, is_part: bool) -> int:
    """A part of a file, of `count` frames, may have geometry of its own or that of the whole file."""
    first = video.first_frame if is_part and len(file) != count else 0
    file.check_fits(max(first + count, len(file)) if is_part else count, video.size)
    return first


def _add_geometry(prepared: Prepared, video: Video, source: Source, recipe: Recipe) -> None:
    """Give each sample the depth and cameras of its own frames, resize and crop."""
    times = video.frame_times()
    samples, prepared.samples = prepared.samples, []
    try:
        with GeometryFile(str(source.geometry), recipe.geometry.depth_scale) as file:
            first = first_geometry_frame(file, video, len(times), bool(source.span))
            for sample in samples:
                numbers = first + np.searchsorted((times[1:] + times[:-1]) / 2, sample.timestamps)
                placement = sample.placement
                geometry = file.read(numbers, placement.resized_size)
                geometry = geometry.cropped(placement.top, placement.left, sample.frames.shape[1:3])
                if not geometry.depth_maps.any():
                    prepared.drops["no depth"] += 1
                    continue
                geometry.check_fits(sample.frames)
                prepared.samples.append(replace(sample, geometry=geometry))
    except UsageError as error:
        raise BadVideo(f"bad geometry: {error}") from None
