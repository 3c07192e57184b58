"""Fixtures for all tests. Nothing here, or started from here, talks to anything but loopback."""

import os
import subprocess
import sys
import uuid

import pytest
from hypothesis import settings

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_worker_niceness="0",
    OMP_NUM_THREADS="1",
)
os.environ.pop("RAY_ADDRESS", None)
os.environ.pop("PSEUDOTRACK_WEIGHTS", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["PSEUDOTRACK_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def cli():
    """Run the real program: `cli("status", path, "--json")`. Fails unless it exits with `status`."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "pseudotrack", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """The URL of an empty bucket on loopback, which this process and its children can reach."""
    import s3fs

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    s3fs.S3FileSystem.clear_instance_cache()
    name = f"test-{uuid.uuid4().hex[:12]}"
    s3fs.S3FileSystem().call_s3("create_bucket", Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def without_ray():
    """For tests of what a job plans and stores, which Ray has no part in."""
    from tests.without_ray import WithoutRay

    with WithoutRay().in_place_of_ray() as executor:
        yield executor
