"""Starting or joining Ray, for labelling and training alike."""

import logging
import os
import re
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from pseudotrack.errors import UsageError

# Ray reads these when it is imported, and its child processes inherit them.
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "GLOO_SOCKET_IFNAME": "lo"}
_FAIR_SHARE = {"RAY_worker_niceness": "0"}  # at Ray's default, workers starve beside other programs
_CONNECT_SECONDS = 20
_OBJECT_STORE_BYTES = 2 << 30


def usable_cores() -> int:
    """The cores that this process may use: its affinity, within any SLURM allocation or cgroup quota."""
    from ray._private.utils import get_num_cpus

    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or affinity
    return max(1, min(affinity, int(slurm), int(get_num_cpus(override_docker_cpu_warning=True))))


@contextmanager
def ray_session(address: str | None, min_cpus: int = 1) -> Iterator[bool]:
    """Join the cluster at `address` or `RAY_ADDRESS`, or else run a private Ray on loopback.

    A Ray that the caller has already started is used and left running. A private one offers at least
    `min_cpus`, so that asking for more workers than cores shares the cores instead of hanging.
    Yields whether it is private, and so confined to this machine.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    address = None if address == "local" else address  # Ray's own word for a new one
    with ExitStack() as stack:
        stack.enter_context(
            mock.patch.dict(os.environ, _QUIET if address else _QUIET | _LOOPBACK_ONLY | _FAIR_SHARE)
        )
        import ray

        private = not address and not ray.is_initialized()
        if not ray.is_initialized():
            if private:
                folder = tempfile.mkdtemp(prefix="ray", dir="/tmp")
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
            # Ray prints pages about every worker or node that dies, on stdout, where `--json` goes.
            stack.enter_context(mock.patch("ray._private.worker._worker_logs_enabled", False))
            stack.enter_context(_keeping_sigterm_handler())
            stack.callback(ray.shutdown)
            with _keeping_sigterm_handler():
                _join(address) if address else _start_private(folder, max(min_cpus, usable_cores()))
        yield private


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """Ray's own handler prints a stack dump and aborts three seconds later, in the middle of our clean-up."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _join(address: str) -> None:
    import ray

    try:
        # Where nothing listens, Ray would keep trying for many minutes.
        if host_and_port := re.fullmatch(r"([\w.-]+):(\d{1,5})", address):
            socket.create_connection((host_and_port[1], int(host_and_port[2])), _CONNECT_SECONDS).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UsageError(f"Cannot join the Ray cluster at {address} (cluster.address): {error}") from None


def _start_private(folder: str, cpus: int) -> None:
    import ray
    from ray._private import node, ray_constants

    # The API server asks the cloud's metadata service where it runs, even with usage statistics and the
    # dashboard off. The constant covers a caller that imported Ray before the environment was set.
    with (
        mock.patch.object(node.Node, "start_api_server"),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        ray.init(
            address="local",
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,  # short, because it holds Unix sockets
            _system_config={"enable_metrics_collection": False},
        )
