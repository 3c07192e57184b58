import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import pytest

import pseudotrack
from tests.pipeline.footage import SMALL, as_options, content, sliding_videos
from tests.without_ray import WithoutRay

PATIENCE = 500  # seconds, on a machine that may be very busy
HERE = Path(__file__).parent
_PATHS = [str(HERE / "site"), str(HERE.parents[2]), os.environ.get("PYTHONPATH")]
ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(filter(None, _PATHS))}


@pytest.fixture(scope="module")
def cluster(request):
    """A head node on loopback, with one core unless the module sets `HEAD_CORES`. Tests add other nodes."""
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, ENVIRONMENT),
        mock.patch("ray._private.utils.write_ray_address"),  # or it would be this machine's default cluster
        mock.patch.object(Node, "start_api_server"),  # it would ask a cloud's metadata service
        mock.patch.multiple(Node, start_monitor=mock.DEFAULT, start_log_monitor=mock.DEFAULT),
    ):
        cluster = Cluster()
        options = {
            "node_ip_address": "127.0.0.1",
            "object_store_memory": 100 << 20,
            "include_dashboard": False,
        }
        cores = getattr(request.module, "HEAD_CORES", 1)
        # A lost node is listed as dead after 5 s, not 15: still well after its actors' calls have failed.
        config = {"enable_metrics_collection": False, "health_check_period_ms": 1000}
        cluster.add_node(num_cpus=cores, temp_dir=folder, _system_config=config, **options)
        cluster.grow = lambda **resources: cluster.add_node(**resources, **options)
        yield cluster
        cluster.shutdown()


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return sliding_videos(tmp_path_factory.mktemp("videos"), 6)


class Job:
    """`pseudotrack label` as a real process, with a teacher that takes orders."""

    def __init__(self, folder, videos, address):
        self.folder, self.videos, self.dataset = folder, [videos], folder / "dataset"
        self.orders = folder / "orders"
        self.orders.mkdir()
        teacher = {"name": "tests.pipeline.own_teachers:Drifting", "options": {"orders": str(self.orders)}}
        self.settings = SMALL | {"teachers.pool": json.dumps([teacher]), "shards.videos": 2}
        self.settings |= {"cluster.address": address} if address else {}
        self.processes = []

    def order(self, *names):
        for name in names:
            (self.orders / name).touch()

    def start(self, *flags, **options):
        words = [*self.videos, "--out", self.dataset, "--json", *flags, *as_options(self.settings)]
        self.processes.append(
            subprocess.Popen(
                [sys.executable, "-m", "pseudotrack", "label", *map(str, words)],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env=os.environ | ENVIRONMENT,
                **options,
            )
        )
        return self.processes[-1]

    def wait_for(self, condition, seconds=PATIENCE):
        """Wait while the job runs, or while what it left is winding down."""
        end = time.monotonic() + seconds
        while not condition():
            process = self.processes[-1]
            assert process.poll() is None or process.stderr.closed, process.stderr.read()
            assert time.monotonic() < end, "it never happened"
            time.sleep(0.05)

    def working_nodes(self):
        """The nodes on which the teacher has been given a clip."""
        return {mark.name.split("-")[2] for mark in self.orders.glob("seen-on-*")}

    def finish(self, process, status=0, tracebacks=0):
        """The job's result, or else its message."""
        out, errors = process.communicate(timeout=PATIENCE)
        assert process.returncode == status, errors
        assert errors.count("Traceback") == tracebacks, errors
        return errors if status else json.loads(out)

    def run(self, *flags, status=0, tracebacks=0, **options):
        return self.finish(self.start(*flags, **options), status, tracebacks)

    def run_here(self, **options):
        """The same job in this process, on the Ray that it is connected to."""
        recipe = pseudotrack.load_recipe(None, [f"{key}={value}" for key, value in self.settings.items()])
        return pseudotrack.label(self.videos, self.dataset, recipe, **options)

    def run_without_ray(self, **options):
        """For where only the outcome matters: starting Ray's processes takes seconds."""
        with WithoutRay().in_place_of_ray():
            return self.run_here(**options)


@pytest.fixture
def job(request, tmp_path, videos):
    """On the module's cluster if the test asks for that, and otherwise on an embedded Ray."""
    address = request.getfixturevalue("cluster").address if "cluster" in request.fixturenames else None
    job = Job(tmp_path, videos, address)
    yield job
    for process in job.processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, videos):
    job = Job(tmp_path_factory.mktemp("undisturbed"), videos, None)
    assert job.run_without_ray()["clips"] == 12
    return content(job.dataset)
