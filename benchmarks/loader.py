"""What the training loader supplies for one core, and how long a loop with a GPU's pace would wait for it.

python benchmarks/loader.py VIDEOS [--recipe full] [--store s3://bucket/empty-folder]
"""

import argparse
import tempfile
import time
from dataclasses import replace

import cv2
import numpy as np

from pseudotrack import storage
from pseudotrack.configs.loading import load_recipe, public_form
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset import layout, writer
from pseudotrack.dataset.commit import commit
from pseudotrack.dataset.encoding import encode_sample
from pseudotrack.dataset.plans import Entry, extend_plan, read_plan
from pseudotrack.dataset.shard import UnitContent
from pseudotrack.networks.registry import named_architecture
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.prepare import prepare_video
from pseudotrack.student.data.loader import prefetch
from pseudotrack.student.finetuning import Examples, FineTuning
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.teachers.registry import load_tracker

VIDEOS, SAMPLES = 6, 36


def write_dataset(url: str, videos: str, recipe: Recipe) -> None:
    """The recipe's clips. The loader's work does not depend on who labelled them, so the cheapest does."""
    teacher = load_tracker("lucas_kanade")
    names = [each.name for each in recipe.teachers.parsed_pool()]
    described = dict.fromkeys(names, layout.describe_teacher("lucas_kanade", teacher.info, None))
    writer.create(url, writer.describe(public_form(recipe), described))
    sources = catalog(videos).sources[:VIDEOS]
    plan = extend_plan(url, read_plan(url), [Entry(each.name, "", n) for n, each in enumerate(sources)])
    for unit, source in enumerate(sources):
        [clip] = prepare_video(source, recipe).samples
        labels = dict.fromkeys(names[: recipe.teachers.drawn], teacher.track(clip.frames, clip.queries))
        commit(url, UnitContent(unit, [encode_sample(replace(clip, labels=labels), recipe)]))
    writer.write_overview(url, plan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos")
    parser.add_argument("--recipe", default="full")
    parser.add_argument("--store", help="where to keep the dataset; by default a temporary folder")
    parser.add_argument("--step", type=float, default=0.2, help="seconds that a step is made to take")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    recipe = load_recipe(arguments.recipe, ["clips.per_video=1", "clips.curate=false"])
    settings = recipe.student
    with tempfile.TemporaryDirectory() as scratch:
        url = storage.join(arguments.store or scratch, arguments.recipe)
        if not layout.holds_dataset(url):
            write_dataset(url, arguments.videos, recipe)
        job = FineTuning(settings, 0, None, [url], {"sources": []})
        spec = named_architecture(settings.init).spec
        examples = Examples(job, RunFolder(f"{scratch}/run"), spec.resolution, spec)
        numbers = [range(number, number + 1) for number in range(SAMPLES)]

        for visit, some in {"first": numbers[:VIDEOS], "later": numbers[VIDEOS:]}.items():  # the first fuses
            started = time.process_time()
            for _ in prefetch(examples, some, 1, pinned=False):
                pass
            seconds = (time.process_time() - started) / len(some)
            cores = seconds / arguments.step
            print(f"A {visit} visit takes {1000 * seconds:.0f} ms of CPU: {cores:.1f} cores to feed one GPU")

        feed, waits = prefetch(examples, numbers, settings.loader_threads, pinned=False), []
        for _ in numbers:
            started = time.perf_counter()
            next(feed)
            waits.append(time.perf_counter() - started)
            time.sleep(arguments.step)
        wait = np.mean(waits[1:])  # nothing can be ready for the first step
        print(f"Steps of {arguments.step} s wait for data {wait / (wait + arguments.step):.1%} of the time")


if __name__ == "__main__":
    main()
