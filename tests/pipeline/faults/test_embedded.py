"""Signals, the network and a failing S3, on the Ray that a job starts for itself."""

import json
import logging
import os
import signal
import socket
import threading
import time

import psutil
import pytest

from pseudotrack import storage
from tests.pipeline.footage import content


def running(processes):
    return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def as_in_a_terminal_on_one_core():
    """A shell starts its background jobs with SIGINT ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # where no actor may wait for a second one


def test_signals_stop_the_job_promptly_and_leave_no_process(job, undisturbed):
    job.order("wait")
    for number, status in [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)]:
        before = job.working_nodes()
        process = job.start(start_new_session=True, preexec_fn=as_in_a_terminal_on_one_core)
        job.wait_for(lambda before=before: job.working_nodes() - before)
        family = psutil.Process(process.pid).children(recursive=True)
        for connection in (each for member in running(family) for each in member.net_connections()):
            for address in filter(None, (connection.laddr, connection.raddr)):
                assert address.ip.removeprefix("::ffff:") in ("127.0.0.1", "::1")
        # Ctrl-C goes to the terminal's whole process group.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        process.wait(30)
        job.finish(process, status)
        job.wait_for(lambda family=family: not running(family), seconds=20)
    (job.orders / "wait").unlink()
    job.run_without_ray()
    assert content(job.dataset) == undisturbed


@pytest.fixture
def flaky_s3(bucket, monkeypatch):
    """A second door to the test bucket, which answers 500 until the time in `.broken_until`."""
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto = DomainDispatcherApplication(create_backend_app)

    def application(request, respond):
        if time.monotonic() > server.broken_until:
            return moto(request, respond)
        server.refused += 1
        respond("500 Internal Server Error", [("Connection", "close")])
        return [b"<Error><Code>InternalError</Code><Message>Please try again.</Message></Error>"]

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    server.broken_until, server.refused = 0, 0
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # so that it is our retries that are tested
    yield server
    server.shutdown()


def test_an_s3_outage_is_waited_out_and_only_a_dead_address_is_given_up(
    bucket, flaky_s3, job, videos, monkeypatch
):
    monkeypatch.setenv("BRIEF_RETRIES", "1")  # so that the outage outlasts each call's own retries
    for video in videos.iterdir():
        storage.write_bytes(f"{bucket}/videos/{video.name}", video.read_bytes())
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{deaf.getsockname()[1]}/a.mp4"
        (job.folder / "list.txt").write_text(f"http://ann:hunter2@{dead}?token=hunter2")
        job.videos, job.dataset = [f"{bucket}/videos", job.folder / "list.txt"], f"{bucket}/dataset"
        job.settings |= {"cluster.actors": 1, "cluster.storage_patience": 8}
        job.order("wait")
        process = job.start()
        job.wait_for(job.working_nodes)
        flaky_s3.broken_until = time.monotonic() + 2
        (job.orders / "wait").unlink()
        out, errors = process.communicate(timeout=300)
    assert process.returncode == 0 and flaky_s3.refused > 1, errors
    (failure,) = json.loads(out)["skipped"]
    assert failure["source"] == f"http://{dead}" and failure["reason"].startswith("unreachable")
    assert len(content(job.dataset)) == 12
    filesystem, path = storage.filesystem(job.dataset)
    assert not any(
        b"hunter2" in each
        for each in [(out + errors).encode(), *filesystem.cat(filesystem.find(path)).values()]
    )
