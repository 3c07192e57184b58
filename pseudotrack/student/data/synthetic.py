"""Generated scenes as training examples."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from pseudotrack.configs.student import TrainingSettings
from pseudotrack.errors import UsageError
from pseudotrack.scenes import Scene, generate_scene
from pseudotrack.seeds import generator
from pseudotrack.student.data.loader import Example
from pseudotrack.student.data.transforms import clip_length, mirrored
from pseudotrack.tracks import Size

_ROUND = 16  # scenes that take turns while each is reused


def as_example(scene: Scene) -> Example:
    known = np.ones_like(scene.visible)
    return Example(scene.frames, scene.queries, scene.xy, scene.visible, known.astype(np.float32), known)


def generated_example(rng: np.random.Generator, settings: TrainingSettings, size: Size) -> Example:
    span = rng.uniform(min(settings.span), max(settings.span)) if settings.span else None
    options: dict[str, Any] = {"span": span, **settings.scenes}
    return as_example(generate_scene(rng, clip_length(rng, settings), size, settings.points, **options))


def check_scenes(settings: TrainingSettings, section: str) -> None:
    try:
        generated_example(generator(0), replace(settings, frames=2, points=1), (32, 32))
    except (TypeError, ValueError) as error:
        raise UsageError(f"Wrong value for {section}.scenes: {error}") from None


def reused(example: Callable[[int], Example], uses: int, seed: int, causal: bool) -> Callable[[int], Example]:
    """Show each example `uses` times, `_ROUND` samples apart, and mirrored anew after the first."""
    if uses == 1:
        return example
    remembered = lru_cache(2 * _ROUND)(example)

    def again(number: int) -> Example:
        round_number, place = divmod(number, _ROUND)
        original = remembered(round_number // uses * _ROUND + place)
        if round_number % uses == 0:
            return original
        return mirrored(original, generator(seed, "reuse", number), upright=False, causal=causal)

    return again
