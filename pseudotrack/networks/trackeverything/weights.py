"""Loading the official checkpoint: its tensor names, and the configuration that is pickled beside them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pseudotrack.errors import UsageError
from pseudotrack.networks.checkpoints import load_strictly, named_tensors, read_checkpoint
from pseudotrack.networks.trackeverything.network import Settings, TrackEverythingNetwork
from pseudotrack.networks.vit import BLOCK_NAMES

_BACKBONE = "encoder.model.backbone."
_PERIODS = f"{_BACKBONE}rope_embed.periods"
_TEMPORAL = "traj_decoder.temporal_point_attentions"
NAMES = (
    (r"^encoder\.(?!output)", "encoder.model."),
    (r"^encoder\.output", "encoder.projector_layer"),
    (r"backbone\.patches", "backbone.patch_embed.proj"),
    (r"class_token", "cls_token"),
    (r"registers", "storage_tokens"),
    (r"pyramid\.stages\.0", "spm.stem"),
    *((rf"pyramid\.stages\.{i}", f"spm.conv{i + 1}") for i in (1, 2, 3)),
    *((rf"pyramid\.outputs\.{i}", f"spm.fc{i + 1}") for i in range(4)),
    (r"level_codes", "level_embed"),
    (r"model\.enlarge", "model.up"),
    (r"model\.norm", "model.norm1"),
    (r"(extractors\.\d)\.mlp_norm", r"\1.ffn_norm"),
    (r"extractors\.([0-3])", r"interactions.\1.extractor"),
    *((rf"extractors\.{4 + i}", f"interactions.3.extra_extractors.{i}") for i in (0, 1)),
    (r"\.patch_norm", ".feat_norm"),
    (r"\.offsets", ".attn.sampling_offsets"),
    (r"\.shares", ".attn.attention_weights"),
    (r"\.values", ".attn.value_proj"),
    (r"\.gathered", ".attn.output_proj"),
    (r"\.narrow", ".ffn.fc1"),
    (r"\.mix", ".ffn.dwconv.dwconv"),
    (r"\.widen", ".ffn.fc2"),
    (r"^endpoints\.fuse", "waft_scene_tgt.project_warped_feats"),
    (r"^endpoints\.position_code", "pe_tgt_xyz.proj"),
    (r"^endpoints\.source_code", "pe_src_xyz.proj"),
    (r"^endpoints\.seen_code", "pe_warped_xyz.proj"),
    (r"^endpoints\.birth_code", "time_enc_src.1"),
    (r"^endpoints\.target_code", "time_enc_tgt.1"),
    (r"^endpoints\.blocks", "point_attention.spatial_blocks"),
    (r"^endpoints\.norm", "point_attention.norm"),
    (r"^endpoints\.head", "point_updater"),
    (r"^endpoints\.dynamic_hidden", "point_updater.classification_input_transform"),
    (r"^endpoints\.dynamic_logit", "point_updater.classification_head"),
    (r"^trajectories\.fuse", "traj_decoder.waft.project_warped_feats"),
    (r"^trajectories\.position_code", "traj_decoder.pe_layer_3d_trajs.proj"),
    (r"^trajectories\.seen_code", "traj_decoder.pe_layer_3d_warped.proj"),
    (r"^trajectories\.time_code", "traj_decoder.time_encoder.1"),
    (r"^trajectories\.blocks", f"{_TEMPORAL}.temporal_blocks"),
    (r"^trajectories\.cross_blocks", f"{_TEMPORAL}.spatial_cross_attn_blocks"),
    (r"^trajectories\.norm", f"{_TEMPORAL}.norm"),
    (r"^trajectories\.head", "traj_decoder"),
    (r"\.context_norm", ".norm_context"),
    (r"\.hidden", ".input_transform"),
    (r"\.shift", ".flow_head"),
    (r"\.scores", ".vis_conf_head"),
    *BLOCK_NAMES,
)
# In the checkpoint, but computed here or without effect.
_NOT_LOADED = (
    *("encoder.mean", "encoder.std", _PERIODS, f"{_BACKBONE}mask_token"),
    *(f"encoder.model.norm{i}.{part}" for i in (2, 3, 4) for part in ("weight", "bias")),
)


def load_network(path: Path) -> TrackEverythingNetwork:
    """From the official file, or from its tensors alone, which are taken to have the released settings."""
    content = read_checkpoint(path, _STAND_INS)
    wrapped = isinstance(content, Mapping) and "weight" in content
    tensors = named_tensors(content["weight"] if wrapped else content, path)
    with torch.device("meta"):
        network = TrackEverythingNetwork(_settings(content.get("cfg") if wrapped else None, path))
    backbone = network.encoder.backbone
    masks = [f"{_BACKBONE}blocks.{i}.attn.qkv.bias_mask" for i in range(len(backbone.blocks))]
    load_strictly(network, tensors, NAMES, computed=[*_NOT_LOADED, *masks])
    for block, mask in zip(backbone.blocks, masks, strict=True):
        bias = block.get_parameter("attention.qkv.bias")
        if mask not in tensors or tensors[mask].shape != bias.shape:
            raise UsageError(f"These weights do not fit TrackEverything: {mask} is missing or misshapen.")
        bias.data = bias.data * tensors[mask]
    backbone.periods = tensors.get(_PERIODS, backbone.periods).float()
    return network


def _settings(pickled: Any, path: Path) -> Settings:
    plain = _plain(pickled)
    if not isinstance(plain, dict) or "model" not in plain:
        return Settings()
    try:
        config = OmegaConf.create(plain)  # which follows interpolations, as the official code would
        height, width = config.get("resolution") or Settings.resolution
        model = config.model
        merge_mode = model.get("memory_merge_mode", "all")
        settings = Settings(
            resolution=(int(height), int(width)),
            window=int(model.get("seq_len", Settings.window)),
            centre_colours=bool(model.get("center_rgb", False)),
            merge_by_source=merge_mode == "srctgt",
            cell_offsets=bool(model.get("residual_unvoxelize", True)),
            keeps_memory=not model.get("sparse_tracking", False),
        )
    except (OmegaConfBaseException, AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"The configuration in {path} cannot be read: {error}") from None
    if merge_mode not in ("srctgt", "all") or settings.window < 1:
        raise UsageError(
            f"{path} has memory_merge_mode {merge_mode} and seq_len {settings.window}: unsupported."
        )
    return settings


class _Inert:
    """Takes a pickled object's place, and keeps its attributes. None of the object's own code runs."""

    def __init__(self, *_: object) -> None: ...


def _plain(node: Any) -> Any:
    """OmegaConf's containers and values as dicts, lists and scalars."""
    if isinstance(node, _Inert):
        return _plain(vars(node).get("_content", vars(node).get("_val")))
    if isinstance(node, dict):
        return {key: _plain(value) for key, value in node.items()}
    return [_plain(value) for value in node] if isinstance(node, list | tuple) else node


_NODES = ("Any", "String", "Integer", "Float", "Boolean", "Bytes", "Path")
_PICKLED_WITH_A_CONFIG = (
    *("omegaconf.dictconfig.DictConfig", "omegaconf.listconfig.ListConfig"),
    *("omegaconf.base.ContainerMetadata", "omegaconf.base.Metadata"),
    *(f"omegaconf.nodes.{kind}Node" for kind in _NODES),
    *(f"builtins.{kind}" for kind in ("dict", "list", "int", "float", "bool", "str")),
    *("typing.Any", "pathlib.PosixPath"),
)
_STAND_INS = {
    **dict.fromkeys(_PICKLED_WITH_A_CONFIG, _Inert),
    "collections.defaultdict": lambda *_: {},  # the resolvers' cache, which the unpickler goes on to fill
}
