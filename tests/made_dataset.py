"""Small datasets with exact labels, written through the real writer but without videos or Ray."""

import cv2
import numpy as np

from pseudotrack.configs.loading import load_recipe, public_form
from pseudotrack.dataset import layout, writer
from pseudotrack.dataset.commit import commit
from pseudotrack.dataset.encoding import encode_sample
from pseudotrack.dataset.plans import Entry, extend_plan, read_plan
from pseudotrack.dataset.sample import Placement, Sample
from pseudotrack.dataset.shard import UnitContent
from pseudotrack.seeds import generator
from pseudotrack.tracks import TrackerInfo

INFO = TrackerInfo("Apache-2.0")


def sliding_sample(key, source, frames=8, size=(64, 96), points=16, teachers=("first",), info=INFO):
    """A texture that slides by whole pixels. Each further teacher is off by another quarter of a pixel."""
    rng = generator(0, key)
    texture = cv2.resize(rng.integers(0, 256, (size[0] // 4, size[1] // 4, 3), np.uint8), size[::-1])
    velocity = rng.choice([-2, -1, 1, 2], 2)
    clip = np.stack([np.roll(texture, velocity[::-1] * t, (0, 1)) for t in range(frames)])
    starts = rng.uniform(4, np.array(size[::-1]) - 5, (points, 2))
    queries = np.column_stack([rng.integers(0, frames, points), starts]).astype(np.float32)
    xy = queries[:, 1:] + (np.arange(frames)[:, None] - queries[:, 0])[..., None] * velocity
    inside = ((xy >= 0) & (xy <= np.array(size[::-1]) - 1)).all(-1)
    labels = {name: info.rule.tracks(xy + slot / 4, inside) for slot, name in enumerate(teachers)}
    return Sample(key, source, clip, np.arange(frames) / 24, Placement(size, size, 0, 0), queries, labels)


def make_dataset(url, videos=3, clips=2, teachers=("first",), info=INFO, **sample_options):
    """Add `videos` units of `clips` clips each. Calling it again grows the same dataset."""
    url = str(url)
    recipe = load_recipe({"teachers.pool": list(teachers)})
    described = {name: layout.describe_teacher(name, info, None) for name in teachers}
    writer.create(url, writer.describe(public_form(recipe), described))
    plan = read_plan(url)
    entries = [
        Entry(f"/videos/{unit}.mp4", "1", unit) for unit in range(plan.next_unit, plan.next_unit + videos)
    ]
    plan = extend_plan(url, plan, entries)
    for entry in entries:
        samples = [
            sliding_sample(
                f"video{entry.unit}-{clip}", entry.source, teachers=teachers, info=info, **sample_options
            )
            for clip in range(clips)
        ]
        encoded = [encode_sample(sample, recipe) for sample in samples]
        commit(url, UnitContent(entry.unit, encoded, seconds={"decode": 0.1, "track": 0.5}))
    writer.write_overview(url, plan)
    return url
