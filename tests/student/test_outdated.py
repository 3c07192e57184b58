import pseudotrack
from pseudotrack import storage
from pseudotrack.student.outdated import set_aside_if_outdated
from tests.made_dataset import make_dataset
from tests.student.small import recipe, same, weights


def test_a_run_makes_way_only_once_it_has_finished_and_its_dataset_has_changed(tmp_path, start, stop_after):
    dataset, run, config = make_dataset(tmp_path / "dataset"), f"{tmp_path}/student", recipe(start, steps=2)
    pseudotrack.train(dataset, tmp_path / "student-1", config)
    set_aside_if_outdated(f"{run}-1", dataset, None)
    stop_after(1, pseudotrack.train, dataset, run, config)
    make_dataset(dataset, videos=1)
    set_aside_if_outdated(run, dataset, None)
    assert sorted(storage.listing(tmp_path)) == ["dataset", "student", "student-1"]

    pseudotrack.train(dataset, run, config)
    set_aside_if_outdated(run, dataset, None)
    assert sorted(storage.listing(tmp_path)) == ["dataset", "student-1", "student-2"]
    assert same(weights(tmp_path / "student-2"), weights(tmp_path / "student-1"))
