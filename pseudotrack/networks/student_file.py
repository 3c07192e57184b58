"""A trained network in one safetensors file, with all that is needed to build and run it."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.networks.base import StudentNetwork, StudentSpec
from pseudotrack.networks.checkpoints import is_safetensors, load_strictly, read_tensors
from pseudotrack.networks.registry import STORED, stored_architecture
from pseudotrack.tracks import Size

FORMAT = 1
_KEY = "pseudotrack"  # one entry, because safetensors writes several in no fixed order
_MAX_SIDE, _MAX_LAYERS = 8192, 256


@dataclass(frozen=True)
class StudentCard:
    resolution: Size  # at which it tracks
    licence: str
    commercial_use: bool

    @classmethod
    def of(cls, spec: StudentSpec) -> "StudentCard":
        """For weights that bring no card of their own."""
        return cls(spec.resolution, spec.licence, spec.commercial_use)


def save_student(url: storage.Url, network: StudentNetwork, card: StudentCard) -> None:
    storage.write_bytes(url, student_bytes(network, card))


def student_bytes(network: StudentNetwork, card: StudentCard) -> bytes:
    tensors = {name: _own_copy(tensor) for name, tensor in network.state_dict().items()}
    description = {
        "format": FORMAT,
        "architecture": network.architecture,
        "sizes": {} if network.config is None else asdict(network.config),
        **asdict(card),
        "crc32": _checksum(tensors),
    }
    return safetensors.torch.save(tensors, {_KEY: json.dumps(description)})


def is_student_file(path: Path) -> bool:
    return _description(path) is not None


def check_intact(path: Path) -> None:
    _read(path)


def load_student(
    path: Path, network_class: type[StudentNetwork] | None = None
) -> tuple[StudentNetwork, StudentCard]:
    """The network, in float32 on the CPU, and its card. Given a class, the file must be of that one."""
    tensors, described = _read(path)
    with _understanding(path):
        network, card = _build(described, _class_of(str(described["architecture"]), network_class, path))
    load_strictly(network, tensors)
    return network, card


def _read(path: Path) -> tuple[dict[str, torch.Tensor], dict]:
    tensors, text = read_tensors(path), _description(path)
    if text is None:
        raise UsageError(
            f"{path} is not a student that pseudotrack trained. "
            "For an official checkpoint, name its tracker and give the file as `weights`."
        )
    with _understanding(path):
        described = json.loads(text)
        if described["format"] > FORMAT:
            raise UsageError(f"{path} is in format {described['format']}, which needs a newer pseudotrack.")
    if "crc32" in described and described["crc32"] != _checksum(tensors):
        raise UsageError(f"{path} is damaged: its weights do not match their checksum.")
    return tensors, described


@contextmanager
def _understanding(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (KeyError, TypeError, ValueError, ArithmeticError, RuntimeError) as error:
        raise UsageError(f"The description inside {path} is damaged: {error!r}.") from None


def _checksum(tensors: dict[str, torch.Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    """safetensors refuses tensors that share memory, as tied weights do."""
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)


def _class_of(name: str, expected: type[StudentNetwork] | None, path: Path) -> type[StudentNetwork]:
    if expected and name in expected.earlier_architectures:
        expected = None
    # The user may have moved the class to another module since.
    if expected and name.rpartition(":")[2] != expected.architecture.rpartition(":")[2]:
        raise UsageError(f"{path} holds a {name} student, not weights for {expected.architecture}.")
    if found := expected or stored_architecture(name):
        return found
    raise UsageError(
        f"{path} holds a network of the class {name!r}, and a file may not import code. If you trust the "
        "class, name it as the tracker (module:Class) with this file as its `weights`, or import it first."
    )


def _build(described: dict, network_class: type[StudentNetwork]) -> tuple[StudentNetwork, StudentCard]:
    values: dict = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in dict(described["sizes"]).items()
    }
    height, width = map(int, described["resolution"])
    ours = network_class.architecture in STORED
    depth = max(values.get(name, 0) for name in ("layers", "blocks", "extra_blocks")) if ours else 0
    uneven_heads = ours and values.get("width", 0) % values.get("heads", 1)
    if max(height, width) > _MAX_SIDE or depth > _MAX_LAYERS or uneven_heads:
        raise ValueError("sizes out of range")
    config = type(network_class.named_size())(**values)
    # A user's network may compute tensors that are not stored, and those cannot be left on the meta device.
    with torch.device("meta" if ours else "cpu"):
        network = network_class.build(config)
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
