"""The docs' commands and Python run as written, wherever they need no download, cluster or long job."""

import re
import shlex
import shutil

import numpy as np
import pytest

import pseudotrack
from pseudotrack.cli.app import app
from pseudotrack.media.writing import write_video
from pseudotrack.scenes.rooms import Room
from pseudotrack.seeds import generator
from tests.evaluation.footage import save_with_arrays, sliding
from tests.made_dataset import make_dataset
from tests.student.small import recipe, write_start
from tests.test_docs import PAGES

TEXT = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
NEEDS_MORE = re.compile(r"cotracker|tapir|trackeverything|track_dense|://|\.(label|train|run)\(")
COMMANDS = re.findall(r"^\s*pseudotrack ((?:track|evaluate|report|status|verify) .*)$", TEXT, re.MULTILINE)
PYTHON = [re.sub(r" +# .*", "", code) for code in re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)]


def quick(samples):
    return [sample for sample in samples if not NEEDS_MORE.search(sample)]


@pytest.fixture(scope="module")
def room():
    return Room(generator(0, "room"), 6, (48, 64))


@pytest.fixture(scope="module")
def files(tmp_path_factory, room):
    """A folder with everything that the samples name."""
    folder = tmp_path_factory.mktemp("samples")
    for name in ("walk", "new", "video"):
        write_video(folder / f"{name}.mp4", room.frames, 25)
    (folder / "walk.csv").write_text("track,frame,x,y\nnose,0,20,30\nnose,5,22,30\n")
    np.savez(folder / "walk.geometry.npz", **vars(room.geometry))
    for stem in ("annotations/cat", "annotated/cat_1", "DAVIS32/davis_cat"):
        save_with_arrays(sliding(frame_count=6), folder / stem)
    start = write_start(folder / "start.safetensors")
    pseudotrack.train(make_dataset(folder / "out/dataset"), folder / "out/student", recipe(start, steps=1))
    for name, same in {"DATASET": "out/dataset", "RUN": "out/student", "run": "out"}.items():
        shutil.copytree(folder / same, folder / name, dirs_exist_ok=True)
    return folder


@pytest.mark.parametrize("command", quick(COMMANDS))
def test_a_command_runs(command, files, monkeypatch, capsys):
    monkeypatch.chdir(files)
    assert not app(shlex.split(command, comments=True), standalone_mode=False)
    assert capsys.readouterr().out


@pytest.mark.parametrize("code", quick(PYTHON), ids=lambda code: code.strip().splitlines()[-1][:40])
def test_a_python_sample_runs(code, files, room, monkeypatch):
    monkeypatch.chdir(files)
    given = {"frames": room.frames, "queries": np.array([[0, 20, 30]]), **vars(room.geometry)}
    exec(code, {"pseudotrack": pseudotrack, **given})
