"""How the driver's costs grow: planning, resuming, `status` and handing out units, at two sizes.

python benchmarks/scale.py [--videos 1000000] [--shards 10000]
"""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

from pseudotrack import load_recipe, storage
from pseudotrack.cluster import ray_session
from pseudotrack.configs.loading import public_form
from pseudotrack.dataset import layout, shard, writer
from pseudotrack.dataset.plans import read_plan
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.changes import status_with_changes
from pseudotrack.pipeline.executor.circuit_breaker import CircuitBreaker
from pseudotrack.pipeline.job import label
from pseudotrack.pipeline.label import Labelling
from pseudotrack.pipeline.plan import Unit, pending_units, update_plan
from pseudotrack.pipeline.worker import Report
from pseudotrack.teachers.pool import check_teachers

RECIPE = load_recipe({"shards.videos": 16, "teachers.pool": ["lucas_kanade"], "cluster.actors": 2})


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def write_list(folder, videos):
    """Web addresses, which are not asked about until they are labelled, as those in a bucket may be."""
    path = Path(folder) / "videos.txt"
    path.write_text(
        "".join(f"https://127.0.0.1/videos/{n % 1000:03d}/video-{n:08d}.mp4\n" for n in range(videos))
    )
    return path


def plan(videos, url):
    inputs = catalog(videos)
    return list(pending_units(update_plan(url, read_plan(url), inputs, {}, RECIPE, False), inputs, {}))


def finished_dataset(videos, url):
    """Real plans and records of 64 clips a shard. The tars are empty, since neither command reads one."""
    (teacher,) = check_teachers(RECIPE.teachers)
    described = {teacher.name: layout.describe_teacher(teacher.kind, teacher.info, None)}
    writer.create(url, writer.describe(public_form(RECIPE), described))
    for folder in (layout.SHARDS, layout.RECORDS):
        Path(url, folder).mkdir()
    for unit in plan(videos, url):
        rows = [
            {"key": f"{unit.number}-{slot}-{clip}", "source": source.name, "size": 0, "frames": 24}
            for slot, source in enumerate(unit.sources)
            for clip in range(4)
        ]
        content = shard.UnitContent(unit.number, [shard.EncodedClip(row, b"") for row in rows])
        tar = Path(url, layout.shard_name(unit.number))
        tar.touch()
        record = shard.record_of(content, str(unit.number).encode())
        record["shard_stamp"] = storage.stamp(storage.info(tar))
        Path(url, layout.record_name(unit.number)).write_text(json.dumps(record))


def units_per_second(units):
    import ray

    from pseudotrack.pipeline.executor.actor import Assignment
    from pseudotrack.pipeline.executor.driver import Driver

    @ray.remote
    class Idle:
        def node(self):
            return ray.get_runtime_context().get_node_id()

        def start(self, assignment, cores):
            return self.node()

        def require_tracking(self):
            pass

        def run(self, unit, preparers, patient):
            return Report(unit.number, len(unit.sources), clips=1)

    assignment = Assignment(Labelling("", RECIPE), [], [], [])
    reports = Driver(assignment, units, CircuitBreaker(1, True), False, Idle).reports()
    next(reports)
    return (len(units) - 1) / timed(lambda: list(reports))


def measure(videos, shards):
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        listed = write_list(folder, videos)
        figures["plan the videos, s"] = timed(lambda: plan(listed, f"{folder}/planned"))
        figures["peak memory, GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        listed, url = write_list(folder, shards * RECIPE.shards.videos), f"{folder}/dataset"
        finished_dataset(listed, url)
        figures["status of a job that was killed, s"] = timed(lambda: status_with_changes(url))
        figures["resume it, with the index rebuilt, s"] = timed(lambda: label(listed, url, RECIPE))
        figures["status afterwards, s"] = timed(lambda: status_with_changes(url))
        figures["resume again, s"] = timed(lambda: label(listed, url, RECIPE))
        sources = catalog(listed).sources[: RECIPE.shards.videos]
    with ray_session(None, 2):
        figures["units/s with trivial work"] = units_per_second([Unit(n, sources, []) for n in range(shards)])
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=1_000_000)
    parser.add_argument("--shards", type=int, default=10_000)
    size = parser.parse_args()
    tenth, whole = measure(size.videos // 10, size.shards // 10), measure(size.videos, size.shards)
    print(f"{size.videos:,} videos; {size.shards:,} shards\n{'':40}{'a tenth':>10}{'whole':>10}{'ratio':>8}")
    for name in whole:
        print(f"{name:40}{tenth[name]:10.2f}{whole[name]:10.2f}{whole[name] / tenth[name]:8.1f}")


if __name__ == "__main__":
    main()
