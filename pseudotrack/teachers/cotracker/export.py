"""Handing a trained student back to the official code."""

import io
from typing import Any

import torch

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.networks.cotracker.official import to_official
from pseudotrack.networks.student_file import load_student
from pseudotrack.teachers.weights import fetch_weights

# Relative to a student's file itself, to the folder of `train` or `pretrain`, and to that of `run`.
_PLACES = ((), ("student.safetensors",), ("student", "student.safetensors"))


def export_student(run: storage.Url, out: storage.Url) -> dict[str, Any]:
    """Write a student under the official names. Another file at `out` is never replaced."""
    network, card = load_student(fetch_weights(_student_file(run)))
    checkpoint = io.BytesIO()
    torch.save(to_official(network), checkpoint)
    content = checkpoint.getvalue()
    if not storage.publish(out, content) and not _holds(out, content):
        raise UsageError(f"{out} exists. Choose another --out, or remove it first.")
    return {"file": storage.redact(out), "architecture": network.architecture, "licence": card.licence}


def _student_file(run: storage.Url) -> str:
    for place in _PLACES:
        url = storage.join(run, *place)
        if (storage.info(url) or {}).get("type") == "file":
            return url
    raise UsageError(f"{run} is neither a student's file nor the folder of a finished training run.")


def _holds(url: storage.Url, content: bytes) -> bool:
    return (storage.info(url) or {}).get("size") == len(content) and storage.read_bytes(url) == content
