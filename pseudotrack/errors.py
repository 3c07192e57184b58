"""Failures whose message is meant for the user. The command line prints these without a traceback."""


class PseudotrackError(Exception):
    """The work could not be done."""

    exit_status = 1


class UsageError(PseudotrackError, ValueError):
    """The call itself is wrong: an argument, a setting or a file that it names."""

    exit_status = 2


class StorageError(PseudotrackError):
    """The store is full, or kept failing after retries. This says nothing about the file asked for."""


class StorageOutage(StorageError):
    """A remote store is failing in a way that may pass."""


class BadVideo(PseudotrackError):
    """This video cannot be used, and trying again will not help. The message is the reason."""
