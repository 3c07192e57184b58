"""Whatever happens to videos and shards between calls, each distinct content is labelled exactly once."""

import hashlib
import json
import os
import random
import shutil
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

import pseudotrack
from pseudotrack import storage
from pseudotrack.dataset.integrity import verify
from pseudotrack.dataset.keys import video_signature
from pseudotrack.dataset.shard import unpack
from pseudotrack.pipeline import label as labelling
from pseudotrack.pipeline.changes import status_with_changes
from tests.footage import encode
from tests.pipeline.footage import SMALL, content, sliding_video
from tests.web import serving_ranges

RECIPE = SMALL | {"teachers.pool": ["tests.pipeline.own_teachers:Drifting"], "clips.per_video": 1}
RECIPE |= {"queries.sampler": "uniform", "queries.moving_share": 0, "clips.curate": False}

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """The bytes of video number n."""
    folder = tmp_path_factory.mktemp("footage")
    return cache(lambda number: sliding_video(folder / f"{number}.mp4").read_bytes())


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def label(videos="v", out="ds", **settings):
    return pseudotrack.label(videos, out, RECIPE | settings)


def reasons(status):
    return [row["reason"].partition(":")[0] for row in status["skipped"]]


def write_images(folder, seed):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for t, frame in enumerate(np.random.default_rng(seed).integers(0, 256, (8, 32, 48, 3), np.uint8)):
        cv2.imwrite(f"{folder}/{t}.png", frame)


@pytest.mark.parametrize("seed", range(4))
def test_any_history_of_videos_calls_and_shards(footage, without_ray, seed):
    rng, backups = random.Random(seed), {}
    for number in range(3):
        storage.write_bytes(f"v/{number}.mp4", footage(number))

    def call(limit):
        without_ray.limit = limit
        before = {shard: shard.read_bytes() for shard in Path("ds/shards").glob("*.tar")}
        with suppress(KeyboardInterrupt, pseudotrack.PseudotrackError):  # there may be no video
            label(**{"shards.videos": 2})
        assert all(shard.exists() or kept(data) for shard, data in before.items())
        assert all(
            shard.read_bytes() == data or kept(data) for shard, data in before.items() if shard.exists()
        )

    def kept(data):
        return any(file.read_bytes() == data for file in Path("ds/damaged").iterdir())

    def keys_in(shard):
        return {clip.row["key"] for clip in unpack(shard.read_bytes(), int(shard.stem)).clips}

    for _ in range(30):
        videos, shards = sorted(Path("v").iterdir()), sorted(Path("ds/shards").glob("*.tar"))
        name, action = Path(f"v/{rng.randrange(6)}.mp4"), rng.randrange(9)
        if action == 0 or not videos:
            name.write_bytes(footage(rng.randrange(6)))  # added or replaced, perhaps by a copy
        elif action == 1:
            rng.choice(videos).replace(name)
        elif action == 2:
            os.utime(rng.choice(videos), (0, rng.randrange(10**9)))
        elif action == 3:
            rng.choice(videos).unlink()
        elif action == 4 and (whole := [shard for shard in shards if shard not in backups]):
            shard = rng.choice(whole)
            backups[shard] = shard.read_bytes()
            shard.unlink()
        elif action == 5 and backups:
            shard = rng.choice(sorted(backups))
            shard.write_bytes(backups.pop(shard))
        else:
            call(rng.choice([0, 1, None]))
    for shard, backup in backups.items():
        shard.write_bytes(backup)
    sound = {key for shard in Path("ds/shards").glob("*.tar") for key in keys_in(shard)}
    storage.write_bytes("v/last.mp4", footage(6))
    call(None)

    held = Counter(map(video_signature, content("ds")))
    assert set(held.values()) == {1}
    label(out="afresh")
    assert held.keys() >= set(map(video_signature, content("afresh")))
    assert held.keys() >= {video_signature(key) for key in sound}
    assert status_with_changes("ds")["complete"]


def test_a_shard_from_a_backup_is_taken_back_without_what_was_labelled_again(footage):
    for number in range(2):
        storage.write_bytes(f"v/{number}.mp4", footage(number))
    label(**{"shards.videos": 2})
    before = {video_signature(key) for key in content("ds")}
    shutil.move("ds/shards/000000.tar", "backup")
    Path("v/0.mp4").rename("v/renamed.mp4")
    Path("v/1.mp4").unlink()
    assert label()["clips"] == 1
    shutil.copy("backup", "ds/shards/000000.tar")
    label()
    assert sorted(map(video_signature, content("ds"))) == sorted(before)
    assert Path("backup").read_bytes() in [each.read_bytes() for each in Path("ds/damaged").iterdir()]


