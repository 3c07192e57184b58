"""The folder of one training run, on any store: its recipe, checkpoint, snapshots and results."""

import json
from collections.abc import Mapping
from typing import Any

from pseudotrack import storage
from pseudotrack.configs.loading import differences
from pseudotrack.errors import UsageError


class RunFolder:
    def __init__(self, url: storage.Url) -> None:
        self.url = storage.absolute(url)
        self.student = storage.join(url, "student.safetensors")
        self.checkpoint = storage.join(url, "checkpoint.pt")

    def __str__(self) -> str:
        return storage.redact(self.url)

    def places(self) -> dict[str, str]:
        return {"run": str(self), "student": storage.redact(self.student)}

    def snapshot(self, step: int) -> str:
        return storage.join(self.url, "snapshots", f"step-{step:06d}.safetensors")

    def examples(self, step: int) -> str:
        return storage.join(self.url, "examples", f"step-{step:06d}.npz")

    def check(self, identity: Mapping[str, Any]) -> None:
        """Refuse a folder that holds something else, or a run that `identity` does not describe."""
        try:
            storage.require_empty(self.url)
        except UsageError:
            stored = self.read_json("run.json")
            if not isinstance(stored, dict) or stored.get("format") != identity["format"]:
                raise
            if changed := differences(stored, identity):
                raise UsageError(
                    f"{self} holds a run with another recipe ({'; '.join(changed)}). "
                    "Restore those settings to resume it. To train anew, move it away or give a new folder."
                ) from None

    def claim(self, identity: Mapping[str, Any]) -> None:
        self.check(identity)
        self.agree_on("run.json", identity)
        self.check(identity)  # another job may have been first

    def agree_on(self, name: str, proposal: Any) -> Any:
        """The first value that any process, in this run or an earlier one, proposed under this name."""
        storage.publish(storage.join(self.url, name), json.dumps(proposal, indent=1).encode())
        return self.read_json(name)

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(storage.read_bytes(storage.join(self.url, name)))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            raise UsageError(f"{self}/{name} is not valid JSON. Give a new folder for the run.") from None

    def write_json(self, name: str, value: Any) -> None:
        storage.write_bytes(storage.join(self.url, name), json.dumps(value, indent=1).encode())
