"""Files on any fsspec URL: atomic writes, create-only publication, retries, and no leaked credentials."""

from pseudotrack.storage.ranged import open_ranged
from pseudotrack.storage.reading import CONCURRENT_REQUESTS, info, listing, read_bytes, require_empty, stamp
from pseudotrack.storage.redaction import redact
from pseudotrack.storage.retries import retrying
from pseudotrack.storage.urls import Url, absolute, filesystem, in_bucket, is_local, join
from pseudotrack.storage.writing import move_folder, publish, remove, staged, staged_on_disk, write_bytes

__all__ = [
    "CONCURRENT_REQUESTS",
    "Url",
    "absolute",
    "filesystem",
    "in_bucket",
    "info",
    "is_local",
    "join",
    "listing",
    "move_folder",
    "open_ranged",
    "publish",
    "read_bytes",
    "redact",
    "remove",
    "require_empty",
    "retrying",
    "staged",
    "staged_on_disk",
    "stamp",
    "write_bytes",
]
