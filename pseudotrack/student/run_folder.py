"""The folder of one training run, on any store: its recipe, checkpoint, snapshots and results."""

import hashlib
import io
import json
import os
import pickle
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import torch

from pseudotrack import run_layout, storage
from pseudotrack.errors import PseudotrackError, UsageError

_OWNER = "owner.json"


class RunFolder:
    def __init__(self, url: storage.Url) -> None:
        self.url = storage.absolute(url)
        self.student = storage.join(url, "student.safetensors")
        self.checkpoint = storage.join(url, "checkpoint.pt")
        self.fused = storage.join(url, "fused")
        self._token: str | None = None

    def __str__(self) -> str:
        return storage.redact(self.url)

    def places(self) -> dict[str, str]:
        return {"run": str(self), "student": storage.redact(self.student)}

    def snapshot(self, step: int) -> str:
        return storage.join(self.url, "snapshots", f"step-{step:06d}.safetensors")

    def examples(self, step: int) -> str:
        return run_layout.examples_url(self.url, step)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Refuse a second command on this machine. The lock ends with its process, however that ends."""
        place = os.path.realpath(self.url) if storage.is_local(self.url) else self.url
        name = hashlib.sha256(os.fsencode(f"{Path.home()} {place} {os.environ.get('RANK', 0)}")).hexdigest()
        path = Path(tempfile.gettempdir(), f"pseudotrack-{name[:16]}.lock")
        try:
            held = filelock.FileLock(path, timeout=0, is_singleton=True).acquire()
        except filelock.Timeout:
            raise UsageError(f"Another command is at work on {self}. Wait for it, or stop it.") from None
        with held:
            yield

    def take_over(self) -> None:
        """A command on another machine may be dead or alive. If alive, it stops at its next write."""
        self._token = uuid.uuid4().hex
        storage.write_bytes(storage.join(self.url, _OWNER), json.dumps(self._token).encode())

    def check_owner(self) -> None:
        if self._token and self.read_json(_OWNER) != self._token:
            raise PseudotrackError(f"Another command has taken over or moved {self}, so this one stops.")

    def check(self, identity: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        """Refuse a folder that holds something else, or a run that `identity` does not describe.

        A setting that the stored run lacks is newer than the run, which therefore had its default.
        """
        try:
            storage.require_empty(self.url)
        except UsageError:
            stored = self.read_json("run.json")
            if not isinstance(stored, dict) or stored.get("format") != identity["format"]:
                raise
            old, new = _dotted(defaults) | _dotted(stored), _dotted(identity)
            keys = [*new, *(key for key in old if "." in key and key not in new)]
            changed = [key for key in keys if old.get(key) != new.get(key)]
            if changed:
                shown = "; ".join(f"{key}: {old.get(key)} -> {new.get(key)}" for key in changed)
                raise UsageError(
                    f"{self} holds a run with another recipe ({shown}). "
                    "Restore those settings to resume it. To train anew, move it away or give a new folder."
                ) from None

    def agree_on(self, name: str, proposal: Any) -> Any:
        """The first value that any process, in this run or an earlier one, proposed under this name."""
        self.check_owner()
        storage.publish(storage.join(self.url, name), json.dumps(proposal, indent=1).encode())
        return self.read_json(name)

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(storage.read_bytes(storage.join(self.url, name)))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            raise UsageError(f"{self}/{name} is not valid JSON. Give a new folder for the run.") from None

    def write(self, url: str, data: bytes) -> None:
        self.check_owner()
        storage.write_bytes(url, data)

    def write_weights(self, url: str, data: bytes) -> None:
        """Other weights under that name may be the only copy, so they are kept under a longer one."""
        self.check_owner()
        if not storage.publish(url, data) and (earlier := storage.read_bytes(url)) != data:
            stem, _, suffix = url.rpartition(".")
            storage.publish(f"{stem}.earlier-{zlib.crc32(earlier):08x}.{suffix}", earlier)
            storage.write_bytes(url, data)


class Checkpoint:
    """Weights, optimiser and place in the data, in one file that is replaced whole.

    It is written in the background, since all the workers would wait while hundreds of MB are uploaded.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None

    def load(self) -> dict[str, Any] | None:
        try:
            content = storage.read_bytes(self._folder.checkpoint)
        except FileNotFoundError:
            return None
        unreadable = (pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError)
        with suppress(*unreadable, OSError, ValueError):
            # The file is a zip archive, whose checksums torch does not look at.
            if zipfile.ZipFile(io.BytesIO(content)).testzip() is None:
                return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        raise PseudotrackError(
            f"{storage.redact(self._folder.checkpoint)} is damaged, or holds more than tensors. Restore it, "
            "or delete it to start again. To go on from a snapshot, name that as the start of a new run."
        )

    def save(self, state: dict[str, Any]) -> None:
        """Take a copy of the state and start writing it."""
        self.wait()
        torch.save(state, buffer := io.BytesIO())
        self._writing = self._writer.submit(self._folder.write, self._folder.checkpoint, buffer.getvalue())

    def raise_failure(self) -> None:
        if self._writing and self._writing.done():
            self.wait()

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()


def _dotted(identity: Mapping[str, Any]) -> dict[str, Any]:
    sections = {name: values for name, values in identity.items() if isinstance(values, dict)}
    settings = {f"{name}.{key}": value for name, values in sections.items() for key, value in values.items()}
    return {key: value for key, value in identity.items() if key not in sections} | settings
