"""A run's checkpoint: its weights, optimiser and place in the data, in one file that is replaced whole."""

import io
import pickle
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from pseudotrack import storage
from pseudotrack.errors import PseudotrackError


class Checkpoint:
    """Written in the background, since all the workers would wait while CoTracker3's 300 MB are uploaded."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None

    def load(self) -> dict[str, Any] | None:
        try:
            content = storage.read_bytes(self._url)
        except FileNotFoundError:
            return None
        try:
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError):
            shown = storage.redact(self._url)
            raise PseudotrackError(
                f"{shown} is damaged, or holds more than tensors. Delete it to start again."
            ) from None

    def save(self, state: dict[str, Any]) -> None:
        """Take a copy of the state and start writing it. A failure is raised by the next call."""
        self.wait()
        torch.save(state, buffer := io.BytesIO())
        self._writing = self._writer.submit(storage.write_bytes, self._url, buffer.getvalue())

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()
