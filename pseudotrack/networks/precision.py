"""Choosing the device, the number format and the kernels that are really fastest here."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from pseudotrack.errors import UsageError
from pseudotrack.networks.layers import FrozenLinear, StaysFloat32, compile_parts
from pseudotrack.networks.winograd import WinogradConv

Network = TypeVar("Network", bound=torch.nn.Module)

_FORMATS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

_tf32_lock = threading.Lock()
_tf32_settings: list[str] = []  # what each `exact_float32` under way found; the first is the caller's own


def choose_device(device: str | torch.device | None = None) -> torch.device:
    if device in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", str(device)):
        raise UsageError(f"Unknown device {device!r}. Use cpu, cuda or cuda:N.")
    chosen = torch.device(str(device))
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise UsageError(f"The device {device} is not available on this machine.")
    return chosen


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is a half format only where the hardware multiplies in it: emulation is slower than float32."""
    if str(precision) in _FORMATS:
        return _FORMATS[precision]
    if precision != "auto":
        raise UsageError(f"Unknown precision {precision!r}. Use auto, {', '.join(_FORMATS)}.")
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Mixed precision in `dtype`; for float32, a context that switches it off."""
    mixed = dtype != torch.float32
    return torch.autocast(device.type, dtype if mixed else None, enabled=mixed)


@contextmanager
def exact_float32() -> Iterator[None]:
    """By default a GPU rounds the inputs of float32 convolutions to ten bits."""
    # The older `allow_tf32` cannot even be read in a program that has set an `fp32_precision`.
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    with _tf32_lock:
        _tf32_settings.append(convolutions.fp32_precision)
        convolutions.fp32_precision = "ieee"
    try:
        yield
    finally:
        with _tf32_lock:
            convolutions.fp32_precision = _tf32_settings.pop()


def freeze(network: Network, device: torch.device, dtype: torch.dtype, compile: bool = False) -> Network:
    """Ready a network for inference alone: its weights are cast once, where autocast would at every call."""
    network.requires_grad_(False).eval().to(device)
    parts = (part for part in network.modules() if isinstance(part, StaysFloat32))
    exact = [(parameter, parameter.data) for part in parts for parameter in part.parameters()]
    network.to(dtype)
    for parameter, values in exact:
        parameter.data = values
    for parameter in network.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    if compile:
        compile_parts(network)
    elif device.type == "cpu" and dtype == torch.float32:
        _use_faster_layers(network)
    # Freeing one block just under 32 MB raises the sizes from which glibc hands memory back to the system
    # (mallopt(3), M_MMAP_THRESHOLD). Otherwise every layer's intermediates are paged in anew on a CPU.
    torch.empty(31 << 20, dtype=torch.uint8)
    return network


def _use_faster_layers(network: torch.nn.Module) -> None:
    """Replace the layers that gain by it. Tensor names do not change."""
    for name, layer in network.named_children():
        if WinogradConv.gains(layer):
            setattr(network, name, WinogradConv(layer))  # type: ignore[arg-type]
        elif type(layer) is torch.nn.Linear:
            setattr(network, name, FrozenLinear(layer))
        _use_faster_layers(layer)
