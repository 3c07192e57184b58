"""Running networks on fake CUDA tensors with a CPU build of PyTorch, on Linux.

CUDA's autocast rules apply, and a tensor left on the CPU is an error, as it would be on a GPU.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.overrides import TorchFunctionMode

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
_FLOAT32_ON_CUDA = {"layer_norm", "group_norm", "softmax", "log_softmax", "sum", "pow", "rsqrt", "exp"}
_FLOAT32_ON_CUDA |= {"normalize", "interpolate"}


@contextmanager
def fake_cuda() -> Iterator[None]:
    # Indexing asks for a device guard, which a CPU build lacks for CUDA. The meta device's does nothing.
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libc10.so"))
    guards = (ctypes.c_void_p * 16).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    guards[1] = guards[1] or guards[14]
    on_the_host = torch.tensor

    def tensor(data: Any, dtype: torch.dtype | None = None, device: Any = None) -> Tensor:
        return on_the_host(data, dtype=dtype).to(device or CPU)

    with (
        FakeTensorMode(allow_non_fake_inputs=True),
        mock.patch.multiple(F, scaled_dot_product_attention=_fused_attention, rms_norm=_fused_rms_norm),
        mock.patch.multiple(torch, tensor=tensor, as_tensor=tensor),
        mock.patch.object(
            FakeTensor, "new_tensor", lambda self, data: tensor(data, self.dtype, self.device), create=True
        ),
    ):
        yield


@contextmanager
def cpu_as_cuda() -> Iterator[None]:
    """A CPU build has no backward pass on fake CUDA tensors. So fake CPU tensors claim to be on a GPU."""
    with mock.patch.multiple(FakeTensor, is_cuda=True, is_cpu=False, create=True):
        yield


@contextmanager
def mixed(device: torch.device) -> Iterator[None]:
    """Autocast to bfloat16, by CUDA's rules."""
    with mock.patch.multiple(torch.cuda, is_available=lambda: True, is_bf16_supported=lambda *_, **__: True):
        autocast = torch.autocast(device.type, torch.bfloat16)
    with autocast, _CudaFloat32Rules() if device == CPU else nullcontext():
        yield


def faked(build: Callable[[], nn.Module], device: torch.device = CUDA) -> Any:
    """A network that is built on the meta device, with fake tensors of the same formats and layouts."""
    with unset_fake_temporarily(), torch.device("meta"):
        network = build()

    def fake(tensor: Tensor) -> Tensor:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)

    for module in network.modules():
        for name, value in list(module.named_parameters(recurse=False)):
            setattr(module, name, nn.Parameter(fake(value), value.requires_grad))
        for name, value in list(module.named_buffers(recurse=False)):
            setattr(module, name, fake(value))
    return network


def _fused_attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Any = None, *_: Any, **__: Any
) -> Tensor:
    """A CPU build would take the unfused path."""
    if torch.is_autocast_enabled(queries.device.type):
        queries, keys, values = (each.to(torch.bfloat16) for each in (queries, keys, values))
    if mask is None and queries.dtype != torch.float32:
        return torch.ops.aten._scaled_dot_product_flash_attention(queries, keys, values)[0]
    bias = None if mask is None else mask.to(queries.dtype).expand(*queries.shape[:3], keys.shape[2])
    efficient = torch.ops.aten._scaled_dot_product_efficient_attention
    return efficient(queries, keys, values, bias, queries.requires_grad)[0]


def _fused_rms_norm(tokens: Tensor, shape: Any, weight: Tensor, eps: float) -> Tensor:
    """CUDA has one kernel for it, which moves the same bytes as that of a layer normalisation."""
    return F.layer_norm(tokens, shape, weight, None, eps)


class _CudaFloat32Rules(TorchFunctionMode):
    """What CUDA's autocast runs in float32 and the CPU's does not."""

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in _FLOAT32_ON_CUDA and torch.is_autocast_enabled("cpu"):
            args = (args[0].float() if args[0].is_floating_point() else args[0], *args[1:])
        return function(*args, **(kwargs or {}))
