import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import webdataset

import pseudotrack
from pseudotrack.configs.loading import load_recipe
from pseudotrack.dataset.encoding import decode_sample, encode_sample
from pseudotrack.dataset.quality import agreement, clip_figures
from pseudotrack.errors import PseudotrackError, UsageError
from pseudotrack.tracks import TrackerInfo, VisibilityRule
from tests.made_dataset import INFO, make_dataset, sliding_sample


@pytest.fixture
def dataset(tmp_path):
    make_dataset(tmp_path / "dataset", teachers=("first", "second"))
    return tmp_path / "dataset"


def test_a_sample_comes_back_as_it_was_stored():
    sample = sliding_sample("clip", "/vidéos/a b.mp4", teachers=("first", "second"))
    sample = replace(sample, cycle_errors={name: np.arange(16, dtype=np.float32) for name in sample.labels})
    read = decode_sample(
        encode_sample(sample, load_recipe()).data, "clip", dict.fromkeys(sample.labels, INFO)
    )
    assert (read.source, read.placement) == (sample.source, sample.placement)
    assert (
        np.abs(read.frames.astype(int) - sample.frames).mean()
        < 12
        < np.abs(read.frames - read.frames[..., ::-1]).mean()
    )
    np.testing.assert_array_equal(read.queries, sample.queries)
    np.testing.assert_array_equal(read.cycle_errors["second"], np.arange(16))
    for name, tracks in sample.labels.items():
        np.testing.assert_array_equal(read.labels[name].xy, tracks.xy)
        np.testing.assert_array_equal(read.labels[name].visible, tracks.visible)


def test_the_verdict_is_made_on_reading_from_stored_probabilities():
    sample = sliding_sample("clip", "a.mp4")
    sample.labels["first"].visibility[:] = 0.7
    data = encode_sample(sample, load_recipe()).data
    for threshold, visible in [(0.6, True), (0.9, False)]:
        teachers = {"first": TrackerInfo("MIT", rule=VisibilityRule(threshold))}
        assert (decode_sample(data, "clip", teachers).labels["first"].visible == visible).all()


def test_stock_webdataset_reads_the_shards(dataset):
    shards = sorted(map(str, dataset.glob("shards/*.tar")))
    samples = list(webdataset.WebDataset(shards, shardshuffle=False))
    assert [each["__key__"] for each in samples] == [each.key for each in pseudotrack.open_dataset(dataset)]
    members = {name for name in samples[0] if not name.startswith("__")}
    assert members == {"json", "labels.npz", "short.json", *(f"{number:03d}.jpg" for number in range(8))}
    assert np.load(io.BytesIO(samples[0]["labels.npz"]))["xy"].shape == (2, 8, 16, 2)


def test_an_index_row_is_the_byte_range_of_its_sample(dataset):
    rows = pq.read_table(dataset / "index.parquet").to_pylist()
    assert len(rows) == 6
    for row in rows:
        data = (dataset / row["shard"]).read_bytes()[row["offset"] :][: row["size"]]
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            assert [name.partition(".")[0] for name in tar.getnames()] == [row["key"]] * 11


@pytest.mark.parametrize("derived", ["index.parquet", "summaries.json"])
def test_a_stale_or_broken_derived_file_changes_nothing(dataset, derived):
    stale = (dataset / derived).read_bytes()
    make_dataset(dataset, teachers=("first", "second"))
    whole = pseudotrack.open_dataset(dataset).index
    assert len(whole) == 12
    for content in (stale, stale[:50]):
        (dataset / derived).write_bytes(content)
        assert pseudotrack.open_dataset(dataset).index.equals(whole)


def test_quality_figures():
    sample = sliding_sample("clip", "a.mp4", teachers=("first", "second", "third"))
    sample.labels["third"].xy[:] += 10
    seen = sample.labels["first"].visible
    assert [set(each[seen]) for each in agreement(sample)] == [{0.5}, {0.5}, {0.0}]
    figures = clip_figures(sample)
    step = np.linalg.norm(sample.labels["first"].xy[1, 0] - sample.labels["first"].xy[0, 0])
    assert figures == pytest.approx(
        {"motion": step, "visible_share": seen.mean(), "agreement": 1 / 3, "cycle_error": None}
    )


def test_the_card_has_code_that_runs_and_keeps_a_publishers_edits(dataset):
    card = dataset / "README.md"
    code = "\n".join(re.findall(r"```python\n(.*?)```", card.read_text(), re.DOTALL))
    printed = subprocess.run(
        [sys.executable, "-c", code], cwd=dataset, capture_output=True, text=True, check=True
    )
    assert len(printed.stdout.splitlines()) == 12 + 6
    make_dataset(dataset, teachers=("first", "second"))
    assert "12 clips" in card.read_text()
    card.write_text(edited := card.read_text().replace("# Model", "# Our model"))
    make_dataset(dataset, teachers=("first", "second"))
    assert card.read_text() == edited


def test_what_is_not_our_dataset_is_named_as_such(dataset):
    with pytest.raises(UsageError, match="Did you mean"):
        pseudotrack.open_dataset(dataset.parent)
    (dataset / "dataset.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(PseudotrackError, match="newer pseudotrack"):
        pseudotrack.open_dataset(dataset)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to pin a process to one core")
def test_a_quick_exit_after_reading_parquet_does_not_abort(dataset, cli):
    """With Arrow's threads in use, about one such call in four did."""
    shutil.rmtree(dataset / "records")
    for _ in range(8):
        cli("status", dataset, preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]))
