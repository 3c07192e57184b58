"""How a labeller's stages overlap, and what it says about them. Real videos and shards, and no Ray."""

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
from pseudotrack.pipeline.labeller import Labeller, Report
from pseudotrack.pipeline.plan import Unit
from pseudotrack.pipeline.suspects import Suspects
from pseudotrack.pipeline.unit import try_prepare
from pseudotrack.teachers.lucas_kanade import LucasKanade
from pseudotrack.teachers.pool import check_teachers
from tests.made_dataset import make_dataset
from tests.pipeline.footage import SMALL, sliding_videos

RECIPE = load_recipe(SMALL | {"teachers.pool": ["lucas_kanade"], "clips.per_video": 1})
PATIENCE = 30


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    sources = catalog(sliding_videos(tmp_path_factory.mktemp("videos"), 6)).sources
    return {source: try_prepare(source, RECIPE) for source in sources}


@pytest.fixture
def labeller(tmp_path):
    make_dataset(tmp_path, videos=0)
    return Labeller(str(tmp_path), RECIPE, check_teachers(RECIPE.teachers), cores=1, device="cpu")


def after(step, function):
    def stepped(*arguments):
        step()
        return function(*arguments)

    return stepped


def test_videos_are_prepared_while_the_teacher_works_but_only_a_few(labeller, prepared, monkeypatch):
    asked, go_on = threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(LucasKanade, "track", after(go_on.wait, LucasKanade.track))
    with ThreadPoolExecutor() as threads:
        report = threads.submit(
            labeller.label, Unit(0, [*prepared], []), after(asked.release, prepared.get), 1
        )
        ahead = [asked.acquire(timeout=seconds) for seconds in (PATIENCE, PATIENCE, PATIENCE, 0.1)]
        go_on.set()
    assert ahead == [True, True, True, False] and report.result().clips == 6


@pytest.mark.parametrize("slow", ["teachers", "preparation", "upload"])
def test_the_summary_names_the_stage_that_holds_the_others_up(
    labeller, prepared, tmp_path, monkeypatch, slow
):
    delayed = partial(after, partial(time.sleep, 0.3))
    if slow != "preparation":
        owner, name = (LucasKanade, "track") if slow == "teachers" else (storage, "publish")
        monkeypatch.setattr(owner, name, delayed(getattr(owner, name)))
    if slow != "upload":
        monkeypatch.setattr("os.fsync", lambda _: None)  # a busy disk would be a second slow stage
    prepare = delayed(prepared.get) if slow == "preparation" else prepared.get
    for number, source in enumerate([*prepared][:2]):
        labeller.label(Unit(number, [source], []), prepare, 1)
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
    ("before", "clips", "hopeless"), [(False, 0, True), (False, 1, False), (True, 0, False)]
)
def test_a_job_is_given_up_when_hundreds_of_videos_give_no_clip(tmp_path, before, clips, hopeless):
    suspects = Suspects(str(tmp_path), limit=8, anything_labelled=before)
    suspects.weigh(Report(videos=499, clips=clips))
    assert not suspects.hopeless
    suspects.weigh(Report(videos=1, clips=0))
    assert suspects.hopeless == hopeless


def test_videos_of_an_earlier_call_that_are_not_named_again_do_not_make_a_job_hopeless(labeller, tmp_path):
    suspects = Suspects(str(tmp_path), limit=8, anything_labelled=False)
    suspects.weigh(labeller.label(Unit(0, [], [f"{number}.mp4" for number in range(500)]), None, 1))
    assert not suspects.hopeless
