"""CoWTracker's official checkpoint, under our names."""

from collections.abc import Mapping

import torch
from torch import Tensor

from pseudotrack.networks.checkpoints import NameTable, load_strictly, official_name
from pseudotrack.networks.cowtracker.model import CowTrackerNetwork
from pseudotrack.networks.cowtracker.sizes import Sizes
from pseudotrack.networks.dpt import DPT_NAMES
from pseudotrack.networks.vit import BLOCK_NAMES

NAMES: NameTable = (
    (r"^encoder\.registers", "encoder.register_tokens"),
    (r"^encoder\.", "aggregator.patch_embed."),
    (r"^tap_norm\.", "decoder.norm."),
    (r"^decoder\.", "feature_extractor.dpt_head."),
    (r"^side\.stem\.", "side.ds1."),
    *((rf"^side\.down\.{index}\.", f"side.conv{index + 1}.") for index in range(4)),
    *((rf"^side\.enlarge\.{index}\.", f"side.up_{4 - index}.") for index in range(3)),
    *((rf"^side\.up\.{index}\.", f"side.proj_{3 - index}.") for index in range(3)),
    (r"^side\.", "feature_extractor.fnet."),
    (r"^merge\.", "head.fmap_conv."),
    (r"^head\.first_state\.", "head.hidden_conv."),
    (r"^head\.compare\.", "head.warp_linear."),
    (r"^head\.next_state\.", "head.refine_transform."),
    (r"^head\.correction\.", "head.flow_head."),
    (r"^head\.upsampling_logits\.", "head.upsample_weight."),
    (r"^head\.transformer\.", "head.refine_net."),
    (r"^head\.", "tracking_head."),
    (r"\.decoder\.", ".dpt_head."),
    (r"\.spatial_blocks\.", ".blks."),
    (r"(\.temporal_blocks\.\d)\.", r"\1.self_attn_block."),
    (r"\.patches\.", ".patch_embed.proj."),
    (r"\.positions$", ".pos_embed"),
    (r"\.class_token$", ".cls_token"),
    (r"\.first\.", ".conv.1."),
    (r"\.second\.", ".conv.3."),
    (r"\.shortcut\.", ".skip_conv."),
    *BLOCK_NAMES,
    *DPT_NAMES,
)

# The windowed wrapper's prefix, and the older names that the official loader also takes.
_OTHER_PREFIXES: NameTable = (
    (r"^model\.", ""),
    (r"^tracking_head\.aggregator\.", "aggregator."),
    (r"^tracking_head\.feature_extractor\.", "feature_extractor.dpt_head."),
    (r"^tracking_head\.fnet\.", "feature_extractor.fnet."),
)


def load_cowtracker(tensors: Mapping[str, Tensor], sizes: Sizes) -> CowTrackerNetwork:
    with torch.device("meta"):
        network = CowTrackerNetwork(sizes)
    renamed = {official_name(name, _OTHER_PREFIXES): tensor for name, tensor in tensors.items()}
    load_strictly(network, renamed, NAMES)
    return network
