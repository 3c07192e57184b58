"""Checkpoints under the official code's names: reading them, and writing them for it."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from pseudotrack.errors import UsageError
from pseudotrack.networks.base import TrackingNetwork
from pseudotrack.networks.checkpoints import NameTable, load_strictly, official_name
from pseudotrack.networks.cotracker.codes import sinusoid_table
from pseudotrack.networks.cotracker.cotracker2 import CoTracker2
from pseudotrack.networks.cotracker.cotracker3 import CoTracker3
from pseudotrack.networks.cotracker.sizes import ARCHITECTURES, named_size

_LAYER = r"^transformer\.layers\.(\d+)\."
_SHARED: NameTable = [
    (r"^encoder\.stem\.", "fnet.conv1."),
    *((rf"^encoder\.stages\.{stage}\.", f"fnet.layer{stage + 1}.") for stage in range(4)),
    (r"\.first\.", ".conv1."),
    (r"\.second\.", ".conv2."),
    (r"\.shortcut\.", ".downsample.0."),
    (r"^encoder\.fuse\.", "fnet.conv2."),
    (r"^encoder\.project\.", "fnet.conv3."),
    (r"^embedding\.", "updateformer.input_transform."),
    (r"^transformer\.virtual_tracks", "updateformer.virual_tracks"),  # sic
    (r"(gather|scatter)\.(query|key_value|output)\.", r"\1.cross_attn.\2."),
    (r"(along_time|mix)\.(query|key_value|output)\.", r"\1.attn.\2."),
    (_LAYER + "along_time", r"updateformer.time_blocks.\1"),
    (_LAYER + "gather", r"updateformer.space_virtual2point_blocks.\1"),
    (_LAYER + "mix", r"updateformer.space_virtual_blocks.\1"),
    (_LAYER + "scatter", r"updateformer.space_point2virtual_blocks.\1"),
    (r"\.query\.", ".to_q."),
    (r"\.key_value\.", ".to_kv."),
    (r"\.output\.", ".to_out."),
    (r"\.context_norm\.", ".norm_context."),
    (r"\.expand\.", ".fc1."),
    (r"\.project\.", ".fc2."),
    (r"^motion_head\.", "updateformer.flow_head."),
]
_COTRACKER3: NameTable = [
    *_SHARED,
    (r"^correlation\.", "corr_mlp."),
    (r"^visibility_head\.", "updateformer.vis_conf_head."),
]
_COTRACKER2: NameTable = [
    *_SHARED,
    (r"^feature_norm\.", "norm."),
    (r"^feature_update\.", "track_feat_updater.0."),
    (r"^visibility_head\.", "vis_predictor.0."),
]
_COTRACKER2_WINDOWS = (8, 16)  # of the two released checkpoints


def official_architecture(tensors: Mapping[str, Tensor]) -> str | None:
    """Which network a checkpoint is for, if its tensors tell."""
    if "track_feat_updater.0.weight" in tensors:
        return "cotracker2"
    if "corr_mlp.fc1.weight" not in tensors:
        return None
    by_window = {named_size(name).window: name for name in ("cotracker3_offline", "cotracker3_online")}
    return by_window.get(_window(tensors))


def from_official(
    architecture: str, tensors: Mapping[str, Tensor], size: str | None = None
) -> TrackingNetwork:
    network_class, config = ARCHITECTURES[architecture][0], named_size(architecture, size)
    second = network_class is CoTracker2
    window = _window(tensors) or config.window
    with torch.device("meta"):
        network = network_class(replace(config, window=window))
    load_strictly(
        network, tensors, *((_COTRACKER2, ["time_emb", "pos_emb"]) if second else (_COTRACKER3, ["time_emb"]))
    )
    if window not in (_COTRACKER2_WINDOWS if second else [config.window]):
        raise UsageError(
            f"These weights are for windows of {window} frames, and {architecture} has {config.window}. "
            "Are they for the other of cotracker3_online and cotracker3_offline?"
        )
    return network


def to_official(network: TrackingNetwork) -> dict[str, Tensor]:
    """The state dictionary of the official module of the same architecture."""
    if not isinstance(network, CoTracker3) or network.config != named_size(network.architecture):
        raise UsageError(
            f"The official CoTracker code has no network like this {network.architecture} student, "
            "so it cannot be exported. Use it through pseudotrack.load_tracker, or train with "
            "student.init=cotracker3_offline or cotracker3_online."
        )
    time_table = sinusoid_table(network.config.window, network.embedding.in_features)[None]
    return {"time_emb": time_table} | {
        official_name(name, _COTRACKER3): tensor for name, tensor in network.state_dict().items()
    }


def _window(tensors: Mapping[str, Tensor]) -> int | None:
    """The time table's length, which is all that tells checkpoints with the same layers apart."""
    table = tensors.get("time_emb")
    return table.shape[1] if table is not None and table.ndim == 3 else None
