"""A GPU's code paths and its rounding, on a CPU."""

from unittest import mock

import torch
import torch._dynamo  # which lists the attributes of tensors when imported, and must not see a patched one
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

PRODUCTS = {F.linear, F.conv2d, F.conv_transpose2d, F.scaled_dot_product_attention, torch.Tensor.matmul}
PRODUCTS |= {torch.Tensor.bmm, torch.baddbmm}


def gpu_branches():
    """Within this context our layers compute as they do on a GPU. For networks not frozen in float32."""
    return mock.patch.object(torch.Tensor, "is_cpu", False)


class NativeHalf(TorchFunctionMode):
    """Exact products and a rounded result, at the speed of float32."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        formats = {each.dtype for each in arguments if torch.is_tensor(each)}
        if function not in PRODUCTS or formats not in ({torch.bfloat16}, {torch.float16}):
            return function(*arguments, **options)
        widened = [each.float() if torch.is_tensor(each) else each for each in arguments]
        return function(*widened, **options).to(*formats)
