"""TAPNext's official checkpoints, under our names: PyTorch files for TAPNext++, JAX arrays for the others."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pseudotrack.errors import UsageError
from pseudotrack.networks.checkpoints import NameTable, official_name

_RECURRENT = ".ssm_block.recurrent_block."
NAMES: NameTable = (
    (r"^patch_embedding\.", "lin_proj."),
    (r"^patch_codes$", "image_pos_emb"),
    (r"^before_query$", "unknown_token"),
    (r"^at_query$", "point_query_token"),
    (r"^after_query$", "mask_token"),
    (r"\.write\.norm\.", ".ssm_block.temporal_pre_norm."),
    (r"\.write\.value\.", _RECURRENT + "linear_x."),
    (r"\.write\.output_gate\.", _RECURRENT + "linear_y."),
    (r"\.write\.taps$", _RECURRENT + "conv_1d.w"),
    (r"\.write\.taps_bias$", _RECURRENT + "conv_1d.b"),
    (r"\.write\.input_gate\.(w|b).*", _RECURRENT + r"rg_lru.input_gate.\1"),
    (r"\.write\.decay_gate\.(w|b).*", _RECURRENT + r"rg_lru.a_gate.\1"),
    (r"\.write\.decay\.rate$", _RECURRENT + "rg_lru.a_param"),
    (r"\.read\.output\.", _RECURRENT + "linear_out."),
    (r"\.read\.norm\.", ".ssm_block.channel_pre_norm."),
    (r"\.read\.expand$", ".ssm_block.mlp_block.ffw_up.w"),
    (r"\.read\.expand_bias$", ".ssm_block.mlp_block.ffw_up.b"),
    (r"\.read\.project\.", ".ssm_block.mlp_block.ffw_down."),
    (r"\.space\.attention_norm\.", ".vit_block.ln_1."),
    (r"\.space\.qkv\.", ".vit_block.self_attention.in_proj_"),
    (r"\.space\.output\.", ".vit_block.self_attention.out_proj."),
    (r"\.space\.mlp_norm\.", ".vit_block.ln_2."),
    (r"\.space\.mlp\.expand\.", ".vit_block.mlp.0."),
    (r"\.space\.mlp\.project\.", ".vit_block.mlp.3."),
    (r"^heads\.norm\.", "encoder_norm."),
    (r"^heads\.position\.", "coordinate_head."),
    (r"^heads\.visibility\.", "visible_head."),
)
POSITION_TABLE = "query_pos_embed"

# From the official PyTorch names to those in the JAX files. {} stands for query, key and value.
_ATTENTION = "MultiHeadDotProductAttention_0"
_JAX_NAMES: NameTable = (
    (r"(ln_\d|encoder_norm|_head\.[14])\.weight$", r"\1.scale"),
    (r"weight$", "kernel"),
    (r"^lin_proj\.", "backbone.embedding."),
    (r"^image_pos_emb$", "backbone.pos_embedding"),
    (r"^(\w+_token)$", r"backbone.\1"),
    (r"^blocks\.", "backbone.Transformer.encoderblock_"),
    (r"^encoder_norm\.", "backbone.Transformer.encoder_norm."),
    (r"\.ln_1\.", ".LayerNorm_0."),
    (r"\.ln_2\.", ".LayerNorm_1."),
    (r"\.mlp\.0\.", ".MlpBlock_0.Dense_0."),
    (r"\.mlp\.3\.", ".MlpBlock_0.Dense_1."),
    (r"self_attention\.in_proj_", _ATTENTION + ".{}."),
    (r"self_attention\.out_proj\.", _ATTENTION + ".out."),
    (r"_head\.", "_head.layers_"),
    (r"\.", "/"),
)


def is_jax_file(path: Path) -> bool:
    """By its content: `torch.save` writes a zip archive too."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(".npy") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


def read_jax(path: Path, names: list[str]) -> dict[str, Tensor]:
    """The tensors of these official PyTorch names. Like the official loaders, it ignores all others."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return {name: _from_jax(arrays, official_name(name, _JAX_NAMES)) for name in names}
    except (KeyError, ValueError, TypeError, IndexError, RuntimeError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path} does not hold TAPNext's JAX weights: {error.args[0]}.") from None


def _from_jax(arrays: Mapping[str, np.ndarray], name: str) -> Tensor:
    if "{}" in name:
        heads = [torch.from_numpy(arrays[name.format(part)]) for part in ("query", "key", "value")]
        joined = torch.cat([part.flatten(-2) for part in heads], -1)
        return joined.T.contiguous() if name.endswith("kernel") else joined
    tensor = torch.from_numpy(arrays[name])
    if name == "backbone/embedding/kernel":
        return tensor[0].permute(3, 2, 0, 1).contiguous()
    return tensor.flatten(0, -2).T.contiguous() if name.endswith("kernel") else tensor
