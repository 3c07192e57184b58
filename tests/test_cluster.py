import socket

import psutil
import pytest

from pseudotrack.cluster import ray_session, usable_cores
from pseudotrack.errors import PseudotrackError, UsageError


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


def test_a_ray_whose_probe_cannot_be_switched_off_is_not_started(monkeypatch):
    import ray

    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("it was started"))
    with pytest.raises(PseudotrackError, match="none was started"), ray_session(None):
        pass
