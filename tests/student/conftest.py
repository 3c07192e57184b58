import signal

import pytest

from pseudotrack.student.learner import Learner
from pseudotrack.student.train import train
from tests.made_dataset import make_dataset
from tests.student.small import recipe, write_start


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    return write_start(tmp_path_factory.mktemp("start") / "start.safetensors")


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("data") / "dataset", teachers=("first", "second"))


@pytest.fixture(scope="session")
def finished(tmp_path_factory, start, dataset):
    """The folder of an undisturbed run of `recipe(start)`. Shared: do not change it."""
    run = tmp_path_factory.mktemp("finished")
    train(dataset, run, recipe(start))
    return run


@pytest.fixture
def stop_after(monkeypatch):
    """`stop_after(2, train, ...)` makes the call, and sends it a real SIGTERM during that step."""
    update = Learner.update

    def run(last_step, job, *arguments):
        def update_then_signal(self, step):
            if step + 1 == last_step:
                signal.raise_signal(signal.SIGTERM)
            return update(self, step)

        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.setattr(Learner, "update", update_then_signal)
            job(*arguments)
        assert stopped.value.code == 128 + signal.SIGTERM

    return run
