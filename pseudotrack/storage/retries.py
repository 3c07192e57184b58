"""Waiting out a remote store's passing failures."""

import logging
import random
import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from pseudotrack.errors import StorageError, StorageOutage
from pseudotrack.storage.failures import definite_answer, underlying
from pseudotrack.storage.redaction import redact
from pseudotrack.storage.urls import Url, in_words, is_local

Result = TypeVar("Result")

PAUSES = (0.5, 1, 2, 4, 8, 15, 30)  # seconds
_SILENT_SECONDS = 2
# The clients of S3 and GCS retry too, for up to a minute at each of our tries.
_MAX_SECONDS = 60


def retrying(url: Url, action: Callable[[], Result]) -> Result:
    """Run one storage call. Definite answers (not found, exists, denied) pass through as `OSError`s.

    Anything else becomes a `StorageError`, after retries with back-off if it may pass.
    """
    started, warned = time.monotonic(), False
    for tries in count():
        try:
            return action()
        except Exception as raised:  # each store's client has its own exception classes
            error = underlying(url, raised)
        if answer := definite_answer(url, error):
            raise answer from None
        message = f"Storage failed at {redact(url)}: {in_words(url, error)}."
        if is_local(url):
            raise StorageError(message)
        waited = time.monotonic() - started
        if tries == len(PAUSES) or (tries and waited > _MAX_SECONDS):
            break
        if waited > _SILENT_SECONDS and not warned:
            logging.getLogger(__name__).warning("%s Trying again.", message)
            warned = True
        time.sleep(PAUSES[tries] * random.uniform(0.5, 1))
    raise StorageOutage(message)
