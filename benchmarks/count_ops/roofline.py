"""Recording the kernels that CUDA would launch, and turning them into times on an H100.

One ATen call that touches memory is one launch. Added to that is what cuDNN does below the dispatcher:
it adds a convolution's bias in a kernel of its own, and copies an input of the other layout. Each input is
read once and each output written once. Every kernel is taken to reach the roof, so times are lower bounds.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.flop_counter import flop_registry

HALF_RATE, TF32_RATE, FLOAT32_RATE = 600e12, 300e12, 50e12  # operations a second
BANDWIDTH, HOST_BANDWIDTH = 2.5e12, 10e9  # bytes a second
LAUNCH_SECONDS, MIN_KERNEL_SECONDS = 6e-6, 1.5e-6

_FREE = {"empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided", "_unsafe_view", "detach_"}
_FREE |= {"lift_fresh", "device", "squeeze_", "unsqueeze_", "unsafe_split", "t_", "transpose_"}
_GATHERS = {"index_select", "index", "gather", "grid_sampler_2d", "grid_sampler_3d", "cudnn_grid_sampler"}
_COPIES = {
    "copy_",
    "clone",
    "_to_copy",
    "cat",
    "stack",
    "constant_pad_nd",
    "flip",
    "repeat",
    "fill_",
    "zero_",
}
_COPIES |= {
    "bias",
    "layout",
    "zeros",
    "zeros_like",
    "new_zeros",
    "arange",
    "slice_backward",
    "select_backward",
}
_UNTAGGED_POINTWISE = {"gelu", "relu", "lerp", "masked_fill"}
_WRITE_ONLY = {"zeros_like", "ones_like", "new_zeros", "new_ones", "full_like", "new_full", "fill_", "zero_"}
_TWO_PASSES = {"native_batch_norm", "native_batch_norm_backward", "native_group_norm", "cudnn_batch_norm"}


@dataclass
class Kernel:
    name: str
    reads: dict[int, int]  # bytes by storage
    writes: dict[int, int]
    shapes: tuple = ()
    fusable: bool = False
    flops: int = 0
    rate: float = HALF_RATE
    unaligned: bool = False  # a half product whose rows are not multiples of 16 bytes

    @property
    def is_sync(self) -> bool:
        return self.name == "sync"

    @property
    def bytes(self) -> int:
        return sum(self.reads.values()) + sum(self.writes.values())

    @property
    def seconds(self) -> float:
        if self.is_sync:
            return self.bytes / HOST_BANDWIDTH
        return max(self.flops / self.rate, self.bytes / BANDWIDTH, MIN_KERNEL_SECONDS)


def eager_seconds(kernels: list[Kernel]) -> float:
    """The host queues launches, the GPU runs them in order, and a sync drains the queue."""
    host = device = 0.0
    for kernel in kernels:
        host += LAUNCH_SECONDS
        device = max(device, host) + kernel.seconds
        host = device if kernel.is_sync else host
    return device


def fused_seconds(kernels: list[Kernel]) -> float:
    """Each run of elementwise kernels and copies is one kernel, and launches are free."""
    last_read = {storage: at for at, kernel in enumerate(kernels) for storage in kernel.reads}
    total, reads, writes = 0.0, {}, {}
    for at, kernel in enumerate([*kernels, Kernel("end", {}, {})]):
        if kernel.fusable:
            for storage in kernel.reads.keys() - writes.keys():
                reads[storage] = max(kernel.reads[storage], reads.get(storage, 0))
            writes |= kernel.writes
        else:
            kept = sum(size for storage, size in writes.items() if last_read.get(storage, at) >= at)
            total += (sum(reads.values()) + kept) / BANDWIDTH + kernel.seconds
            reads, writes = {}, {}
    return total


def floor_seconds(kernels: list[Kernel]) -> float:
    """Matrix products, convolutions and attention alone."""
    return sum(kernel.seconds for kernel in kernels if kernel.flops)


class Recorder(TorchDispatchMode):
    def __init__(self, tf32: bool = True) -> None:
        """`tf32` is PyTorch's default for float32 convolutions, which our trackers switch off."""
        super().__init__()
        self.kernels: list[Kernel] = []
        self._convolution_rate = TF32_RATE if tf32 else FLOAT32_RATE
        self._storages: list = []  # kept, so that no identity is used twice

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        if name == "_local_scalar_dense" and args[0].is_cuda:
            self._add("sync", args[:1], [])
            return False if args[0].dtype == torch.bool else 1
        if name in ("convolution", "convolution_backward"):
            return self._convolve(op, name, args)
        result = op(*args, **kwargs)
        self._record(op, name, args, kwargs, result, FLOAT32_RATE)
        return result

    def _convolve(self, op: Any, name: str, args: tuple) -> Any:
        operands = 2 if name == "convolution" else 3  # the last two are the input and the weight
        is_last = any(
            suggest_memory_format(each) == torch.channels_last for each in args[operands - 2 : operands]
        )
        layout = torch.channels_last if is_last else torch.contiguous_format

        def laid_out(tensor: Tensor) -> Tensor:
            if tensor.ndim != 4 or tensor.is_contiguous(memory_format=layout):
                return tensor
            return torch.empty_like(tensor, memory_format=layout)

        copies = [laid_out(each) for each in args[:operands]]
        for given, copy in zip(args, copies, strict=False):
            if copy is not given:
                self._add("layout", [given], [copy])
        args = (*copies, *args[operands:])
        result = tree_map_only(Tensor, laid_out, op(*args))
        self._record(op, name, args, {}, result, self._convolution_rate)
        if name == "convolution" and args[2] is not None:
            self._add("bias", [result], [result])
        if name == "convolution_backward" and args[-1][2]:
            self._add("sum", args[:1], [])
        return result

    def _record(self, op: Any, name: str, args: tuple, kwargs: dict, result: Any, exact_rate: float) -> None:
        inputs, outputs = (
            list(filter(torch.is_tensor, tree_leaves(side))) for side in ((args, kwargs), result)
        )
        if op.is_view or name in _FREE or not any(each.is_cuda for each in inputs + outputs):
            return
        if name in ("_to_copy", "copy_") and inputs[-1].is_cuda != outputs[0].is_cuda:
            self._add("sync", inputs[-1:], [])
            return
        if name in ("index", "index_put_", "index_put"):
            for index in (each for each in args[1] if each is not None and not each.is_cuda):
                self._add("sync", [index], [])
        if "out" in kwargs:
            inputs = inputs[:-1]
        inputs = [] if name in _WRITE_ONLY else inputs[1:] if name == "copy_" else inputs
        kernel = self._add(name, inputs, outputs)
        kernel.fusable |= torch.Tag.pointwise in op.tags or name.rstrip("_") in _UNTAGGED_POINTWISE
        if name in _GATHERS:  # it reads no more than it needs
            source = next(iter(kernel.reads))
            kernel.reads[source] = min(
                kernel.reads[source], _bytes(outputs[0]) * (4 if "grid" in name else 1)
            )
        if name in _TWO_PASSES:
            kernel.reads = {storage: 2 * size for storage, size in kernel.reads.items()}
        if op.overloadpacket in flop_registry:
            kernel.flops = flop_registry[op.overloadpacket](*args, **kwargs, out_val=result)
            if inputs[0].dtype in (torch.float32, torch.float64):
                kernel.rate = exact_rate
            elif name in ("mm", "addmm", "bmm"):
                kernel.unaligned = any(max(each.stride()[-2:]) % 8 for each in (*inputs[-2:], result))

    def _add(self, name: str, inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> Kernel:
        shapes = tuple(tuple(each.shape) for each in inputs)
        self.kernels.append(Kernel(name, self._sizes(inputs), self._sizes(outputs), shapes, name in _COPIES))
        return self.kernels[-1]

    def _sizes(self, tensors: Iterable[Tensor]) -> dict[int, int]:
        found: dict[int, int] = defaultdict(int)
        for tensor in tensors:
            self._storages.append(storage := tensor.untyped_storage())
            found[storage._cdata] = min(found[storage._cdata] + _bytes(tensor), storage.nbytes())
        return dict(found)


def _bytes(tensor: Tensor) -> int:
    """An expanded axis is read once."""
    count = tensor.element_size()
    for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
        count *= length if stride else min(length, 1)
    return count
