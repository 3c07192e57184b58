"""`status` notices what became of a dataset's videos in a bucket."""

from unittest.mock import Mock

import pytest

from pseudotrack import storage
from pseudotrack.dataset.plans import Entry, extend_plan, read_plan
from pseudotrack.errors import StorageError
from pseudotrack.pipeline import changes
from pseudotrack.pipeline.catalog import catalog
from tests.made_dataset import make_dataset


@pytest.fixture
def dataset(bucket, tmp_path):
    """Of its three videos in the bucket, `b` has since been replaced and `c` removed."""
    for name in "abc":
        storage.write_bytes(f"{bucket}/{name}.mp4", name.encode())
    url = make_dataset(tmp_path, videos=0)
    extend_plan(url, read_plan(url), [Entry(each.name, each.version, 0) for each in catalog(bucket).sources])
    storage.write_bytes(f"{bucket}/b.mp4", b"B")
    storage.remove(f"{bucket}/c.mp4")
    return url


@pytest.mark.parametrize(("limit", "listings"), [(3, 0), (2, 1)])
def test_only_many_videos_are_worth_listing_their_folder(dataset, bucket, monkeypatch, limit, listings):
    monkeypatch.setattr(changes, "MAX_ASKED_ABOUT", limit)
    monkeypatch.setattr(storage, "listing", listing := Mock(wraps=storage.listing))
    status = changes.status_with_changes(dataset)
    assert (status["changed"], status["gone"]) == ([f"{bucket}/b.mp4"], [f"{bucket}/c.mp4"])
    assert [call.args for call in listing.call_args_list].count((bucket,)) == listings


@pytest.mark.parametrize("error", [PermissionError, StorageError])
@pytest.mark.parametrize("limit", [3, 2])
def test_videos_that_cannot_be_seen_from_here_are_not_gone(dataset, bucket, monkeypatch, limit, error):
    def refuse_the_bucket(url, action, retrying=storage.retrying):
        if url.startswith(bucket):
            raise error
        return retrying(url, action)

    monkeypatch.setattr(storage.reading, "retrying", refuse_the_bucket)
    monkeypatch.setattr(changes, "MAX_ASKED_ABOUT", limit)
    status = changes.status_with_changes(dataset)
    assert (status["videos"], status["changed"], status["gone"]) == (3, [], [])
