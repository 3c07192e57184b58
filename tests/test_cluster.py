import socket
import subprocess
import sys

import psutil
import pytest

from pseudotrack.cluster import ray_session, usable_cores
from pseudotrack.errors import UsageError


def test_a_slurm_allocation_limits_the_cores(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cores() == 1


def test_an_address_where_nothing_listens_is_refused_at_once():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            pytest.raises(UsageError, match="Cannot join"),
            ray_session(f"127.0.0.1:{deaf.getsockname()[1]}"),
        ):
            pass


def test_a_private_ray_starts_no_server_that_would_ask_a_cloud_for_metadata():
    with ray_session(None) as private:
        commands = [" ".join(child.cmdline()) for child in psutil.Process().children(recursive=True)]
    assert private and any("gcs_server" in command for command in commands)
    assert not any("dashboard/dashboard.py" in command for command in commands)


def test_the_sweeper_is_given_the_agents_of_our_ray_and_of_no_other():
    pretend = "import ray, time; ray._raylet.setproctitle('ray::DashboardAgent'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", pretend], **pipes) as other:
        other.stdout.readline()
        with ray_session(None):
            (sweeper,) = (child for child in psutil.Process().children() if child.name() == "sh")
            doomed = [psutil.Process(int(pid)) for pid in sweeper.cmdline()[4:]]
            assert [each.parent().name() for each in doomed] == ["raylet", "raylet"]
        other.kill()
