"""Starting or joining Ray, for labelling and training alike."""

import logging
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

from pseudotrack import storage
from pseudotrack.errors import PseudotrackError, UsageError

# Ray reads these when it is imported, and its child processes inherit them.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DEDUP_LOGS_SKIP_REGEX": "^",  # or it prints pages about each lost worker where `--json` goes
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # what later versions do, and earlier ones warn about
}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "RAY_worker_niceness": "0",  # at Ray's default, workers starve beside other programs
    # It has no API server. Ray Train would look for one for 40 s, and not end meanwhile. This names no host.
    "RAY_API_SERVER_ADDRESS": "http://",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a process that watches for nodes being drained
}
# The API server asks the cloud's metadata service where it runs, even with usage statistics and the dashboard
# off. The autoscaler and the log forwarder would have nothing to do, and cost two seconds to start and stop.
_UNWANTED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
_AGENTS = ("ray::DashboardA", "ray::RuntimeEnv", "dashboard/agent.py", "runtime_env/agent/main.py")
_CONNECT_SECONDS = 20
# The quota and its period, in cgroups 2 and 1.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def usable_cores() -> int:
    """The cores of this process's affinity, within any SLURM allocation and cgroup quota."""
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [affinity, int(os.getenv("SLURM_CPUS_PER_TASK") or os.getenv("SLURM_CPUS_ON_NODE") or affinity)]
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", n).read_text() for n in names).split())
            limits.append(quota // period if quota > 0 else affinity)
    return max(1, min(limits))


def cluster_address(given: str | None) -> str | None:
    address = given or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address  # Ray's own word for a new one


@contextmanager
def ray_session(address: str | None, min_cpus: int = 1) -> Iterator[bool]:
    """Join the cluster at `address` or `RAY_ADDRESS`, or else run a private Ray on loopback.

    A Ray that the caller has already started is used and left running. A private one offers at least
    `min_cpus`, so that asking for more workers than cores shares the cores instead of hanging.
    Yields whether it is private, and so confined to this machine.
    """
    address = cluster_address(address)
    with mock.patch.dict(os.environ, _QUIET if address else _QUIET | _PRIVATE):
        import ray

        if ray.is_initialized():
            yield False
        else:
            with _joined(address) if address else _private(max(min_cpus, usable_cores())):
                yield not address


@contextmanager
def _joined(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            # Where nothing listens, Ray would keep trying for many minutes.
            if host_and_port := re.fullmatch(r"([\w.-]+):(\d{1,5})", address):
                socket.create_connection((host_and_port[1], int(host_and_port[2])), _CONNECT_SECONDS).close()
            stack.enter_context(_connected(address=address))
        except (OSError, ValueError) as error:  # Ray's AuthenticationError is an OSError
            raise UsageError(f"Cannot join the Ray cluster at {address} (cluster.address): {error}") from None
        yield


@contextmanager
def _private(cpus: int) -> Iterator[None]:
    if sys.platform == "win32":
        raise UsageError("pseudotrack cannot start its Ray on Windows. Run it under WSL.")
    _create_token()
    with (
        _kept_off_the_network(),
        # Short, because it holds Unix sockets.
        tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder,
        _connected(
            address="local",
            num_cpus=cpus,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
            _system_config={"enable_metrics_collection": False},
        ),
        _swept_after_sigkill(folder),
    ):
        yield


@contextmanager
def _kept_off_the_network() -> Iterator[None]:
    """The one use of Ray's private names. Where they have changed, no Ray is started."""
    import ray

    with ExitStack() as patches:
        try:
            from ray._private import node, ray_constants

            node.Node.start_head_processes.__code__.co_names.index("start_api_server")
            for service in _UNWANTED_SERVICES:
                patches.enter_context(mock.patch.object(node.Node, service))
            # For a caller that imported Ray before the environment was set.
            patches.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        except (ImportError, AttributeError, ValueError):
            raise PseudotrackError(
                f"Ray {ray.__version__} cannot be kept from asking the network about this machine, so none "
                "was started. Install ray==2.61.0, or start Ray yourself and set cluster.address."
            ) from None
        yield


def _create_token() -> None:
    """Where Ray keeps its own. It would make one too, and say so on the terminal."""
    path = Path.home() / ".ray" / "auth_token"
    if not (path.exists() or os.getenv("RAY_AUTH_TOKEN") or os.getenv("RAY_AUTH_TOKEN_PATH")):
        with suppress(OSError), storage.staged_on_disk(path, create_only=True) as staged:
            path.parent.chmod(0o700)
            staged.touch(0o600)
            staged.write_text(secrets.token_hex(32))


@contextmanager
def _swept_after_sigkill(folder: str) -> Iterator[None]:
    """Ray's agents would spend a minute trying to report our death. A shell waits for its pipe to close."""
    sweep = ["sh", "-c", 'read line; kill -KILL "$@"; rm -rf "$0"', folder, *map(str, _agents(folder))]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(sweep, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as sweeper:
        try:
            yield
        finally:
            sweeper.kill()


def _agents(folder: str) -> list[int]:
    """Of the Ray in this folder alone. Its raylet ends if one does, so their ids do not go stale."""
    import psutil  # Ray brings it

    agents = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder in word for word in child.cmdline()):
                agents += [each.pid for each in child.children() if _is_agent(each.cmdline())]
    return agents


def _is_agent(command: list[str]) -> bool:
    return any(mark in word for word in command[:3] for mark in _AGENTS)


@contextmanager
def _connected(**options: Any) -> Iterator[None]:
    import ray

    try:
        # Its SIGTERM handler prints a stack dump and aborts, in the middle of our clean-up.
        with _keeping_sigterm_handler():
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
        yield
    except Exception as error:
        if "node timed out during startup" in str(error):  # a bare Exception, after a fixed 30 seconds
            raise PseudotrackError(
                "Ray did not start in time. Is this machine very busy? Try again."
            ) from None
        raise
    finally:
        with _keeping_sigterm_handler():
            ray.shutdown()


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
