"""One video to its clips and queries: all of labelling that comes before a teacher. No torch, no Ray."""

import time
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.sample import Placement, Sample
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.media.geometry import GeometryFile
from pseudotrack.media.video import MAX_BYTES, Video, open_video
from pseudotrack.pipeline.clips import curation, framing
from pseudotrack.pipeline.clips.drafts import TOO_SHORT, Draft, fill
from pseudotrack.pipeline.clips.keys import sample_key
from pseudotrack.pipeline.clips.queries import choose_queries, read_mask
from pseudotrack.pipeline.clips.samplers import SAMPLERS
from pseudotrack.pipeline.source import Source
from pseudotrack.progress import timing
from pseudotrack.seeds import generator

_ATTEMPTS = 3  # places at which a clip is tried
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
    drops: Counter[str] = field(default_factory=Counter)  # with the samples, they add up to clips.per_video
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
    with open_video(source.url, source.offset, source.size, recipe.clips.image_fps) as video:
        prepared = _Cutter(video, source, recipe).run()
        if source.geometry:
            with timing(prepared.seconds, "geometry"):
                _add_geometry(prepared, video, source.geometry, recipe)
    if not prepared.samples:
        reason = max(prepared.drops, key=lambda reason: (reason != TOO_SHORT, prepared.drops[reason]))
        if round(video.duration * video.fps) < min(recipe.clips.min_frames, recipe.clips.frames):
            reason = TOO_SHORT
        raise BadVideo(f"{reason}: {_EXPLANATIONS[reason]}")
    prepared.seconds["decode"] = time.perf_counter() - started - sum(prepared.seconds.values())
    return prepared


class _Cutter:
    """Tries each of a video's clips at a few places, until it has one that is worth labelling."""

    def __init__(self, video: Video, source: Source, recipe: Recipe) -> None:
        self._video, self._source, self._recipe = video, source, recipe
        self._resized, self._crop = framing.draw_sizes(video.size, recipe.clips, self._rng("size"))
        mask = source.mask or recipe.queries.mask
        self._mask = read_mask(mask, self._resized) if mask else None
        self._prepared = Prepared()
        self._samples: dict[int, Sample] = {}
        self._reasons: dict[int, str] = {}
        self._kept: list[tuple[Draft, np.ndarray]] = []  # with their thumbnails

    def run(self) -> Prepared:
        settings = self._recipe.clips
        numbers = range(settings.per_video)
        fallbacks: dict[int, Draft] = {}
        for attempt in range(_ATTEMPTS):
            drafts = {
                number: self._draft(number, attempt) for number in numbers if number not in self._samples
            }
            fill(list(drafts.values()), self._video, self._resized)
            for number, draft in drafts.items():
                self._reasons[number] = draft.reason
                if draft.is_whole:
                    self._accept(number, draft)
                else:
                    fallbacks[number] = max(fallbacks.get(number, draft), draft, key=lambda d: len(d.longest))
        if not self._samples:
            for number, draft in sorted(fallbacks.items(), key=lambda item: -len(item[1].longest)):
                if len(draft.longest) >= settings.min_frames:
                    self._accept(number, draft)
        self._prepared.samples = [self._samples[number] for number in sorted(self._samples)]
        self._prepared.drops.update(
            self._reasons[number] for number in numbers if number not in self._samples
        )
        return self._prepared

    def _rng(self, *purpose: str | int) -> np.random.Generator:
        return generator(self._recipe.seed, self._video.signature, *purpose)

    def _draft(self, number: int, attempt: int) -> Draft:
        settings, rng = self._recipe.clips, self._rng("clip", number, attempt)
        # At first each clip has its own part of the video, so that together they cover it.
        part = (0, 1) if attempt else (number / settings.per_video, (number + 1) / settings.per_video)
        when = framing.draw_timing(self._video.duration, self._video.fps, settings, part, rng)
        if attempt == _ATTEMPTS - 1 and number == 0:  # the one start that always has all frames ahead of it
            when = replace(when, first=0)
        top, left = framing.draw_corner(self._resized, self._crop, self._mask, rng)
        window = slice(top, top + self._crop[0]), slice(left, left + self._crop[1])
        return Draft(when, self._video.fps, window, settings.curate)

    def _accept(self, number: int, draft: Draft) -> None:
        times, crops, thumbnails = map(np.stack, zip(*draft.longest, strict=True))
        draft.longest = []  # frees the frames
        if any(
            self._overlap(draft, other) and curation.is_repeat(thumbnails, seen) for other, seen in self._kept
        ):
            self._reasons[number] = "duplicate"
            return
        with timing(self._prepared.seconds, "queries"):
            mask = None if self._mask is None else self._mask[draft.window]
            queries = choose_queries(crops, mask, self._recipe.queries, self._rng("queries", number))
        if queries is None:
            self._reasons[number] = "too few queries"
            return
        placement = Placement(self._video.size, self._resized, draft.window[0].start, draft.window[1].start)
        key = sample_key(self._source, self._video.signature, number)
        self._samples[number] = Sample(key, self._source.name, crops, times, placement, queries)
        self._kept.append((draft, thumbnails))

    def _overlap(self, one: Draft, other: Draft) -> bool:
        """Whether two crops show mostly the same part of the frame."""
        pairs = zip(one.window, other.window, self._crop, strict=True)
        return all(abs(a.start - b.start) < side / 4 for a, b, side in pairs)


def _add_geometry(prepared: Prepared, video: Video, url: str, recipe: Recipe) -> None:
    """Give each sample the depth and cameras of its own frames, resize and crop."""
    times = video.frame_times()
    samples, prepared.samples = prepared.samples, []
    try:
        with GeometryFile(url, recipe.geometry.depth_scale) as file:
            file.check_fits(len(times), video.size)
            for sample in samples:
                numbers = np.searchsorted((times[1:] + times[:-1]) / 2, sample.timestamps)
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
