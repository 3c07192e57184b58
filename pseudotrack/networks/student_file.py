"""A trained network in one safetensors file, with all that is needed to build and run it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.networks.base import TrackingNetwork
from pseudotrack.networks.checkpoints import is_safetensors, load_strictly, read_tensors
from pseudotrack.networks.cotracker.sizes import ARCHITECTURES
from pseudotrack.tracks import Size

FORMAT = 1
_KEY = "pseudotrack"  # one entry, because safetensors writes several in no fixed order
_LARGEST_SIDE = 8192


@dataclass(frozen=True)
class StudentCard:
    resolution: Size  # at which it tracks
    licence: str
    commercial_use: bool


def save_student(url: storage.Url, network: TrackingNetwork, card: StudentCard) -> None:
    description = {
        "format": FORMAT,
        "architecture": network.architecture,
        "sizes": asdict(network.config),
        **asdict(card),
    }
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    storage.write_bytes(url, safetensors.torch.save(tensors, {_KEY: json.dumps(description)}))


def is_student_file(path: Path) -> bool:
    return _description(path) is not None


def load_student(path: Path) -> tuple[TrackingNetwork, StudentCard]:
    """The network, in float32 on the CPU, and its card."""
    tensors = read_tensors(path)
    text = _description(path)
    if text is None:
        raise UsageError(
            f"{path} is not a student that pseudotrack trained. "
            "For an official checkpoint, name its tracker and give the file as `weights`."
        )
    try:
        described = json.loads(text)
        if described["format"] > FORMAT:
            raise UsageError(f"{path} is in format {described['format']}, which needs a newer pseudotrack.")
        network, card = _build(described, len(tensors))
    except UsageError:
        raise
    except (KeyError, TypeError, ValueError, ArithmeticError, RuntimeError) as error:
        raise UsageError(f"The description inside {path} is damaged: {error!r}.") from None
    load_strictly(network, tensors)
    return network, card


def _build(described: dict, tensors: int) -> tuple[TrackingNetwork, StudentCard]:
    network_class, sizes = ARCHITECTURES[described["architecture"]]
    values = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in dict(described["sizes"]).items()
    }
    config = type(sizes["full"])(**values)
    height, width = map(int, described["resolution"])
    if config.layers > tensors or config.width % config.heads or max(height, width) > _LARGEST_SIDE:
        raise ValueError("sizes out of range")
    with torch.device("meta"):
        network = network_class(config)
    return network, StudentCard(
        (height, width), str(described["licence"]), described["commercial_use"] is True
    )


def _description(path: Path) -> str | None:
    if not is_safetensors(path):
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:
            return (file.metadata() or {}).get(_KEY)
    except safetensors.SafetensorError:
        return None
