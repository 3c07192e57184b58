import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pseudotrack
from pseudotrack import storage
from pseudotrack.configs.loading import load_recipe
from pseudotrack.dataset.commit import commit
from pseudotrack.dataset.encoding import encode_sample
from pseudotrack.dataset.integrity import recover, verify
from pseudotrack.dataset.shard import DamagedShard, UnitContent, pack, unpack
from pseudotrack.dataset.status import dataset_status
from tests.made_dataset import make_dataset, sliding_sample

CLIPS = [encode_sample(sliding_sample(f"late{number}", "a.mp4"), load_recipe()) for number in range(2)]
TAR = pack(UnitContent(1, CLIPS))


@pytest.fixture(params=["disk", "s3"])
def dataset(request, tmp_path):
    return make_dataset(f"{request.getfixturevalue('bucket') if request.param == 's3' else tmp_path}/dataset")


def keys(dataset):
    return [sample.key for sample in pseudotrack.open_dataset(dataset)]


def test_a_late_duplicate_changes_nothing(dataset):
    before = keys(dataset)
    commit(dataset, UnitContent(1, CLIPS))
    commit(dataset, UnitContent(1, [], {"/videos/1.mp4": "it failed this time"}))
    assert keys(dataset) == before and verify(dataset)["ok"] and not dataset_status(dataset)["skipped"]


@pytest.mark.parametrize("finder", [recover, lambda url: commit(url, UnitContent(1, CLIPS))])
def test_a_tar_without_a_record_is_adopted(dataset, finder):
    before = keys(dataset)
    storage.remove(f"{dataset}/records/000001.json")
    assert dataset_status(dataset)["pending"] == 1 and verify(dataset)["ok"]
    finder(dataset)
    assert keys(dataset) == before


def test_a_tar_that_comes_back_after_its_unit_was_given_up_is_adopted(dataset):
    commit(dataset, UnitContent(3, [], {"a.mp4": "it failed this time"}))
    storage.publish(f"{dataset}/shards/000003.tar", pack(UnitContent(3, CLIPS)))
    recover(dataset)
    assert keys(dataset)[6:] == ["late0", "late1"] and verify(dataset)["ok"]


@pytest.mark.parametrize(
    "damage",
    [lambda tar: tar[: len(tar) // 1024 * 512], lambda tar: tar[:9000] + b"altered" + tar[9007:], None],
)
def test_a_damaged_shard_is_named_never_read_and_made_pending(dataset, damage):
    shard = f"{dataset}/shards/000001.tar"
    storage.write_bytes(shard, damage(storage.read_bytes(shard))) if damage else storage.remove(shard)
    with pytest.raises(DamagedShard, match=r"000001\.tar"):
        keys(dataset)
    assert recover(dataset)[1].keys() == {0, 2}
    assert dataset_status(dataset)["pending"] == 1 and len(keys(dataset)) == 4
    assert any(".tar." in name for name in storage.listing(f"{dataset}/damaged")) == bool(damage)


def test_verify_finds_bit_rot_and_tells_the_next_job(tmp_path, cli):
    dataset, shard = make_dataset(tmp_path), tmp_path / "shards/000002.tar"
    cli("verify", dataset)
    stat, tar = shard.stat(), shard.read_bytes()
    shard.write_bytes(tar[:-1] + b"!")
    os.utime(shard, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert "shards/000002.tar" in cli("verify", dataset, status=1).stdout
    assert recover(dataset)[1].keys() == {0, 1}


def test_a_copied_dataset_and_a_broken_record_lose_nothing(tmp_path):
    dataset = make_dataset(tmp_path)
    os.utime(tmp_path / "shards/000000.tar", (0, 0))
    (tmp_path / "records/000001.json").write_text("{")
    assert recover(dataset)[1].keys() == {0, 1, 2}


@given(st.integers(0, len(TAR) - 1))
def test_no_part_of_a_tar_passes_for_the_whole(length):
    assert unpack(TAR, 1).clips == CLIPS
    with pytest.raises(DamagedShard):
        unpack(TAR[:length], 1)
