"""After each fault, the dataset holds what an undisturbed run makes, each sample exactly once."""

import json
import shutil
import signal

import pytest

from pseudotrack.checking.run import check
from pseudotrack.dataset.status import dataset_status
from tests.pipeline.footage import content, sliding_video


def test_a_teacher_that_is_killed_returns_nan_and_lacks_memory(cluster, job, undisturbed):
    job.order("die.1", "nan.1", "little-memory")
    assert job.run()["skipped"] == []
    assert not list(job.orders.glob("*.1"))
    assert content(job.dataset) == undisturbed


def use_official_teacher(job):
    job.settings["teachers.pool"] = job.settings["teachers.pool"].replace(":Drifting", ":Official")


def test_official_weights_that_cannot_track_label_nothing(cluster, job):
    use_official_teacher(job)
    job.order("useless")
    assert "within 3 pixels" in job.run(status=1)
    assert not job.working_nodes() and dataset_status(job.dataset)["pending"] == 6


def test_a_node_that_joins_gets_work_and_its_loss_blames_nobody(cluster, job, undisturbed):
    use_official_teacher(job)
    job.settings |= {"cluster.attempts": 2, "shards.videos": 1}
    job.order("wait")
    process = job.start()
    job.wait_for(job.working_nodes)
    assert dataset_status(job.dataset)["pending"] == 6
    for _ in range(2):  # as often as a unit has attempts
        node = cluster.grow(num_cpus=1)
        job.wait_for(lambda node=node: node.node_id in job.working_nodes())
        cluster.remove_node(node, allow_graceful=False)
    (job.orders / "wait").unlink()
    assert job.finish(process)["skipped"] == []
    assert len(list(job.orders.glob("checked-by-*"))) == 1  # once a job, though it had three actors
    assert content(job.dataset) == undisturbed


def test_actors_follow_fractions_of_gpus_and_get_the_weights_that_their_node_lacks(cluster, job, undisturbed):
    weights = job.folder / "speed.txt"
    weights.write_text("1")
    pool = json.loads(job.settings["teachers.pool"])
    job.settings |= {
        "cluster.gpus_per_actor": 0.5,
        "teachers.pool": json.dumps([pool[0] | {"weights": str(weights)}]),
    }
    job.order("wait")
    earlier_actors = cluster.global_state.actor_table(None).keys()
    process = job.start()
    job.wait_for(lambda: cluster.global_state.actor_table(None).keys() - earlier_actors)
    weights.unlink()
    node = cluster.grow(num_cpus=0, num_gpus=1)  # so preparers that reserve a core can only be on the head
    try:
        job.wait_for(lambda: len(list(job.orders.glob("seen-on-*"))) == 2)
        (job.orders / "wait").unlink()
        job.finish(process)
        assert job.working_nodes() == {node.node_id}
    finally:
        cluster.remove_node(node, allow_graceful=True)
    assert content(job.dataset) == undisturbed


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="torch may be able to use this GPU")
def test_a_gpu_that_torch_cannot_use_stops_the_job_and_fails_the_check(cluster, job):
    job.settings["teachers.pool"] = "[tiny]"
    node = cluster.grow(num_cpus=0, num_gpus=1)
    try:
        message = job.run(status=1)
        on_cpu, on_gpu = check({"teachers.pool": ["lucas_kanade"], "cluster.address": cluster.address})[
            "rows"
        ]
    finally:
        cluster.remove_node(node, allow_graceful=True)
    assert "cannot use" in message and "NVIDIA driver" in message
    assert not on_cpu["problem"] and "student.device=cpu" in on_gpu["problem"]
    assert dataset_status(job.dataset)["pending"] == 6


def test_the_driver_is_killed_at_each_kind_of_write(cluster, job, undisturbed):
    order = job.folder / "kill-at"
    for point in (
        "dataset.json",
        "plans/000000.parquet",
        "records/000000.json",
        "000002.tar",
        "index.parquet",
    ):
        process = job.start()
        order.symlink_to(f"{point} {process.pid}")
        job.finish(process, -signal.SIGKILL)
        order.unlink()
        if point.startswith("records"):
            assert (job.dataset / "shards/000000.tar").exists() and not (job.dataset / point).exists()
    assert job.run()["complete"]
    assert content(job.dataset) == undisturbed


def test_videos_that_crash_or_hang_the_decoder_are_set_aside_alone(cluster, job, undisturbed):
    job.videos += [sliding_video(job.folder / "crashes.mp4"), sliding_video(job.folder / "hangs.mp4")]
    job.settings |= {"cluster.attempts": 2, "cluster.video_deadline": 4}
    reasons = {row["source"].rpartition("/")[2]: row["reason"] for row in job.run()["skipped"]}
    assert reasons.keys() == {"crashes.mp4", "hangs.mp4"}
    del job.videos[-1]
    job.settings |= {"cluster.failure_limit": 1}  # failing again is no sign of a broken job
    assert job.run("--retry-failed")["complete"]
    assert "crashed" in reasons["crashes.mp4"] and "hung" in reasons["hangs.mp4"]
    assert content(job.dataset) == undisturbed


def test_a_failure_that_hits_everything_stops_early_and_blames_no_video(cluster, job, undisturbed):
    job.order("raise")
    job.settings |= {"cluster.failure_limit": 3}
    message = job.run(status=1, tracebacks=1)
    assert "in _misbehave" in message
    assert "videos in a row" in message and "no kernel image" in message
    assert dataset_status(job.dataset)["pending"] == 6

    (job.orders / "raise").unlink()
    job.order("nan.1", "nan.2")  # both tries at one clip
    (failure,) = job.run()["skipped"]
    assert "NaN" in failure["reason"]
    assert job.run_without_ray()["skipped"] == [failure]
    assert job.run_without_ray(retry_failed=True)["skipped"] == []
    assert content(job.dataset) == undisturbed


def test_a_teacher_that_always_dies_ends_the_job(cluster, job):
    job.order("die")
    job.settings |= {"cluster.attempts": 1}
    assert "kept crashing" in job.run(status=1)
    assert dataset_status(job.dataset)["pending"] == 6


def test_a_full_disk_stops_the_job_and_a_second_driver_does_no_harm(cluster, job, undisturbed):
    order = job.folder / "disk-full-at"
    order.symlink_to("000001.tar")
    assert "No space left" in job.run(status=1)
    assert dataset_status(job.dataset)["skipped"] == []
    order.unlink()

    for mark in job.orders.glob("seen-on-*"):
        mark.unlink()
    job.order("wait")
    first = job.start()
    job.wait_for(job.working_nodes)
    del job.settings["cluster.address"]
    second = job.start()
    job.wait_for(lambda: len(job.working_nodes()) == 2)  # both are now in the middle of the same unit
    (job.orders / "wait").unlink()
    assert job.finish(first)["complete"] and job.finish(second)["complete"]
    assert content(job.dataset) == undisturbed


def test_an_output_folder_that_other_nodes_cannot_see_is_caught(cluster, job):
    job.dataset = "/proc/self/cwd/dataset"  # a different place in every process
    assert "cannot see" in job.run(status=2, cwd=job.folder)
    assert not job.working_nodes()
