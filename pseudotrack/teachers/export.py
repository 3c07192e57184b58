"""Handing a student to other code: the official code of its network, or an ONNX runtime."""

import io
import os
from pathlib import PurePath
from typing import Any

import torch

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.networks.student_file import StudentCard, load_student
from pseudotrack.networks.tiny.network import TinyNetwork
from pseudotrack.networks.tiny.onnx import to_onnx
from pseudotrack.teachers.registry import find_student, load_tracker
from pseudotrack.teachers.weights import fetch_weights


def export_student(run: storage.Url, out: storage.Url) -> dict[str, Any]:
    """Write a student as ONNX, or under the official names. Another file at `out` is never replaced."""
    suffix = PurePath(os.fspath(out)).suffix.lower()
    if suffix in (".safetensors", ".npz"):
        raise UsageError(f"export writes no {suffix} files. End --out in .pth for PyTorch, or in .onnx.")
    if run in ("tiny", "small"):
        tracker = load_tracker(run, device="cpu")
        network, card = tracker.network, StudentCard(tracker.resolution, tracker.info.licence, True)
    else:
        network, card = load_student(fetch_weights(find_student(run)))
    if suffix == ".onnx":
        if not isinstance(network, TinyNetwork):
            raise UsageError("ONNX is written only for tiny and small of 0.3.0 or later, and their students.")
        content = to_onnx(network, card.resolution, card.licence)
    else:
        checkpoint = io.BytesIO()
        torch.save(network.to_official(), checkpoint)
        content = checkpoint.getvalue()
    if not storage.publish(out, content) and not _holds(out, content):
        raise UsageError(f"{out} exists. Choose another --out, or remove it first.")
    return {"file": storage.redact(out), "architecture": network.architecture, "licence": card.licence}


def _holds(url: storage.Url, content: bytes) -> bool:
    return (storage.info(url) or {}).get("size") == len(content) and storage.read_bytes(url) == content
