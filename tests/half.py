"""The rounding of hardware that has a half format, on a CPU that lacks it."""

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

PRODUCTS = {F.linear, F.conv2d, F.conv_transpose2d, F.scaled_dot_product_attention, torch.Tensor.matmul}


class NativeHalf(TorchFunctionMode):
    """Exact products and a rounded result, at the speed of float32."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        formats = {each.dtype for each in arguments if torch.is_tensor(each)}
        if function not in PRODUCTS or formats not in ({torch.bfloat16}, {torch.float16}):
            return function(*arguments, **options)
        widened = [each.float() if torch.is_tensor(each) else each for each in arguments]
        return function(*widened, **options).to(*formats)
