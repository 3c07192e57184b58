"""AllTracker's official checkpoints, under our names."""

from collections.abc import Mapping

import torch
from torch import Tensor

from pseudotrack.networks.alltracker.model import AllTrackerNetwork
from pseudotrack.networks.checkpoints import NameTable, load_strictly
from pseudotrack.networks.residual import ENCODER_NAMES

NAMES: NameTable = (
    (r"^(refine\.[024])\.mlp\.expand\.", r"\1.block.mlp.fc1."),
    (r"^(refine\.[024])\.mlp\.project\.", r"\1.block.mlp.fc2."),
    (r"\.query\.", ".block.attn.to_q."),
    (r"\.key_value\.", ".block.attn.to_kv."),
    (r"\.output\.", ".block.attn.to_out."),
    (r"\.filter\.", ".block.0."),
    (r"\.norm\.", ".block.2."),
    (r"\.mlp\.expand\.", ".block.3."),
    (r"\.mlp\.project\.", ".block.5."),
    (r"\.likeness_in\.", ".convc1."),
    (r"\.likeness_out\.", ".convc2."),
    (r"\.motion_in\.", ".convf1."),
    (r"\.motion_out\.", ".convf2."),
    (r"\.joint\.", ".conv."),
    (r"^next_hidden\.", "final_conv."),
    (r"^(motion_encoder|compressor|refine|final_conv)\.", r"update_block.\1."),
    (r"^motion_head\.", "flow_head."),
    (r"^logit_head\.", "visconf_head."),
    (r"^upsampling_head\.", "upsample_weight."),
)
_CONVNEXT_NAMES: NameTable = (
    (r"^encoder\.entries\.0\.", "cnn.features.0.0."),
    (r"^encoder\.norms\.0\.", "cnn.features.0.1."),
    *((rf"^encoder\.norms\.{stage}\.", f"cnn.features.{2 * stage}.0.") for stage in (1, 2)),
    *((rf"^encoder\.entries\.{stage}\.", f"cnn.features.{2 * stage}.1.") for stage in (1, 2)),
    *((rf"^encoder\.stages\.{stage}\.", f"cnn.features.{2 * stage + 1}.") for stage in range(3)),
    (r"^encoder\.features\.", "dot_conv."),
)


def load_alltracker(tensors: Mapping[str, Tensor], size: str | None = None) -> AllTrackerNetwork:
    """Without a `size`, the tensors tell it."""
    size = size or ("tiny" if "fnet.conv1.weight" in tensors else "full")
    with torch.device("meta"):
        network = AllTrackerNetwork(size)
    load_strictly(
        network, tensors, [*NAMES, *(ENCODER_NAMES if size == "tiny" else _CONVNEXT_NAMES)], ["time_emb"]
    )
    return network
