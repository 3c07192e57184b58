"""The official checkpoints of TAPIR and BootsTAPIR, under our names."""

from collections.abc import Mapping

import torch
from torch import Tensor

from pseudotrack.networks.checkpoints import NameTable, load_strictly
from pseudotrack.networks.tapir.model import TapirNetwork, Variant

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
    (r"^mixer\.read_out\.", "mixer.linear_1."),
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


def load_tapir(tensors: Mapping[str, Tensor], variant: Variant, softmax_factor: float) -> TapirNetwork:
    with torch.device("meta"):
        network = TapirNetwork(variant, softmax_factor)
    load_strictly(network, tensors, NAMES)
    return network
