"""Real processes: killed drivers and workers, torchrun and Ray Train."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import pytest
import torch

from pseudotrack import train
from tests.made_dataset import make_dataset
from tests.student.small import arguments, recipe, same, weights

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds its child processes through /proc")

ENDLESS = 100_000  # steps

# What `ip link set lo up` does, on machines that have no `ip`. Then it runs its arguments.
LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""


@cache
def loopback_only():
    """A command prefix for a network namespace of its own: torch's rendezvous listens on every interface."""
    for flags in ("-n", "-rn"):
        prefix = ["unshare", flags, sys.executable, "-c", LOOPBACK_UP]
        with suppress(FileNotFoundError):
            if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
                return prefix
    return []


@contextmanager
def training(dataset, run, config, launcher=()):
    command = [sys.executable, *launcher, "-m", "pseudotrack", "train", dataset, "--out", run, "--json"]
    with subprocess.Popen(
        [*loopback_only(), *map(str, command), *arguments(config)],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            for pid in [*descendants(process.pid), process.pid] if process.poll() is None else ():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def descendants(pid):
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listing.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def title(pid):
    """Empty for a process that has ended."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text()
    return ""


def saved_step(run):
    path = run / "checkpoint.pt"
    return json.loads(torch.load(path)["history"])["step"] if path.exists() else -1


def wait_for_step(step, run, process):
    while saved_step(run) < step:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)


def assert_goes_on_as_if_undisturbed(run, dataset, config, stop_after):
    undisturbed, step = run.with_name("undisturbed"), saved_step(run) + 2
    for folder in (run, undisturbed):
        stop_after(step, train, dataset, folder, config)
    assert same(*(torch.load(folder / "checkpoint.pt")["network"] for folder in (run, undisturbed)))


def test_a_killed_driver_resumes_to_the_same_weights(tmp_path, start, dataset, stop_after):
    run = tmp_path / "run"
    with training(dataset, run, recipe(start, steps=ENDLESS, checkpoint_seconds=0)) as process:
        wait_for_step(2, run, process)
        process.kill()
    assert_goes_on_as_if_undisturbed(run, dataset, recipe(start, steps=ENDLESS), stop_after)


def test_two_torchrun_ranks_on_one_clip_carry_on_from_one_worker_with_twice_the_accumulation(
    tmp_path, start, stop_after
):
    dataset = make_dataset(tmp_path / "dataset", videos=1, clips=1)
    train(dataset, tmp_path / "alone", recipe(start, freeze=None, accumulation=2))
    stop_after(1, train, dataset, tmp_path / "shared", recipe(start, freeze=None, accumulation=2))
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    with training(dataset, tmp_path / "shared", recipe(start, freeze="null"), torchrun) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert json.loads(output)["samples"] == 8
    assert same(weights(tmp_path / "shared"), weights(tmp_path / "alone"))


def test_ray_train_survives_a_killed_worker_and_stops_on_sigterm(tmp_path, dataset, stop_after):
    """With a user's own network, which each worker has to import."""
    run, own = tmp_path / "run", partial(recipe, "tests.student.own_network:WithoutDropout", steps=ENDLESS)
    with training(dataset, run, own(workers=2, checkpoint_seconds=0)) as process:
        wait_for_step(2, run, process)
        workers = [pid for pid in descendants(process.pid) if title(pid).startswith("ray::RayTrainWorker")]
        assert len(workers) == 2
        os.kill(workers[-1], signal.SIGKILL)
        wait_for_step(saved_step(run) + 4, run, process)
        started = descendants(process.pid)
        process.terminate()
        _, errors = process.communicate()
    assert process.returncode == 128 + signal.SIGTERM, errors
    assert "A worker was lost" in errors and "Traceback" not in errors
    assert_goes_on_as_if_undisturbed(run, dataset, own(accumulation=2), stop_after)
    assert not any(map(title, started))


# The caller's own Ray stands for a cluster: `train` uses it and leaves it running.
TRAIN_ON_A_CLUSTER = """
import json, sys, ray, pseudotrack
from pseudotrack.cluster import ray_session
from pseudotrack.student import ray_launch

ray_launch._REMINDER_SECONDS = 0
with ray_session(None):
    try:
        pseudotrack.train(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]) | {"cluster.address": "auto"})
    except pseudotrack.PseudotrackError as error:
        print(error)
    ray.get(ray.remote(lambda: 0).options(num_cpus=ray.cluster_resources()["CPU"]).remote(), timeout=30)
"""


def test_a_workers_error_ends_the_run_at_once_and_frees_the_cluster(tmp_path, start):
    dataset = make_dataset(tmp_path / "dataset", videos=1)
    [shard] = Path(dataset).glob("shards/*.tar")
    shard.write_bytes(shard.read_bytes().replace(b"JFIF", b"JFIX"))
    command = [sys.executable, "-c", TRAIN_ON_A_CLUSTER, dataset, tmp_path / "run", json.dumps(recipe(start))]
    result = subprocess.run([*loopback_only(), *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert f"{shard.name} is damaged" in result.stdout and "Starting again" not in result.stderr
    assert "still loading, or waiting for room" in result.stderr
