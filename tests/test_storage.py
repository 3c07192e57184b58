import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pseudotrack import storage
from pseudotrack.errors import StorageError, StorageOutage


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://ann:p@ss@host/a.mp4", "https://host/a.mp4"),
        ("s3://AKIA:se/cr+et@bucket/a.mp4", "s3://bucket/a.mp4"),
        ("failed on https://host/a.mp4?X-Amz-Signature=abc&e=1 twice", "failed on https://host/a.mp4 twice"),
        ("https://host/a b.mp4?token=abc", "https://host/a b.mp4"),
        ("https://host/a.mp4?opaquetoken", "https://host/a.mp4"),
        ("http://host:8000/clips/a@2x.mp4", "http://host:8000/clips/a@2x.mp4"),
        ("s3://bucket/why?.mp4", "s3://bucket/why?.mp4"),
        ("/videos/me@home?.mp4", "/videos/me@home?.mp4"),
    ],
)
def test_credentials_are_removed_and_nothing_else(text, shown):
    assert storage.redact(text) == shown


def test_of_racing_writers_exactly_one_wins(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        won = list(
            pool.map(lambda writer: storage.publish(tmp_path / "new/a", bytes([writer]) * 999), range(8))
        )
    assert won.count(True) == 1
    assert (tmp_path / "new/a").read_bytes() == bytes([won.index(True)]) * 999
    assert list(storage.listing(tmp_path / "new")) == ["a"]


def test_publishing_never_replaces_and_a_stamp_follows_the_content(folder):
    url = f"{folder}/a [1].bin"
    assert storage.publish(url, b"first") and not storage.publish(url, b"other")
    stamp = storage.stamp(storage.info(url))
    assert stamp == storage.stamp(storage.listing(folder)["a [1].bin"])
    storage.write_bytes(url, b"second")
    assert storage.read_bytes(url, 1, 4) == b"eco" and storage.stamp(storage.info(url)) != stamp


def test_a_ranged_view_is_a_file_of_its_own(folder):
    storage.write_bytes(f"{folder}/a", b"0123456789")
    view = storage.open_ranged(f"{folder}/a", 2, 5)
    assert (view.read(), view.seek(-2, os.SEEK_END), view.read(9)) == (b"23456", 3, b"56")


def test_a_store_that_stays_down_is_an_outage_without_its_credentials(monkeypatch):
    monkeypatch.setattr(storage, "RETRY_PAUSES", (0, 0))
    calls = []

    def fail():
        calls.append(1)
        raise ConnectionResetError("reset by https://ann:secret@host/a")

    with pytest.raises(StorageOutage) as raised:
        storage.retrying("https://ann:secret@host/a", fail)
    assert len(calls) == 3 and "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("status", "meaning"), [(503, StorageOutage), (404, FileNotFoundError), (403, PermissionError)]
)
def test_a_busy_web_server_is_not_a_missing_file(monkeypatch, status, meaning):
    class Answer(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        do_HEAD = do_GET

    monkeypatch.setattr(storage, "RETRY_PAUSES", (0,))
    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for ask in (storage.open_ranged, storage.read_bytes):
            with pytest.raises(meaning):
                ask(f"http://127.0.0.1:{server.server_port}/a.mp4")
        server.shutdown()


def test_a_broken_link_is_not_taken_for_another_writer(tmp_path):
    (tmp_path / "scratch").symlink_to(tmp_path / "unmounted")
    with pytest.raises(StorageError, match="not a folder"):
        storage.publish(tmp_path / "scratch/dataset/a", b"")
