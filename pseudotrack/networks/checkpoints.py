"""Reading weights without running code, and loading them strictly under our own names."""

import pickle
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from pseudotrack.errors import UsageError

# Regular expressions, applied in order, that turn one of our tensor names into the official one.
NameTable = Sequence[tuple[str, str]]


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"  # the length of the header, then its JSON


def read_tensors(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors or `torch.save` file, less the wrappings that training scripts add."""
    return named_tensors(read_checkpoint(path), path)


def read_checkpoint(path: Path, stand_ins: Mapping[str, Callable] | None = None) -> Any:
    """All that a file holds. `stand_ins` are inert objects that replace pickled classes, by name."""
    allowed: list = [(stand_in, name) for name, stand_in in (stand_ins or {}).items()]
    try:
        if is_safetensors(path):
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise UsageError(
            f"{path} holds more than tensors. Loading it could run code, so it is refused."
        ) from None
    except (RuntimeError, OSError, safetensors.SafetensorError):
        raise UsageError(f"{path} is not a whole safetensors or torch.save file.") from None


def named_tensors(content: Any, path: Path) -> dict[str, Tensor]:
    for wrapping in ("model", "state_dict"):
        if isinstance(content, Mapping) and isinstance(content.get(wrapping), Mapping):
            content = content[wrapping]
    if not isinstance(content, Mapping) or not all(
        isinstance(name, str) and isinstance(value, Tensor) for name, value in content.items()
    ):
        raise UsageError(f"{path} does not hold a mapping from names to tensors.")
    return {name.removeprefix("module."): tensor for name, tensor in content.items()}


def official_name(name: str, table: NameTable) -> str:
    for ours, official in table:
        name = re.sub(ours, official, name)
    return name


def load_strictly(
    network: nn.Module, tensors: Mapping[str, Tensor], table: NameTable = (), computed: Collection[str] = ()
) -> None:
    """Give the network, which may be on the meta device, exactly these tensors.

    `computed` lists the official buffers that we work out ourselves: they may be present or absent.
    """
    wanted = {official_name(name, table): (name, value) for name, value in network.state_dict().items()}
    faults = {
        "missing": [name for name in wanted if name not in tensors],
        "unexpected": [name for name in tensors if name not in wanted and name not in computed],
        "of another shape": [
            f"{name} is {tuple(tensors[name].shape)}, not {tuple(value.shape)}"
            for name, (_, value) in wanted.items()
            if name in tensors and tensors[name].shape != value.shape
        ],
    }
    if found := [f"{len(names)} {kind} ({names[0]})" for kind, names in faults.items() if names]:
        raise UsageError(f"These weights do not fit {type(network).__name__}. Tensors: {'; '.join(found)}.")
    state = {name: tensors[official].to(value.dtype) for official, (name, value) in wanted.items()}
    network.load_state_dict(state, assign=True)
