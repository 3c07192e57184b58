"""Checkpoints under the official code's names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from pseudotrack.errors import UsageError
from pseudotrack.networks.base import EncoderNetwork
from pseudotrack.networks.checkpoints import NameTable, load_strictly
from pseudotrack.networks.cotracker.config import CoTrackerConfig
from pseudotrack.networks.residual import ENCODER_NAMES

_LAYER = r"^transformer\.layers\.(\d+)\."
_SHARED: NameTable = [
    *ENCODER_NAMES,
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
COTRACKER3_NAMES: NameTable = [
    *_SHARED,
    (r"^correlation\.", "corr_mlp."),
    (r"^visibility_head\.", "updateformer.vis_conf_head."),
]
COTRACKER2_NAMES: NameTable = [
    *_SHARED,
    (r"^feature_norm\.", "norm."),
    (r"^feature_update\.", "track_feat_updater.0."),
    (r"^visibility_head\.", "vis_predictor.0."),
]


class CoTrackerNetwork(EncoderNetwork):
    official_names: ClassVar[NameTable]
    official_windows: ClassVar[tuple[int, ...]]  # of the released checkpoints
    official_tables: ClassVar[tuple[str, ...]] = ("time_emb",)  # buffers that we compute

    def __init__(self, config: CoTrackerConfig) -> None:
        super().__init__(config)
        self.stream_block = config.window // 2

    @classmethod
    def from_official(cls, tensors: Mapping[str, Tensor], size: str | None = None) -> Self:
        config = cls.named_size(size)
        window = _window(tensors) or config.window
        with torch.device("meta"):
            network = cls(replace(config, window=window))
        load_strictly(network, tensors, cls.official_names, cls.official_tables)
        if window not in cls.official_windows:
            raise UsageError(
                f"These weights are for windows of {window} frames, and {cls.architecture} has "
                f"{config.window}. Are they for the other of cotracker3_online and cotracker3_offline?"
            )
        return network


def official_architecture(tensors: Mapping[str, Tensor]) -> str | None:
    """Which network a checkpoint is for, if its tensors tell."""
    if "track_feat_updater.0.weight" in tensors:
        return "cotracker2"
    if "corr_mlp.fc1.weight" not in tensors:
        return None
    return {60: "cotracker3_offline", 16: "cotracker3_online"}.get(_window(tensors) or 0)


def _window(tensors: Mapping[str, Tensor]) -> int | None:
    """The time table's length, which is all that tells checkpoints with the same layers apart."""
    table = tensors.get("time_emb")
    return table.shape[1] if table is not None and table.ndim == 3 else None
