import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import pytest
import s3fs
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack import storage
from pseudotrack.errors import StorageError, StorageOutage, UsageError
from pseudotrack.media.video import read_video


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
        ("https://host/a.mp4?name*=UTF-8''a b.mp4&sig=ab cd", "https://host/a.mp4"),
        ('HTTPS://ann:pa ss@[::1]:80/a.mp4?next=https://b/c&sig="abc', "HTTPS://[::1]:80/a.mp4"),
        ("https://ann:p?s#s@host/a.mp4?to=a@b&sig=abc", "https://host/a.mp4"),
        ("https://token@host/a.mp4;jsessionid=abc", "https://host/a.mp4"),
        ("https://host/a.mp4#access_token=abc", "https://host/a.mp4"),
        ("zip://a.mp4::https://ann:abc@host/a.zip?sig=a c", "zip://a.mp4::https://host/a.zip"),
        ("404, url='http://host/a?n=it's my cat&sig=abc'. Why? Ask", "404, url='http://host/a'. Why? Ask"),
        ("s3://bucket/a: copied to\nftp://ann:abc@host/b", "s3://bucket/a: copied to\nftp://host/b"),
        ("https://host/a.mp4#0f3a", "https://host/a.mp4#0f3a"),
        ("s3://bucket/why?.mp4 or ftp://ann:abc@host/b", "s3://bucket/why?.mp4 or ftp://host/b"),
        ("/videos/me@home?.mp4", "/videos/me@home?.mp4"),
    ],
)
def test_credentials_are_removed_and_nothing_else(text, shown):
    assert storage.redact(text) == shown


@given(st.text("ab '\"&=;?#/@:+%,.()<>\\", max_size=12), st.sampled_from(["", "ann:SECRET@"]))
def test_no_character_in_a_query_lets_a_signature_through(odd, user):
    url = f"https://{user}host/a.mp4?name={odd}&signature=SECRET"
    assert storage.redact(url + odd + "SECRET") == "https://host/a.mp4"
    assert "SECRET" not in storage.redact(f"Cannot get {url}: gone. Nor {url!r}.")


def test_of_racing_writers_exactly_one_wins(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        won = list(
            pool.map(lambda writer: storage.publish(tmp_path / "new/a", bytes([writer]) * 999), range(8))
        )
    assert won.count(True) == 1
    assert (tmp_path / "new/a").read_bytes() == bytes([won.index(True)]) * 999
    assert list(storage.listing(tmp_path / "new")) == ["a"]


def test_publishing_never_replaces_and_a_stamp_follows_the_content(folder):
    name = "why? *[1]::#%20+.bin"
    url = f"{folder}/{name}"
    assert storage.publish(url, b"first") and not storage.publish(url, b"other")
    stamp = storage.stamp(storage.info(url))
    assert stamp == storage.stamp(storage.listing(folder)[name])
    storage.write_bytes(url, b"second")
    assert storage.read_bytes(url, 1, 4) == b"eco" and storage.stamp(storage.info(url)) != stamp


def test_a_staged_file_can_be_create_only(folder):
    with storage.staged(f"{folder}/a", create_only=True) as path:
        path.write_bytes(b"first")
    with pytest.raises(FileExistsError), storage.staged(f"{folder}/a", create_only=True) as path:
        path.write_bytes(b"other")
    assert storage.read_bytes(f"{folder}/a") == b"first" and list(storage.listing(folder)) == ["a"]


def test_a_ranged_view_is_a_file_of_its_own(folder):
    storage.write_bytes(f"{folder}/a", b"0123456789")
    view = storage.open_ranged(f"{folder}/a", 2, 5)
    assert (view.read(), view.seek(-2, os.SEEK_END), view.read(9)) == (b"23456", 3, b"56")


def test_a_store_that_stays_down_is_an_outage_without_its_credentials(monkeypatch):
    monkeypatch.setattr(storage.retries, "PAUSES", (0, 0))
    calls = []

    def fail():
        calls.append(1)
        raise ConnectionResetError("reset by https://ann:secret@host/a")

    with pytest.raises(StorageOutage) as raised:
        storage.retrying("https://ann:secret@host/a", fail)
    assert len(calls) == 3 and "secret" not in str(raised.value)


def test_time_that_the_stores_own_client_spends_retrying_counts_against_ours(monkeypatch):
    clock = [0]

    def fail_slowly():
        clock[0] += 25
        raise ConnectionResetError

    monkeypatch.setattr(storage.retries, "time", Mock(monotonic=lambda: clock[0]))
    with pytest.raises(StorageOutage):
        storage.retrying("s3://bucket/a", fail_slowly)
    assert clock == [75]


class Scripted(BaseHTTPRequestHandler):
    """Gives the server's `answers` in turn, each a status and an S3 error code, and repeats the last."""

    def do_GET(self):
        answers, requests = self.server.answers, self.server.requests
        status, code = answers[min(len(requests), len(answers) - 1)]
        requests.append(self.command)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode() if code else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    do_HEAD = do_PUT = do_GET
    protocol_version = "HTTP/1.1"


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        server.block_on_close = False
        monkeypatch.setattr(storage.retries, "PAUSES", (0,))
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        s3fs.S3FileSystem.clear_instance_cache()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "meaning"), [(503, StorageOutage), (404, FileNotFoundError), (403, PermissionError)]
)
def test_a_busy_web_server_is_not_a_missing_file(server, status, meaning):
    server.answers = [(status, "")]
    for ask in (storage.open_ranged, storage.read_bytes):
        with pytest.raises(meaning):
            ask(f"{server.url}/a.mp4")