def test_a_moved_project_is_known_with_its_masks_and_images_and_a_new_mask_is_new(footage, without_ray):
    storage.write_bytes("p/v/a.mp4", footage(0))
    mask = np.full((72, 112), 255, np.uint8)
    cv2.imwrite("p/v/a.mask.png", mask)
    write_images("p/v/images", 0)
    label("p/v", "p/ds")
    os.utime("p/v/images/3.png")
    assert label("p/v", "p/ds")["skipped"] == []
    shutil.copytree("p", "q", copy_function=shutil.copy)
    shutil.rmtree("p")
    assert label("q/v", "q/ds")["clips"] == len(without_ray.videos) == 2

    mask[:, :40] = 0
    cv2.imwrite("q/v/a.mask.png", mask)
    shutil.copy("q/v/images/0.png", "q/v/images/7.png")
    assert label("q/v", "q/ds")["clips"] == len(content("q/ds")) == 4


def test_a_glob_that_matches_part_of_a_sequence_is_no_change():
    write_images("v", 0)
    assert label("v/[0-5].png")["labelled"] == 1


def test_videos_that_differ_in_one_pixel_are_two(without_ray):
    frames = np.random.default_rng(0).integers(0, 256, (30, 72, 112, 3), np.uint8)
    Path("v").mkdir()
    for name in "ab":
        encode(Path(f"v/{name}.avi"), frames, codec="rawvideo", pixels="bgr24")
        assert label()["skipped"] == []
        Path(f"v/{name}.avi").unlink()
        frames[22, 5, 5] ^= 1
    assert len(without_ray.videos) == 2


def test_copies_on_a_disk_and_in_a_bucket_are_labelled_once(footage, bucket):
    for root in ("v", bucket):
        for name in ("a.mp4", "a copy.mp4"):
            storage.write_bytes(f"{root}/{name}", footage(0))
        status = label(root)
        assert status["clips"] == 1 and set(reasons(status)) == {"duplicate"}
    assert pseudotrack.open_dataset("ds").index["source"][0].as_py().endswith("a.mp4")


@pytest.mark.parametrize("step", ["prepare_video", "encode_sample"])
def test_a_video_that_is_replaced_during_the_job_gets_its_own_clips(footage, monkeypatch, step):
    storage.write_bytes("v/a.mp4", footage(0))
    usual = getattr(labelling, step)

    def replacing(*arguments):
        monkeypatch.setattr(labelling, step, usual)
        result = usual(*arguments)
        storage.write_bytes("v/a.mp4", footage(1))
        return result

    monkeypatch.setattr(labelling, step, replacing)
    label()
    assert label()["complete"] and status_with_changes("ds")["changed"] == []
    label(out="afresh")
    assert content("afresh").items() <= content("ds").items()


def test_a_token_may_pick_the_video_or_only_be_new(footage):
    def label_tokens(*tokens):
        Path("list.txt").write_text("".join(f"{site}/get.mp4?token={token}\n" for token in tokens))
        return label("list.txt")

    with serving_ranges(lambda path: footage(int(path[-1]))) as site:
        assert label_tokens("hunter0")["clips"] == 1
        assert label_tokens("renewed0")["clips_added"] == 0
        assert label_tokens("hunter1")["clips_added"] == 1
        status = label_tokens("hunter0", "hunter1", "hunter2", "again2", "hunter3")
    assert status["clips"] == 4 and reasons(status) == ["duplicate"] * 3
    assert not any(b"hunter" in file.read_bytes() for file in Path("ds").rglob("*.*"))


@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_plan_is_noticed_and_made_again(footage, lost):
    for number in range(2):
        storage.write_bytes(f"v/{number}.mp4", footage(number))
        label()
    backup = Path(f"ds/plans/{lost:06d}.parquet").rename("backup")
    assert not verify("ds")["ok"]
    storage.write_bytes("v/2.mp4", footage(2))
    assert label()["labelled"] == len(content("ds")) == 3
    backup.replace(f"ds/plans/{lost:06d}.parquet")
    assert label()["labelled"] == len(content("ds")) == 3


def test_status_lists_a_folder_of_many_sequences_once(monkeypatch):
    write_images("images", 0)
    Path("v").mkdir()
    for well in "abc":
        for image in Path("images").iterdir():
            cv2.imwrite(f"v/{well}{image.name}", cv2.imread(str(image)) // (ord(well) - 96))
    label()
    os.utime("v/b3.png")
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(Path(folder).name) or listdir(folder))
    assert [Path(name).name for name in status_with_changes("ds")["changed"]] == ["b*.png"]
    assert listed.count("v") == 1


def test_a_dataset_with_the_marks_of_0_2_0_knows_its_videos(footage, without_ray):
    """That release hashed 16 stretches of 64 KiB, which for so small a file are each all of it."""
    storage.write_bytes("v/a.mp4", footage(0))
    write_images("v/images", 0)
    label()
    old = hashlib.sha256(str(len(footage(0))).encode() + footage(0) * 16).hexdigest()[:32]
    for file in Path("ds/records").iterdir():
        record = json.loads(file.read_text())
        marks = {name: old if name.endswith(".mp4") else None for name in record["fingerprints"]}
        file.write_text(json.dumps(record | {"fingerprints": marks}))
    Path("v").rename("moved")
    storage.write_bytes("moved/b.mp4", footage(1))
    assert label("moved")["clips"] == len(without_ray.videos) == 3
