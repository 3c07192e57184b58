"""TAPNext against the official code's results on seeded weights."""

import copy
import re

import numpy as np
import pytest
import torch

from pseudotrack import load_tracker
from pseudotrack.errors import UsageError
from pseudotrack.networks.checkpoints import official_name
from pseudotrack.networks.layers import resize_frames
from pseudotrack.networks.precision import freeze
from pseudotrack.networks.tapnext.blocks import scan
from pseudotrack.networks.tapnext.checkpoint import NAMES
from pseudotrack.networks.tapnext.heads import certainty, peak
from pseudotrack.networks.tapnext.model import TapNextConfig, TapNextNetwork, position_code
from pseudotrack.student.start import from_scratch
from pseudotrack.tracks import rescale
from tests.networks.recording import record
from tests.seeded import full_size, golden, seeded_tensors, tensor_list

CPU = torch.device("cpu")
MODELS = [("tapnext_reduced", "reduced"), pytest.param("tapnext", "full", marks=full_size)]


@pytest.fixture
def reduced():
    return copy.deepcopy(TapNextNetwork.from_official(seeded_tensors("tapnext_reduced"), "reduced"))


def load(path):
    return load_tracker("tapnext", path, size="reduced").network


def inputs(expected, side=256):
    frames = 255 * resize_frames(torch.from_numpy(expected["video"]), (side, side)).permute(0, 2, 3, 1)
    xy = rescale(expected["queries"][:, 1:] - 0.5, expected["video"].shape[1:3], (side, side))
    return frames[None], torch.from_numpy(np.column_stack([expected["queries"][:, 0], xy]))[None]


def check_tracks(expected, xy, logit, key="{}", side=256):
    raster = rescale(xy[0].numpy(), (side, side), expected["video"].shape[1:3]) + 0.5
    np.testing.assert_allclose(raster, expected[key.format("tracks")], rtol=0, atol=1e-3)
    np.testing.assert_allclose(logit[0], expected[key.format("visible_logit")], rtol=0, atol=1e-4)


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())


@pytest.mark.parametrize(("model", "size"), MODELS)
@torch.no_grad()
def test_golden(model, size):
    expected = golden(model)
    network = freeze(TapNextNetwork.from_official(seeded_tensors(model), size), CPU, torch.float32)
    frames, queries = inputs(expected)
    stored, channels = expected["tokens_out"].shape[2:]
    # The golden also has four of the last block's patches, which we do not compute.
    network.blocks[-1].register_forward_pre_hook(lambda _, arguments: (*arguments[:-1], stored))
    network.heads.register_forward_pre_hook(lambda _, arguments: arguments[0][:, :, 4:])
    spaces = [f"blocks.{index}.space" for index in range(len(network.blocks))]
    before, after = record(network, "blocks.0.write", *spaces)

    stream = network.start(queries, (256, 256))
    prediction = network.advance(stream, frames)
    answer = prediction.final()

    def tokens(pieces):
        return torch.cat(pieces, 1)[0, :, -stored:, :channels]

    check_tracks(expected, *answer[:2])
    np.testing.assert_allclose(answer[2][0].sigmoid(), expected["certainty"], rtol=0, atol=1e-3)
    close(prediction.extras[0].flip(-2).flatten(-2), expected["track_logits"])
    close(torch.stack([tokens(after[name]) for name in spaces]), expected["tokens_out"])
    if size == "reduced":
        close(tokens(before["blocks.0.write"]), expected["tokens_in"])
        close(tokens(before["blocks.0.space"]), expected["tokens_time"])
        hidden, recent = (torch.cat(parts) for parts in zip(*stream.memories, strict=True))
        close(hidden[:, -stored:].flatten(-2), expected["state_h"])
        close(recent[:, :, -stored:], expected["state_z"])
        answers = [piece.final() for piece in network.stream(iter(frames.split(1, 1)), queries, 1)]
        answer = [torch.cat(parts, 1) for parts in zip(*answers, strict=True)]
    # At full size a CPU takes one frame at a time anyway.
    check_tracks(expected, *answer[:2], "stream_{}")


