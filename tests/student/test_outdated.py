import pytest

import pseudotrack
from pseudotrack import storage
from pseudotrack.student.outdated import set_aside_if_outdated
from tests.made_dataset import make_dataset

ONE_STEP = {"student.steps": 1, "student.validation_clips": 0, "student.synthetic_share": 0}
ONE_STEP |= {"student.frames": 2, "student.points": 4, "student.crop": [32, 32]}


@pytest.mark.parametrize("store", ["tmp_path", "bucket"])
def test_a_run_makes_way_only_when_its_dataset_has_changed_and_nothing_is_lost(store, request):
    out = request.getfixturevalue(store)
    dataset, run = make_dataset(f"{out}/dataset"), f"{out}/student"
    storage.write_bytes(f"{out}/student-1/notes.txt", b"mine")
    pseudotrack.train(dataset, run, ONE_STEP)
    first = storage.listing(run).keys(), storage.read_bytes(f"{run}/student.safetensors")
    set_aside_if_outdated(run, dataset, None)
    assert sorted(storage.listing(out)) == ["dataset", "student", "student-1"]

    make_dataset(dataset, videos=1)
    set_aside_if_outdated(run, dataset, None)
    assert sorted(storage.listing(out)) == ["dataset", "student-1", "student-2"]
    assert (storage.listing(f"{run}-2").keys(), storage.read_bytes(f"{run}-2/student.safetensors")) == first
