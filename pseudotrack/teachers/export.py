"""Handing a trained student back to the official code."""

import io
from typing import Any

import torch

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.networks.student_file import load_student
from pseudotrack.teachers.registry import find_student
from pseudotrack.teachers.weights import fetch_weights


def export_student(run: storage.Url, out: storage.Url) -> dict[str, Any]:
    """Write a student under the official names. Another file at `out` is never replaced."""
    network, card = load_student(fetch_weights(find_student(run)))
    checkpoint = io.BytesIO()
    torch.save(network.to_official(), checkpoint)
    content = checkpoint.getvalue()
    if not storage.publish(out, content) and not _holds(out, content):
        raise UsageError(f"{out} exists. Choose another --out, or remove it first.")
    return {"file": storage.redact(out), "architecture": network.architecture, "licence": card.licence}


def _holds(url: storage.Url, content: bytes) -> bool:
    return (storage.info(url) or {}).get("size") == len(content) and storage.read_bytes(url) == content