@torch.no_grad()
def test_golden_at_512(reduced):
    expected = golden("tapnext_reduced")
    frames, queries = inputs(expected, 512)
    check_tracks(expected, *reduced(frames[:, :2], queries).final()[:2], "{}_512", 512)


def test_a_batch_in_training_gives_each_clips_own_answer_and_every_parameter_a_gradient():
    torch.manual_seed(0)
    network = TapNextNetwork(TapNextConfig(16, 2, 2))
    frames, queries = torch.randint(256, (2, 5, 16, 24, 3)), torch.randint(5, (2, 3, 3)).float()
    with torch.no_grad():
        alone = torch.cat([network(frames[[clip]], queries[[clip]]).extras for clip in range(2)])
    gradients = []
    for network.checkpointing in (False, True):
        answer = network(frames, queries)
        torch.testing.assert_close(answer.extras, alone)
        gradients.append(torch.autograd.grad(sum(map(torch.sum, answer.final())), list(network.parameters())))
    torch.testing.assert_close(*gradients)
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients[0])


@pytest.mark.parametrize("size", ["reduced", "debug"])
def test_from_scratch_every_parameter_learns_and_the_first_guess_is_one_smooth_peak(size):
    network, _ = from_scratch(TapNextNetwork, size, 0)
    generator = torch.Generator().manual_seed(0)
    answer = network(torch.randint(256, (1, 5, 16, 24, 3), generator=generator), torch.eye(3)[None])
    gradients = torch.autograd.grad(sum(map(torch.sum, answer.final())), list(network.parameters()))
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)
    assert (answer.extras.diff(n=2) < 0).all()


def test_the_scan_has_the_right_gradient_where_the_running_product_vanishes():
    torch.manual_seed(0)
    decay, values = torch.rand(1, 30, 2).double() / 2, torch.randn(1, 30, 2).double()
    assert torch.autograd.gradcheck(
        scan, [each.requires_grad_() for each in (decay, values, values[:, 0] + 1)]
    )


def test_a_memory_that_never_fades_has_finite_gradients(reduced):
    torch.nn.init.constant_(reduced.blocks[0].write.decay.rate, -100)
    reduced(torch.rand(1, 3, 16, 16, 3) * 255, torch.ones(1, 2, 3)).final()[0].sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in reduced.blocks.parameters())


def test_the_decay_and_the_heads_are_not_rounded_in_a_half_format(reduced):
    rate = reduced.blocks[0].write.decay.rate.detach().clone()
    freeze(reduced, CPU, torch.bfloat16)
    assert torch.equal(reduced.blocks[0].write.decay.rate, rate)
    assert (reduced.heads.norm.weight.dtype, reduced.at_query.dtype) == (torch.float32, torch.bfloat16)


def test_certainty_is_the_mass_in_a_disc_at_the_edges_too():
    torch.manual_seed(0)
    bins, centres = torch.arange(256), torch.tensor([[0.0, 100], [254, 3], [255, 255], [60, 180]])
    logits = torch.randn(4, 2, 256) - (bins - centres[..., None]).abs() / torch.tensor([[3], [9]])
    position = peak(logits)

    columns, rows = logits.softmax(-1).unbind(1)
    across, down = (bins - position[..., None]).unbind(1)
    disc = torch.hypot(across[:, None], down[..., None]) <= 8
    torch.testing.assert_close(
        certainty(logits, position), (columns[:, None] * rows[..., None] * disc).sum((1, 2))
    )


def test_the_position_code_does_not_fade_at_the_edge():
    outside, edge = position_code(torch.tensor([[-0.5, 255.5], [0, 255]]), 64)
    torch.testing.assert_close(outside, edge)


def test_any_other_grid_of_1024_patches_gets_a_resized_embedding(reduced):
    assert not torch.equal(reduced.start(torch.zeros(1, 1, 3), (128, 512)).patch_codes, reduced.patch_codes)


