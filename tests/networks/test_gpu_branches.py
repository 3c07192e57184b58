"""Where a GPU takes another way than a CPU, that way is run here on the CPU and must give the same."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from pseudotrack.networks.alltracker.blocks import Pointwise
from pseudotrack.networks.layers import attend
from pseudotrack.networks.norm import instance_norm
from pseudotrack.networks.patches import correlate_patches
from pseudotrack.networks.registry import named_architecture
from pseudotrack.networks.tapir.mixer import Mixer
from tests.half import gpu_branches
from tests.networks.cotracker.test_goldens import assert_matches, run, seeded_network
from tests.seeded import golden


class Products(TorchDispatchMode):
    """Keeps the inner size of each matrix product, and the lengths of the rows of all its matrices."""

    def __init__(self):
        super().__init__()
        self.inner, self.rows = [], []

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        result = op(*arguments, **options or {})
        if op.overloadpacket.__name__ in ("mm", "addmm", "bmm"):
            self.inner.append(arguments[-2].shape[-1])
            self.rows += [max(each.stride()[-2:]) for each in (*arguments[-2:], result)]
        return result


def test_cotracker3_reproduces_its_golden():
    name, expected = "cotracker3_offline.short", golden("cotracker3_offline.short")
    with gpu_branches(), Products() as products:
        prediction = run(
            seeded_network(name.split(".")[0]), [expected["video"]], [expected["queries"]], expected["iters"]
        )
    assert_matches(prediction, name)
    assert not {49, 49 * 49, 1622} & set(products.rows)


def test_cotracker3_gets_the_same_gradient_for_every_parameter():
    torch.manual_seed(0)
    network_class = named_architecture("cotracker3_offline")
    network = network_class.build(network_class.named_size("debug"))
    frames, queries = torch.randint(256, (1, 3, 32, 48, 3)), torch.tensor([[[0, 5.5, 9], [2, 30, 20.25]]])

    def gradients():
        loss = sum(part.sum() for part in network(frames, queries, 2).final())
        return torch.cat([each.flatten() for each in torch.autograd.grad(loss, list(network.parameters()))])

    expected = gradients()
    with gpu_branches():
        torch.testing.assert_close(gradients(), expected, atol=1e-4, rtol=1e-4)


def test_the_norm_and_its_gradients():
    torch.manual_seed(0)
    maps = (3 + torch.randn(2, 4, 5, 3).double()).permute(0, 3, 1, 2)
    inputs = [each.requires_grad_() for each in (maps, *torch.randn(2, 3).double())]
    with gpu_branches():
        torch.testing.assert_close(instance_norm(*inputs), F.group_norm(maps, 3, *inputs[1:]))
        assert torch.autograd.gradcheck(instance_norm, inputs)


def test_the_norm_of_half_maps_is_rounded_only_at_the_end():
    torch.manual_seed(0)
    maps = (20 + torch.randn(2, 8, 16, 16)).bfloat16()
    with gpu_branches():
        normed = instance_norm(maps)
    torch.testing.assert_close(normed, F.instance_norm(maps.float()).bfloat16(), atol=1e-3, rtol=2**-7)


@pytest.mark.parametrize(
    ("layer", "shape"), [(Pointwise(13, 5), (2, 3, 4, 13)), (Mixer(13, 5, 16, 1), (2, 3, 13))]
)
def test_padded_products_change_nothing(layer, shape):
    values = torch.randn(shape)
    expected = layer(values)
    with gpu_branches(), Products() as products:
        torch.testing.assert_close(layer(values), expected)
    assert not any(length % 8 for length in products.rows)


def test_one_template_needs_no_product_that_would_go_to_triton():
    maps, templates = torch.randn(1, 2, 6, 6, 4, requires_grad=True), torch.randn(1, 3, 1, 4)
    with Products() as products:
        correlate_patches(maps, torch.rand(1, 3, 2, 2), templates, 1).sum().backward()
    assert products.inner and 1 not in products.inner


def test_cudnn_plans_attention_only_for_few_shapes(monkeypatch):
    allowed = []

    def attention(queries, *_):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return queries

    monkeypatch.setattr(F, "scaled_dot_product_attention", attention)
    with gpu_branches():
        for few_shapes in (False, True):
            attend(*torch.zeros(3, 1, 1, 2, 8), few_shapes=few_shapes)
    assert allowed == [False, True]
