"""TensorBoard logs in a run folder on any store."""

import math
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path

from tensorboardX import SummaryWriter

from pseudotrack import storage


class Board:
    """Logs go straight to a local folder. For a remote one they gather here, and `flush` uploads them."""

    def __init__(self, url: str, first_step: int) -> None:
        self._url = url
        self._staging = None if storage.is_local(url) else tempfile.TemporaryDirectory()
        self._writer = SummaryWriter(
            self._staging.name if self._staging else url,
            purge_step=first_step,  # hides what an interrupted run logged after its last checkpoint
            filename_suffix=f".{uuid.uuid4().hex[:8]}",
            flush_secs=10,
        )

    def add(self, step: int, group: str, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if math.isfinite(value):
                self._writer.add_scalar(f"{group}/{name}", value, step)

    def flush(self) -> None:
        self._writer.flush()
        for path in Path(self._staging.name).iterdir() if self._staging else ():
            storage.write_bytes(storage.join(self._url, path.name), path.read_bytes())

    def close(self) -> None:
        self._writer.close()
        self.flush()
        if self._staging:
            self._staging.cleanup()
