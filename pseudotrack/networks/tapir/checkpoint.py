"""The official checkpoints of TAPIR and BootsTAPIR, under our names."""

from collections.abc import Mapping

import torch
from torch import Tensor

from pseudotrack.networks.checkpoints import NameTable

NAMES: NameTable = (
    (r"^backbone\.stem\.", "resnet_torch.initial_conv."),
    (r"^backbone\.groups\.(\d)\.", r"resnet_torch.block_groups.\1.blocks."),
    (r"\.first_norm\.", ".bn_0."),
    (r"\.first\.", ".conv_0."),
    (r"\.second_norm\.", ".bn_1."),
    (r"\.second\.", ".conv_1."),
    (r"\.shortcut\.", ".proj_conv."),
    (r"^backbone\.extra\.", "extra_convs.blocks."),
    (r"^matcher\.embed\.", "matcher.hid1."),
    (r"^matcher\.heat\.", "matcher.hid2."),
    (r"^matcher\.summarise\.", "matcher.hid3."),
    (r"^matcher\.judge\.0\.", "matcher.hid4."),
    (r"^matcher\.judge\.2\.", "matcher.occ_out."),
    (r"^matcher\.", "torch_cost_volume_track_mods."),
    (r"^mixer\.embed\.", "mixer.linear."),
    (r"^mixer\.", "torch_pips_mixer."),
    (r"\.time_expand\.", ".mlp1_up."),
    (r"\.time_filter\.", ".mlp1_up_1."),
    (r"\.mlp_norm\.", ".layer_norm_1."),
    (r"\.mlp\.expand\.", ".conv_channels_mixer.mlp2_up."),
    (r"\.mlp\.project\.", ".conv_channels_mixer.mlp2_down."),
    (r"\.(time_)?norm\.", ".layer_norm."),
    (r"\.expand\.", ".conv."),
    (r"\.project\.", ".conv_1."),
)


_READ_OUT = "torch_pips_mixer.linear_1."
_HEADS = [f"torch_pips_mixer.{name}_head." for name in ("position", "visibility", "feature")]


def with_three_heads(official: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The mixer's last layer, cut into the rows of our three."""
    tensors = dict(official)
    for kind in ("weight", "bias"):
        if (whole := tensors.pop(_READ_OUT + kind, None)) is not None:
            tensors |= {
                head + kind: rows for head, rows in zip(_HEADS, whole.tensor_split([2, 4]), strict=True)
            }
    return tensors


def with_one_read_out(ours: Mapping[str, Tensor]) -> dict[str, Tensor]:
    tensors = dict(ours)
    for kind in ("weight", "bias"):
        tensors[_READ_OUT + kind] = torch.cat([tensors.pop(head + kind) for head in _HEADS])
    return tensors
