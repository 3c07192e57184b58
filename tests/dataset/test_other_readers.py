import io
import json

import numpy as np
import pytest
import webdataset

import pseudotrack
from pseudotrack.configs.recipe import Recipe
from pseudotrack.teachers.consensus.fusion import fuse
from tests.made_dataset import make_dataset


@pytest.mark.parametrize("store", ["disk", "bucket"])
def test_a_stock_data_loader_with_two_workers(request, tmp_path, store):
    from torch.utils.data import DataLoader

    root = tmp_path if store == "disk" else request.getfixturevalue("bucket")
    dataset = pseudotrack.open_dataset(
        make_dataset(f"{root}/dataset", videos=2, teachers=("first", "second"))
    )
    assert dataset[-1].key == dataset[np.int64(3)].key
    samples = [sample for batch in DataLoader(dataset, batch_size=2, num_workers=2) for sample in batch]
    assert [sample.key for sample in samples] == dataset.index["key"].to_pylist()
    first = samples[0]
    np.testing.assert_array_equal(first.fused.xy, fuse(first.frames, first.queries, first.labels).xy)


@pytest.mark.parametrize("builder", [None, "webdataset"])
def test_hugging_face_datasets_loses_nothing(tmp_path, builder):
    from datasets import load_dataset, load_dataset_builder
    from huggingface_hub import DatasetCard

    folder, options = str(tmp_path / "ds"), {"split": "train", "cache_dir": tmp_path / "cache"}
    for frames in (3, 5):
        make_dataset(folder, videos=1, frames=frames, teachers=("first", "second"))
        with (tmp_path / "ds/README.md").open("a") as card:
            card.write("An edited card is not written again.\n")
    assert DatasetCard.load(tmp_path / "ds/README.md").data.license == "apache-2.0"
    if builder:
        features = load_dataset_builder(folder, cache_dir=options["cache_dir"]).info.features
        options |= {"data_files": f"{folder}/shards/*.tar", "features": features}
    rows = load_dataset(builder or folder, **options)
    stored = webdataset.WebDataset(sorted(map(str, tmp_path.glob("ds/shards/*.tar"))), shardshuffle=False)
    for row, members in zip(rows, stored, strict=True):
        assert {name for name, value in row.items() if value is not None} >= members.keys() - {
            "__local_path__"
        }
        assert row["json"] == json.loads(members["json"]) and row["002.jpg"].size == (96, 64)
        for name, array in np.load(io.BytesIO(members["labels.npz"])).items():
            np.testing.assert_array_equal(row["labels.npz"][name], array)
    assert [row["004.jpg"] is None for row in rows] == [True, True, False, False]


@pytest.mark.parametrize("streaming", [False, True])
def test_without_the_card_hugging_face_datasets_keeps_every_frame_or_stops(tmp_path, streaming):
    from datasets import load_dataset

    def load(*lengths):
        folder = tmp_path / str(lengths[0])
        for frames in lengths:
            make_dataset(folder, videos=1, frames=frames, size=(16, 16))
        options = {"split": "train", "cache_dir": tmp_path / "cache", "streaming": streaming}
        rows = load_dataset("webdataset", data_files=f"{folder}/shards/*.tar", **options)
        return [sum(name.endswith(".jpg") and row[name] is not None for name in row) for row in rows]

    full = Recipe().clips.frames
    assert load(full, 3) == [full, full, 3, 3]
    with pytest.raises(ValueError, match=r"use load_dataset\(FOLDER\)"):
        load(3, full)
