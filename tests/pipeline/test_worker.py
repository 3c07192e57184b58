"""How a worker's stages overlap, and what it says about them. Real videos and shards, and no Ray."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from pseudotrack import load_recipe, storage
from pseudotrack.cli.summaries import dataset_summary
from pseudotrack.dataset.status import dataset_status
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.executor.circuit_breaker import CircuitBreaker
from pseudotrack.pipeline.identity import identify
from pseudotrack.pipeline.label import Labelling
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.prepare import prepare_video
from pseudotrack.pipeline.versions import Snapshot
from pseudotrack.pipeline.worker import Report, Worker
from pseudotrack.teachers.lucas_kanade import LucasKanade
from pseudotrack.teachers.pool import check_teachers
from tests.made_dataset import make_dataset
from tests.pipeline.footage import SMALL, sliding_videos

RECIPE = load_recipe(SMALL | {"teachers.pool": ["lucas_kanade"], "clips.per_video": 1})
PATIENCE = 30


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return catalog(sliding_videos(tmp_path_factory.mktemp("videos"), 6)).sources


@pytest.fixture(scope="module")
def read(sources):
    """A reader that takes no time."""
    prepared = {
        source: (prepare_video(source, RECIPE), identify(source, Snapshot(), RECIPE.clips))
        for source in sources
    }
    return lambda function, source, *_: prepared[source]


def worker_for(folder, recipe=RECIPE, cores=1, has_gpu=False):
    make_dataset(folder, videos=0)
    return Worker(Labelling(str(folder), recipe), check_teachers(recipe.teachers), cores, has_gpu)


@pytest.fixture
def worker(tmp_path):
    return worker_for(tmp_path)


def after(step, function):
    def stepped(*arguments):
        step()
        return function(*arguments)

    return stepped


def test_videos_are_prepared_while_the_teacher_works_but_not_all(worker, sources, read, monkeypatch):
    asked, go_on = threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(LucasKanade, "track", after(go_on.wait, LucasKanade.track))
    with ThreadPoolExecutor() as threads:
        report = threads.submit(worker.run, Unit(0, sources, []), after(asked.release, read), 1)
        ahead = [asked.acquire(timeout=PATIENCE if number < 2 else 0.1) for number in range(len(sources))]
        go_on.set()
    assert all(ahead[:2]) and not ahead[-1] and report.result().clips == 6


class OnGpu(LucasKanade):
    def __init__(self, device=None):
        super().__init__()


class Undeclared(LucasKanade):
    """It may use a GPU in some way of its own."""


@pytest.mark.parametrize("other", ["OnGpu", "Undeclared"])
def test_cpu_teachers_work_on_all_cores_while_the_gpu_does(tmp_path, sources, read, monkeypatch, other):
    """Each call waits for the others: two on the cores, and one on the GPU."""
    meeting, met = threading.Barrier(3, timeout=PATIENCE), threading.Event()

    def meet():
        if not met.is_set():
            meeting.wait()
            met.set()

    monkeypatch.setattr(LucasKanade, "track", after(meet, LucasKanade.track))
    recipe = load_recipe(RECIPE, [f"teachers.pool=[lucas_kanade, '{__name__}:{other}']"])
    report = worker_for(tmp_path, recipe, cores=2, has_gpu=True).run(Unit(0, sources[:3], []), read, 1)
    assert report.clips == 3 and not meeting.broken


@pytest.mark.parametrize("slow", ["teachers", "preparation", "upload"])
def test_the_summary_names_the_stage_that_holds_the_others_up(
    worker, sources, read, tmp_path, monkeypatch, slow
):
    delayed = partial(after, partial(time.sleep, 0.3))
    if slow != "preparation":
        owner, name = (LucasKanade, "track") if slow == "teachers" else (storage, "publish")
        monkeypatch.setattr(owner, name, delayed(getattr(owner, name)))
    if slow != "upload":
        monkeypatch.setattr("os.fsync", lambda _: None)  # a busy disk would be a second slow stage
    for number, source in enumerate(sources[:2]):
        worker.run(Unit(number, [source], []), delayed(read) if slow == "preparation" else read, 1)
    assert f"Bottleneck: {slow} " in dataset_summary(dataset_status(tmp_path))


def test_a_thread_that_hangs_is_noticed_while_another_keeps_its_deadlines():
    program = """
import threading, time
from pseudotrack.pipeline.deadline import deadline
threading.Thread(target=deadline(0.3)(time.sleep), args=[60]).start()
while True:
    with deadline(60):
        time.sleep(0.05)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 1 and "Timeout" in ended.stderr


@pytest.mark.parametrize(
    ("before", "clips", "fruitless"), [(False, 0, True), (False, 1, False), (True, 0, False)]
)
def test_a_job_is_given_up_when_hundreds_of_videos_give_no_clip(before, clips, fruitless):
    breaker = CircuitBreaker(limit=8, anything_done=before)
    breaker.record(Report(0, videos=499, clips=clips))
    assert not breaker.is_fruitless
    breaker.record(Report(1, videos=1, clips=0))
    assert breaker.is_fruitless == fruitless


def test_videos_of_an_earlier_call_that_are_not_named_again_do_not_stop_a_job(worker, read):
    breaker = CircuitBreaker(limit=8, anything_done=False)
    breaker.record(worker.run(Unit(0, [], [f"{number}.mp4" for number in range(500)]), read, 1))
    assert not breaker.is_fruitless
