"""A table that pandas wrote to HDF5. pandas itself would unpickle parts of it, which can run code."""

import io
from typing import Any

import numpy as np

from pseudotrack.evaluation.pickles import load_pickle

Label = tuple[str, ...]  # a column's or a row's name, at each level


def read_frame(group: Any, name: str) -> tuple[list[Label], list[Label], np.ndarray]:
    """The columns, the rows and the values (rows, columns) of an h5py group, in the fixed or table format."""

    def unpickled(data: Any) -> Any:
        return load_pickle(io.BytesIO(bytes(data)), name)

    rows: list[Label]
    if "table" in group:
        table = group["table"]
        rows, order = (
            [(_text(each),) for each in table["index"]],
            unpickled(group.attrs["non_index_axes"])[0][1],
        )
        blocks = [
            (unpickled(table.attrs[f"{block}_kind"]), table[block])
            for block in unpickled(group.attrs["values_cols"])
        ]
    else:
        rows, order, blocks = _labels(group, "axis1"), _labels(group, "axis0"), []
        for number in range(group.attrs["nblocks"]):
            stored = group[f"block{number}_values"]
            values = unpickled(stored[0]) if stored.dtype.hasobject else stored[()]
            blocks.append((_labels(group, f"block{number}_items"), values))
    columns = {
        label: values
        for labels, block in blocks
        for label, values in zip(labels, np.asarray(block, float).reshape(len(rows), -1).T, strict=True)
    }
    return (
        [tuple(map(_text, label)) for label in order],
        rows,
        np.column_stack([columns[each] for each in order]),
    )


def _labels(group: Any, axis: str) -> list[Label]:
    if axis in group:
        return [(_text(each),) for each in group[axis][()]]
    levels = range(group.attrs[f"{axis}_nlevels"])
    names = (group[f"{axis}_level{level}"][()][group[f"{axis}_label{level}"][()]] for level in levels)
    return [tuple(map(_text, label)) for label in zip(*names, strict=True)]


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