@pytest.mark.parametrize(("model", "size"), [("tapnext_reduced", "reduced"), ("tapnext", "full")])
def test_names_and_shapes_are_the_official_ones(model, size):
    with torch.device("meta"):
        tensors = TapNextNetwork(TapNextNetwork.sizes[size]).to_official()
    wanted = {entry["name"]: entry["shape"] for entry in tensor_list(model)}
    assert {name: list(tensor.shape) for name, tensor in tensors.items()} == wanted


def test_the_exported_position_table_is_row_by_row(reduced):
    table = reduced.to_official()["query_pos_embed"].view(256, 256, 4, 16)
    np.testing.assert_allclose(table[3, 7, :, 0], [np.sin(7), np.cos(7), np.sin(3), np.cos(3)], atol=1e-6)


def jax_arrays(tensors, heads=4):
    """The layout of the `.npz` files, written out apart from the table that the loader uses."""
    layers = {"ln_1": "LayerNorm_0", "ln_2": "LayerNorm_1", "mlp.0": "MlpBlock_0/Dense_0"}
    layers |= {"mlp.3": "MlpBlock_0/Dense_1", "self_attention.out_proj": "MultiHeadDotProductAttention_0/out"}
    layers |= {"lin_proj": "backbone/embedding", "encoder_norm": "backbone/Transformer/encoder_norm"}
    layers |= {"image_pos_emb": "backbone/pos_embedding", "blocks.": "backbone/Transformer/encoderblock_"}
    layers |= {"self_attention": "MultiHeadDotProductAttention_0", "head.": "head/layers_"}
    arrays = {}
    for name, tensor in tensors.items():
        name, array = re.sub(r"^\w+_token", r"backbone/\g<0>", name), tensor.numpy()
        for ours, theirs in layers.items():
            name = name.replace(ours, theirs)
        name = name.replace(".", "/").replace("weight", "scale" if array.ndim == 1 else "kernel")
        if "in_proj" in name:
            for part, values in zip(("query", "key", "value"), np.split(array, 3), strict=True):
                arrays[name.replace("in_proj_", part + "/")] = values.T.reshape(*array.shape[1:], heads, -1)
        elif name.endswith("out/kernel") and "Attention" in name:
            arrays[name] = array.T.reshape(heads, -1, len(array))
        elif array.ndim == 4 and name.endswith("kernel"):
            arrays[name] = array.transpose(2, 3, 1, 0)[None]
        else:
            arrays[name] = array.T if name.endswith("kernel") else array
    return arrays


@pytest.mark.parametrize("wrapping", ["flat", "state_dict", "lightning", "jax"])
def test_every_official_wrapping_loads(wrapping, reduced, tmp_path):
    tensors, path = seeded_tensors("tapnext_reduced"), tmp_path / "weights"
    whole = reduced.to_official()
    prefixed = {f"tapnext.{name}": tensor for name, tensor in whole.items()}
    contents = {
        "flat": whole,
        "state_dict": {"state_dict": whole},
        "lightning": {"state_dict": prefixed, "epoch": 3, "optimizer_states": [{"step": torch.ones(())}]},
    }
    with path.open("wb") as file:
        if wrapping == "jax":
            np.savez(file, **jax_arrays(tensors), step=3)
        else:
            torch.save(contents[wrapping], file)

    loaded = load(path).state_dict()

    assert all(torch.equal(tensor, tensors[official_name(name, NAMES)]) for name, tensor in loaded.items())


def test_a_jax_file_that_does_not_fit_is_refused_by_name(tmp_path):
    arrays, path = jax_arrays(seeded_tensors("tapnext_reduced")), tmp_path / "weights.npz"
    for changed, message in [
        ({name: array for name, array in arrays.items() if "mask" not in name}, "backbone/mask_token"),
        (arrays | {"backbone/mask_token": np.zeros(3)}, "mask_token is"),
        (arrays | {"backbone/mask_token": np.array([print])}, "allow_pickle"),
    ]:
        np.savez(path, **changed)
        with pytest.raises(UsageError, match=message):
            load(path)
