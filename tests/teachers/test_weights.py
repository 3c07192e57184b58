"""Finding weights, against servers on loopback."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.teachers.weights import OfficialWeights, fetch_weights, store_in_cache

CONTENT = bytes(range(256)) * 10_000
HUB_PATH = "/lab/tracker/resolve/main/model.pth"


class Handler(BaseHTTPRequestHandler):
    """Serves whole files only, with the headers that the Hugging Face client asks for."""

    def do_HEAD(self):
        self.server.requests.append(self.command)
        content = self.server.files.get(self.path) or self.server.files.get(self.path.partition("?")[0])
        self.send_response(self.server.status if content else 404)
        if content and (self.command == "HEAD" or self.server.announces_length):
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        return content or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD()[: self.server.cut_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = {"/model.pth": CONTENT, HUB_PATH: CONTENT}, []
        server.status, server.cut_after, server.announces_length = 200, None, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PSEUDOTRACK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def refusal(weights, official=None):
    with pytest.raises(UsageError) as raised:
        fetch_weights(weights, official)
    return str(raised.value)


def test_a_local_file_is_used_in_place(tmp_path, monkeypatch, closed_port):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my model.pth").write_bytes(CONTENT)
    for given in ("my model.pth", tmp_path / "my model.pth", f"file://{tmp_path}/my model.pth"):
        assert fetch_weights(given, OfficialWeights(f"{closed_port}/model.pth")) == tmp_path / "my model.pth"


def test_what_is_not_a_file_is_named(tmp_path, server, bucket):
    storage.write_bytes(f"{bucket}/run/model.pth", CONTENT)
    for place, cause in ((tmp_path, "not found"), (server.url, "404"), (bucket, "not found")):
        assert f"{place}/absent.pth ({cause}" in refusal(f"{place}/absent.pth")
    for folder in (tmp_path, f"{bucket}/run"):
        assert "it is a folder" in refusal(folder)
    assert "hf://OWNER/REPO/FILE" in refusal("hf://lab/tracker")
    assert "no official weights" in refusal(None)


def test_official_weights_are_downloaded_once_and_then_need_no_network(server):
    official = OfficialWeights(f"{server.url}/model.pth")
    path = fetch_weights(None, official)
    server.requests.clear()

    assert fetch_weights(None, official) == path
    assert (path.name, path.read_bytes(), server.requests) == ("model.pth", CONTENT, [])


def test_a_folder_of_copies_stands_in_for_downloads(tmp_path, bucket, server, closed_port, monkeypatch):
    for folder in (tmp_path / "models", f"{bucket}/models"):
        monkeypatch.setenv("PSEUDOTRACK_WEIGHTS", str(folder))
        assert "There is no folder" in refusal("hf://facebook/cotracker3/copied.pth")
        storage.write_bytes(f"{folder}/copied.pth", b"copy")
        assert fetch_weights(None, OfficialWeights(f"{closed_port}/copied.pth")).read_bytes() == b"copy"
        assert fetch_weights("hf://facebook/cotracker3/copied.pth").read_bytes() == b"copy"
        assert "404" in refusal(f"{server.url}/copied.pth")  # a user's own URL means that file
        assert fetch_weights(None, OfficialWeights(f"{server.url}/model.pth")).read_bytes() == CONTENT


def test_a_users_url_is_downloaded_again_only_when_it_changes(server):
    url = f"{server.url}/model.pth"
    assert fetch_weights(url) == fetch_weights(url)
    assert server.requests.count("GET") == 1

    server.files["/model.pth"] = CONTENT[::-1]
    assert fetch_weights(url).read_bytes() == CONTENT[::-1]


def test_official_urls_that_differ_only_in_their_query_are_kept_apart(server):
    server.files |= {"/get?id=1": b"first", "/get?id=2": b"other"}
    paths = [fetch_weights(None, OfficialWeights(f"{server.url}/get?id={number}")) for number in (1, 2)]
    assert [path.read_bytes() for path in paths] == [b"first", b"other"]


def test_weights_in_a_bucket_follow_its_content(bucket):
    for content in (CONTENT, CONTENT[::-1]):
        storage.write_bytes(f"{bucket}/model.pth", content)
        assert fetch_weights(f"{bucket}/model.pth").read_bytes() == content


@pytest.mark.parametrize("announces_length", [True, False])
def test_a_download_that_breaks_off_leaves_nothing_behind(server, cache, announces_length):
    server.cut_after, server.announces_length = 1000, announces_length
    assert "Cannot get the weights" in refusal(f"{server.url}/model.pth")
    assert not files_in(cache)

    server.cut_after = None
    assert fetch_weights(f"{server.url}/model.pth").read_bytes() == CONTENT


def test_credentials_are_neither_shown_nor_stored(server, closed_port, cache, capfd):
    def with_secrets(address):
        return address.replace("://", "://ada:hunter2@") + "/model.pth?signature=hunter2"

    path = fetch_weights(with_secrets(server.url))
    server.status = 403
    denied, unreachable = refusal(with_secrets(server.url)), refusal(with_secrets(closed_port))

    assert path.read_bytes() == CONTENT
    assert "403" in denied
    assert "hunter2" not in "".join([denied, unreachable, *map(str, cache.rglob("*")), *capfd.readouterr()])


def test_with_no_network_the_message_names_file_url_and_option_at_once(closed_port):
    started = time.monotonic()
    message = refusal(None, OfficialWeights(f"{closed_port}/model.pth"))

    assert time.monotonic() - started < 10  # a series of retries would take half a minute
    assert f"Download model.pth from {closed_port}/model.pth" in message
    assert "Cannot connect" in message
    assert "--weights" in message and "PSEUDOTRACK_WEIGHTS" in message


def test_a_copy_with_another_hash_is_not_kept(cache):
    with pytest.raises(OSError, match="SHA-256"):
        store_in_cache(cache / "model.pth", [CONTENT[:-1]], hashlib.sha256(CONTENT).hexdigest())
    assert not files_in(cache)

    store_in_cache(cache / "model.pth", [CONTENT[:9], CONTENT[9:]], hashlib.sha256(CONTENT).hexdigest())
    assert (cache / "model.pth").read_bytes() == CONTENT


FETCH_FROM_HUB = """
from pseudotrack.errors import UsageError
from pseudotrack.teachers.weights import OfficialWeights, fetch_weights, file_sha256
try:
    print(file_sha256(fetch_weights(None, OfficialWeights("hf://lab/tracker/model.pth"))))
except UsageError as error:
    print(error)
"""


def fetch_from_hub(endpoint, home, **variables):
    """In a process of its own, since the client reads its settings on import."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {
        "HF_ENDPOINT": endpoint,
        "HF_HOME": str(home),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        **variables,
    }
    command = [sys.executable, "-c", FETCH_FROM_HUB]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True, timeout=20
    ).stdout


def test_the_hub_is_asked_once_and_never_when_offline(server, closed_port, tmp_path):
    for message in (
        fetch_from_hub(closed_port, tmp_path),
        fetch_from_hub(server.url, tmp_path, HF_HUB_OFFLINE="1"),
    ):
        assert "Download model.pth from https://huggingface.co/lab/tracker/resolve/main/model.pth" in message
    assert not server.requests

    for endpoint in (server.url, closed_port):
        assert fetch_from_hub(endpoint, tmp_path).strip() == hashlib.sha256(CONTENT).hexdigest()
