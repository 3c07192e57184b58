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

_PYTORCH_SUFFIXES = (".pth", ".pt", ".ckpt", ".bin")


def export_student(run: storage.Url, out: storage.Url) -> dict[str, Any]:
    """Write a student as ONNX, or under the official names. Another file at `out` is never replaced."""
    suffix = PurePath(os.fspath(out)).suffix.lower()
    if suffix not in (".onnx", *_PYTORCH_SUFFIXES):
        raise UsageError(
            f"The name {storage.redact(out)} does not say which format to write. End it in .onnx for "
            "tiny and small, or in .pth for the networks that have official PyTorch code."
        )
    if run in ("tiny", "small"):
        tracker = load_tracker(run, device="cpu")
        network, card = tracker.network, StudentCard(tracker.resolution, tracker.info.licence, True)
    else:
        network, card = load_student(fetch_weights(find_student(run)))
    if isinstance(network, TinyNetwork):
        if suffix != ".onnx":
            raise UsageError(
                "tiny, small and their students are pseudotrack's own networks, so no other PyTorch code "
                "could load them. They export to ONNX: end --out in .onnx."
            )
        content = to_onnx(network, card.resolution, card.licence)
    elif suffix == ".onnx":
        raise UsageError(
            "ONNX is written only for tiny and small of 0.3.0 or later, and their students. "
            f"This student's network is {network.architecture}. To get one that exports, train tiny on "
            "the same labels: pseudotrack train DATASET --out NEW_FOLDER"
        )
    else:
        checkpoint = io.BytesIO()
        torch.save(network.to_official(), checkpoint)
        content = checkpoint.getvalue()
    if not storage.publish(out, content) and not _holds(out, content):
        raise UsageError(f"{storage.redact(out)} exists. Choose another --out, or remove it first.")
    return {"file": storage.redact(out), "architecture": network.architecture, "licence": card.licence}


def _holds(url: storage.Url, content: bytes) -> bool:
    return (storage.info(url) or {}).get("size") == len(content) and storage.read_bytes(url) == content