def test_a_refusal_is_no_outage_and_the_message_names_the_place(server):
    server.answers = [(403, "AccessDenied")]
    for ask in (storage.info, storage.read_bytes):
        with pytest.raises(PermissionError, match="Access to s3://bucket/a is denied"):
            ask("s3://bucket/a")
    with pytest.raises(StorageError, match="denied: AccessDenied"):
        storage.publish("s3://bucket/a", b"")


@pytest.mark.parametrize("code", ["ExpiredToken", "InvalidToken"])
def test_a_bad_token_is_neither_an_outage_nor_the_fault_of_a_video(server, code):
    server.answers = [(400, code)]
    for ask in (storage.info, storage.read_bytes, read_video):
        with pytest.raises(StorageError, match=r"credentials for s3://bucket/a\.mp4 are missing or have"):
            ask("s3://bucket/a.mp4")


def test_mistakes_that_no_request_could_mend_are_named_at_once(server, monkeypatch, tmp_path):
    with pytest.raises(UsageError, match="bucket name"):
        storage.info("s3://my bucket/a")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    s3fs.S3FileSystem.clear_instance_cache()
    with pytest.raises(StorageError, match="Unable to locate credentials"):
        storage.info("s3://bucket/a")
    assert not server.requests


def test_a_write_that_meets_another_in_flight_is_tried_again(server):
    server.answers = [(409, "ConditionalRequestConflict"), (200, "")]
    assert storage.publish("s3://bucket/a", b"data") and server.requests == ["PUT", "PUT"]


def test_a_refused_condition_is_understood_in_any_servers_wording(server):
    server.answers = [(412, "PreconditionFailed")]
    assert not storage.publish("s3://bucket/a", b"data")


def test_a_file_in_a_bucket_is_read_with_one_request(server):
    server.answers = [(206, "")]
    storage.read_bytes("s3://bucket/a")
    assert server.requests == ["GET"]


def test_gcsfs_says_denied_with_a_plain_os_error():
    with pytest.raises(PermissionError):
        storage.retrying("gs://bucket/a", Mock(side_effect=OSError("Forbidden: b/bucket/o/a\nNo access.")))


def test_a_range_past_the_end_is_empty_on_every_store(folder):
    for content in (b"0123", b""):
        storage.write_bytes(f"{folder}/a", content)
        assert storage.read_bytes(f"{folder}/a") == content
        assert storage.read_bytes(f"{folder}/a", 2, 9) == content[2:]
        assert storage.read_bytes(f"{folder}/a", 7, 9) == b""


def test_a_staged_file_appears_whole_or_not_at_all(folder):
    with pytest.raises(KeyboardInterrupt), storage.staged(f"{folder}/a") as path:
        path.write_bytes(b"half")
        raise KeyboardInterrupt
    assert not storage.listing(folder)
    with storage.staged(f"{folder}/a") as path:
        path.write_bytes(b"whole")
    assert storage.read_bytes(f"{folder}/a") == b"whole"


def test_a_broken_link_is_not_taken_for_another_writer(tmp_path):
    (tmp_path / "scratch").symlink_to(tmp_path / "unmounted")
    with pytest.raises(StorageError, match="not a folder"):
        storage.publish(tmp_path / "scratch/dataset/a", b"")
