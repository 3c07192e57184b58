"""Tries each of a video's clips at a few places, until it has one that is worth labelling."""

from collections import Counter
from dataclasses import replace

import numpy as np

from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset.keys import sample_key
from pseudotrack.dataset.sample import Placement, Sample
from pseudotrack.media.video import Video
from pseudotrack.pipeline.clips import curation, framing
from pseudotrack.pipeline.clips.drafts import Draft, fill
from pseudotrack.pipeline.clips.queries import choose_queries, read_mask
from pseudotrack.pipeline.source import Source
from pseudotrack.progress import timing
from pseudotrack.seeds import generator

_ATTEMPTS = 3  # places at which a clip is tried


class Cutter:
    def __init__(self, video: Video, source: Source, recipe: Recipe) -> None:
        self._video, self._source, self._recipe = video, source, recipe
        self._resized, self._crop = framing.draw_sizes(video.size, recipe.clips, self._rng("size"))
        mask = source.mask or recipe.queries.mask
        self._mask = read_mask(mask, self._resized) if mask else None
        self.seconds: dict[str, float] = {}  # by stage
        # By the clip's number:
        self._samples: dict[int, Sample] = {}
        self._reasons: dict[int, str] = {}  # why it is still missing
        self._steps: dict[int, int] = {}  # the step to which fast motion has lowered it
        self._fallbacks: dict[int, Draft] = {}  # its longest try
        self._kept: dict[int, tuple[Draft, np.ndarray]] = {}  # with the thumbnails
        self._faded: set[int] = set()  # a try of it failed after meeting a fade

    def cut(self) -> tuple[list[Sample], Counter[str]]:
        """The clips, and how many were dropped for each reason. Together they are `clips.per_video`."""
        settings = self._recipe.clips
        self._try_missing(allow_light=False)
        # A fade is a rare event. What spoils half of the clips wherever they go is more likely the light.
        if 2 * len(self._faded - self._samples.keys()) >= settings.per_video:
            self._try_missing(allow_light=True)
        if not self._samples:
            for number, draft in sorted(self._fallbacks.items(), key=lambda item: -len(item[1].longest)):
                if len(draft.longest) >= settings.min_frames:
                    self._accept(number, draft)
        return [self._samples[number] for number in sorted(self._samples)], Counter(self._reasons.values())

    def _try_missing(self, allow_light: bool) -> None:
        for attempt in range(_ATTEMPTS):
            missing = (
                number for number in range(self._recipe.clips.per_video) if number not in self._samples
            )
            drafts = {number: self._draft(number, attempt, allow_light) for number in missing}
            fill(list(drafts.values()), self._video, self._resized)
            for number, draft in drafts.items():
                self._reasons[number] = draft.reason
                if draft.is_whole:
                    self._accept(number, draft)
                    continue
                if draft.step < draft.timing.step:
                    self._steps[number] = draft.step
                if draft.met_a_fade:
                    self._faded.add(number)
                if len(draft.longest) >= len(self._fallbacks.get(number, draft).longest):
                    self._fallbacks[number] = draft

    def _rng(self, *purpose: str | int) -> np.random.Generator:
        return generator(self._recipe.seed, self._video.signature, *purpose)

    def _draft(self, number: int, attempt: int, allow_light: bool) -> Draft:
        settings, rng = self._recipe.clips, self._rng("clip", number, attempt)
        # At first each clip has its own part of the video, so that together they cover it.
        part = (0, 1) if attempt else (number / settings.per_video, (number + 1) / settings.per_video)
        when = framing.draw_timing(self._video.duration, self._video.fps, settings, part, rng)
        if attempt == _ATTEMPTS - 1 and number == 0:  # the one start that always has all frames ahead of it
            when = replace(when, first=0)
        when = replace(when, step=min(when.step, self._steps.get(number, when.step)))
        top, left = framing.draw_corner(self._resized, self._crop, self._mask, rng)
        window = slice(top, top + self._crop[0]), slice(left, left + self._crop[1])
        return Draft(when, self._video.fps, window, settings, allow_light)

    def _accept(self, number: int, draft: Draft) -> None:
        times, crops, thumbnails = map(np.stack, zip(*draft.longest, strict=True))
        draft.longest = []  # frees the frames
        if any(
            self._overlap(draft, other) and curation.is_repeat(thumbnails, seen)
            for other, seen in self._kept.values()
        ):
            self._reasons[number] = "duplicate"
            return
        with timing(self.seconds, "queries"):
            mask = None if self._mask is None else self._mask[draft.window]
            queries = choose_queries(crops, mask, self._recipe.queries, self._rng("queries", number))
        if queries is None:
            self._reasons[number] = "too few queries"
            return
        placement = Placement(self._video.size, self._resized, draft.window[0].start, draft.window[1].start)
        key = sample_key(self._source.name, self._source.version, self._video.signature, number)
        self._samples[number] = Sample(key, self._source.name, crops, times, placement, queries)
        self._kept[number] = draft, thumbnails
        del self._reasons[number]

    def _overlap(self, one: Draft, other: Draft) -> bool:
        """Whether two crops show mostly the same part of the frame."""
        pairs = zip(one.window, other.window, self._crop, strict=True)
        return all(abs(a.start - b.start) < side / 4 for a, b, side in pairs)
