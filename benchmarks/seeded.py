"""Our trackers on the tests' seeded weights."""

import tempfile
from typing import Any

from benchmarks.contest import Work
from pseudotrack import load_tracker
from tests.seeded import seeded_checkpoint


def seeded_tracker(name: str, work: Work, **options: Any) -> Any:
    precision = str(work.dtype).removeprefix("torch.")
    with tempfile.TemporaryDirectory() as folder:
        weights = seeded_checkpoint(name, folder)
        return load_tracker(name, weights, device=work.device, precision=precision, **options)
