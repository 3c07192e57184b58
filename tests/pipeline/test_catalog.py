"""Every input is a source or a skipped row, once."""

import errno
import io
import os
import pickle
import tarfile
import unicodedata

import cv2
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs

from pseudotrack import storage
from pseudotrack.configs.loading import load_recipe
from pseudotrack.dataset.keys import sample_key
from pseudotrack.errors import UsageError
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.prepare import prepare_video
from tests.footage import encode, number, numbered
from tests.web import serving


def make(root, *names):
    for name in names:
        storage.write_bytes(storage.join(root, name), name.encode())


def found(inputs, root):
    result, start = catalog(inputs), len(str(root)) + 1
    skipped = {name[start:]: reason.partition(":")[0] for name, reason in result.skipped}
    return [source.name[start:] for source in result.sources], skipped


@pytest.fixture(params=["disk", "bucket"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket")


def test_videos_among_stray_files(root):
    videos = ["a/take.mp4", "b/take.mp4", "café [1] v1.2.MOV", "deep/er/x.webm"]
    strays = ["._x.mp4", ".DS_Store", "Thumbs.db", "notes.txt", "__MACOSX/x.mp4", "cover.jpg"]
    make(root, *videos, *strays, "song.mp3", "out/dataset.json", "out/shards/0.tar")
    assert found([root], root) == (videos, {"song.mp3": "not a video"})
    assert found([f"{root}/{videos[2]}", f"{root}/a/", f"{root}/a/take.mp4"], root) == (videos[:3:2], {})
    assert found([f"{root}/*/*.mp4"], root) == (videos[:2], {})
    assert found([f"{root}/de*"], root) == (videos[3:], {})
    assert found([f"{root}/**/*.webm", f"{root}/café [1]*"], root) == (videos[2:], {})
    keys = {sample_key(source.name, source.version, "", 0) for source in catalog(root).sources}
    assert {key.partition("_")[0] for key in keys} == {"take", "cafe-1-v1-2", "x"}
    assert len(keys) == 4 and "." not in "".join(keys)


def test_masks_and_geometry_beside_a_video(root):
    make(root, "a.mp4", "a.mask.png", "a.geometry/1.png", "a.geometry/2.png", "b.mp4", "b.geometry.npz")
    make(root, "c/1.png", "c/2.png", "c.mask.png")
    expected = [(f"{root}/a.mask.png", f"{root}/a.geometry"), (None, f"{root}/b.geometry.npz")]
    expected.append((f"{root}/c.mask.png", None))
    for inputs in ([root], [f"{root}/a.mp4", f"{root}/b*.mp4", f"{root}/c"]):
        assert [(source.mask, source.geometry) for source in catalog(inputs).sources] == expected


def test_the_version_follows_the_content(root):
    make(root, "a.mp4")
    [before] = catalog(root).sources
    assert catalog(f"{root}/a.mp4").sources == [pickle.loads(pickle.dumps(before))]
    storage.write_bytes(f"{root}/a.mp4", b"longer than before")
    [after] = catalog(root).sources
    assert after.name == before.name and after.version != before.version


def test_links(tmp_path):
    make(tmp_path, "in/a.mp4", "elsewhere/b.mp4")
    links = {"loop": ".", "loop2": ".", "more": "../elsewhere", "self.mp4": "self.mp4", "z.mp4": "a.mp4"}
    for name, target in links.items():
        (tmp_path / "in" / name).symlink_to(target)
    videos = ["in/a.mp4", "in/more/b.mp4", "in/z.mp4"]
    assert found([tmp_path / "in"], tmp_path) == (videos, {"in/self.mp4": "not found"})
    assert found([tmp_path / "in/**/*.mp4"], tmp_path)[0][0] == "in/a.mp4"


def test_a_name_that_is_not_utf8_can_be_stored(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.mp4")).write_bytes(b"x")
    [source] = catalog(tmp_path).sources
    assert source.name.encode() and storage.read_bytes(source.url) == b"x"


def test_image_folders_and_stacks(tmp_path):
    make(tmp_path, "one/1.png", "one/2.png", "two/l1.png", "two/l2.png", "two/r1.png", "two/r2.png")
    make(tmp_path, "v1.mp4", "v1.jpg", "v2.mp4", "v2.jpg")
    for seed in (1, 2):
        cv2.imwritemulti(str(tmp_path / f"cell_{seed}.tif"), list(numbered(2, seed=seed)))
    expected = ["cell_1.tif", "cell_2.tif", "one", "two/l*.png", "two/r*.png", "v1.mp4", "v2.mp4"]
    assert found([tmp_path], tmp_path) == (expected, {})


@pytest.mark.parametrize("name", ["missing", "empty", "*.mp4", "blank.txt"])
def test_an_input_without_videos_is_a_wrong_call(tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "blank.txt").write_text("\n")
    with pytest.raises(UsageError, match=r"There (is|are) no"):
        catalog([tmp_path / name])


@pytest.mark.parametrize(
    "text",
    [
        "../a b.mp4\nsub/é.mp4\ngone.mp4\n",
        "Field season 2\n\nVideos\ngone.mp4\n../a b.mp4\nsub/é.mp4",
        '\ufeff# my videos\r\n\r\n"..\\a b.mp4"\r\n  .\\sub\\é.mp4 \r\ngone.mp4\r\n../a b.mp4',
        "Field season\n;\nNote;PATH\nx, y;../a b.mp4\n;\n;sub/é.mp4\n;gone.mp4\n",
        "video,Video URL\n1,../a b.mp4\n2,sub/é.mp4\n3,gone.mp4\n",
        unicodedata.normalize("NFD", "../a b.mp4,\nsub/é.mp4,\ngone.mp4,\n"),
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    make(tmp_path, "a b.mp4", "lists/sub/é.mp4")
    (tmp_path / "lists/list.csv").write_bytes(text.encode())
    expected = ["a b.mp4", "lists/sub/é.mp4"], {"lists/gone.mp4": "not found"}
    assert found([tmp_path / "lists/list.csv"], tmp_path) == expected


def test_a_first_row_is_never_taken_for_a_title(tmp_path):
    make(tmp_path, "a.mp4", "video/b.mp4", "#1/c.mp4")
    (tmp_path / "list.txt").write_text("day 1\na.mp4\n")
    assert found(tmp_path / "list.txt", tmp_path) == (["a.mp4"], {"day 1": "not found"})
    (tmp_path / "list.txt").write_text("video\n#1\na.mp4\n")
    assert found(tmp_path / "list.txt", tmp_path) == (["#1/c.mp4", "a.mp4", "video/b.mp4"], {})


def test_columns_without_a_header_are_refused(tmp_path):
    for text in ("a.mp4,cat\n", "id,clip\n1,a.mp4\n", "https://example.org/a.mp4,cat\n"):
        (tmp_path / "list.csv").write_text(text)
        with pytest.raises(UsageError, match=r"line \d has several columns"):
            catalog(tmp_path / "list.csv")


def test_listed_web_videos_are_not_asked_about_and_names_hold_no_secret(tmp_path):
    urls = [
        "http://me:secret@127.0.0.1:9/a.mp4?token=secret",
        "http://127.0.0.1:9/get?id=1",
        "http://127.0.0.1:9/get?id=2",
    ]
    pq.write_table(
        pa.table({"URL": [*urls, None], "mask": ["m.png", None, None, None]}), tmp_path / "list.parquet"
    )
    sources = catalog(tmp_path / "list.parquet").sources
    assert sorted(source.url for source in sources) == sorted(urls)
    assert len({source.name for source in sources}) == 3
    assert (sources[0].name, sources[0].mask) == ("http://127.0.0.1:9/a.mp4", str(tmp_path / "m.png"))


def test_a_listed_video_in_a_bucket_has_the_version_that_its_folder_gives(bucket, tmp_path, monkeypatch):
    make(bucket, "a.mp4")
    entry, expected = storage.info(f"{bucket}/a.mp4"), catalog(bucket).sources[0].version
    (tmp_path / "short.txt").write_text(f"{bucket}/a.mp4\n{bucket}/gone.mp4")
    assert [source.version for source in catalog(tmp_path / "short.txt").sources] == [expected, ""]

    monkeypatch.setattr("pseudotrack.pipeline.catalog.inputs.MAX_ASKED_ABOUT", 0)
    inventory = {"url": [f"{bucket}/a.mp4"], "size": [entry["size"]], "e_tag": [entry["ETag"].strip('"')]}
    plain = {"url": inventory["url"], "size": [[640, 480]]}
    for columns, version in ((inventory, expected), (plain, "")):
        pq.write_table(pa.table(columns), tmp_path / "long.parquet")
        assert catalog(tmp_path / "long.parquet").sources[0].version == version


def test_tars_as_video2dataset_writes_them(root, tmp_path_factory):
    videos = [
        encode(tmp_path_factory.mktemp("v") / "a.mp4", numbered(n + 10)[n:]).read_bytes() for n in (0, 100)
    ]
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for key, video in enumerate(videos):
            for ending, content in {"json": b"{}", "mp4": video, "txt": b"a caption"}.items():
                member = tarfile.TarInfo(f"{key:07d}.{ending}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    make(root, "00000.parquet", "00000_stats.json")
    storage.write_bytes(f"{root}/00000.tar", data.getvalue())
    assert found([root], root) == (["00000.tar/0000000.mp4", "00000.tar/0000001.mp4"], {})
    second = catalog(root).sources[1]
    recipe = load_recipe({"clips": {"frames": 10, "height": 64, "width": 96, "per_video": 1}})
    assert [number(frame) for frame in prepare_video(second, recipe).samples[0].frames] == list(
        range(100, 110)
    )

    for end in (second.offset - 512, second.offset + 100):
        storage.write_bytes(f"{root}/00000.tar", data.getvalue()[:end])
        assert found([root], root) == (["00000.tar/0000000.mp4"], {"00000.tar": "cut off"})


def write_tar(path, name, size):
    member = tarfile.TarInfo(name)
    member.size = size
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT, encoding="latin-1") as archive:
        archive.addfile(member, io.BytesIO(bytes(size)))


def test_a_name_in_a_tar_that_is_not_utf8_can_be_stored(tmp_path):
    write_tar(tmp_path / "a.tar", "café.mp4", 10)
    (source,) = catalog(tmp_path).sources
    assert source.name.endswith(r"a.tar/caf\xe9.mp4") and sample_key(
        source.name, source.version, "", 0
    ).startswith("caf")


def test_a_tar_that_cannot_be_fetched_spoils_only_itself(tmp_path):
    make(tmp_path, "a.mp4")
    write_tar(tmp_path / "large.tar", "b.mp4", 100_000)
    (tmp_path / "private.tar").mkdir()
    with serving(tmp_path) as site:
        listed = [f"{site}/{name}" for name in ("a.mp4", "large.tar", "private.tar", "absent.tar")]
        (tmp_path / "list.txt").write_text("\n".join(listed))
        reasons = {"large.tar": "unreadable", "private.tar": "access denied", "absent.tar": "not found"}
        assert found(tmp_path / "list.txt", site) == (["a.mp4"], reasons)


def test_the_date_is_the_version_where_a_web_server_gives_no_etag(tmp_path):
    make(tmp_path, "a.mp4")
    with serving(tmp_path) as site:
        before = catalog(f"{site}/a.mp4").sources[0].version
        os.utime(tmp_path / "a.mp4", (0, 0))
        assert catalog(f"{site}/a.mp4").sources[0].version != before


def test_a_bucket_that_may_be_read_but_not_listed(bucket, monkeypatch):
    """S3 then answers 403 for a key that is not there, such as the video's mask."""
    make(bucket, "a.mp4", "folder/b.mp4")
    info = storage.info

    def deny(*_, **__):
        raise PermissionError("Forbidden")

    monkeypatch.setattr(storage, "info", lambda url: info(url) or deny())
    monkeypatch.setattr(storage.filesystem(bucket)[0], "find", deny)
    assert found(f"{bucket}/a.mp4", bucket) == (["a.mp4"], {})
    with pytest.raises(UsageError, match=r"Access to .*/folder is denied"):
        catalog(f"{bucket}/folder")


def test_a_glob_loses_no_folder_whose_listing_fails_once(bucket, monkeypatch):
    make(bucket, "a/1.mp4", "b/2.mp4")
    call, failures = s3fs.S3FileSystem._call_s3, [OSError(errno.EBUSY, "Service Unavailable")]

    async def call_or_fail(self, method, *arguments, **request):
        if request.get("Prefix") == "b/" and failures:
            raise failures.pop()
        return await call(self, method, *arguments, **request)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", call_or_fail)
    monkeypatch.setattr(storage.retries, "PAUSES", (0,))
    assert found(f"{bucket}/*/*.mp4", bucket) == (["a/1.mp4", "b/2.mp4"], {}) and not failures


def test_listings_of_several_pages_are_read_to_the_end(bucket, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")  # S3's pages hold 1,000
    videos = [f"{number}.mp4" for number in range(5)]
    make(bucket, *videos)
    assert storage.filesystem(bucket)[0].call_s3("list_objects_v2", Bucket=bucket[5:])["IsTruncated"]
    for pattern in ("", "/*.mp4", "/**"):
        assert found(bucket + pattern, bucket) == (videos, {})
