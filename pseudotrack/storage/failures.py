"""What an error from a store's client means: a definite answer, or a failure that may pass."""

import errno
import socket

from pseudotrack.errors import StorageError, UsageError
from pseudotrack.storage.redaction import redact
from pseudotrack.storage.urls import Url, in_words, is_http

_DEFINITE = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, UsageError)
_BAD_TOKEN = {"ExpiredToken", "InvalidToken", "TokenRefreshRequired"}
# By name, since botocore and google-auth are optional.
_NO_CREDENTIALS = {
    "NoCredentialsError",
    "PartialCredentialsError",
    "ProfileNotFound",
    "TokenRetrievalError",
    "UnauthorizedSSOTokenError",
    "DefaultCredentialsError",
}


def underlying(url: Url, error: BaseException) -> BaseException:
    """fsspec calls a file on the web missing whatever kept it from asking, a busy server included."""
    return (is_http(url) and isinstance(error, FileNotFoundError) and error.__cause__) or error


def http_status(error: BaseException) -> int:
    """From wherever aiohttp, gcsfs or s3fs keeps it, or else 0."""
    in_reply = _s3_reply(error).get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return getattr(error, "status", 0) or getattr(error, "code", 0) or in_reply


def definite_answer(url: Url, error: BaseException) -> BaseException | None:
    """The error to raise at once, or None if trying again may help."""
    if fault := _fault_of_credentials(url, error):  # of every file, so it must not pass for this one's
        return StorageError(f"The credentials for {redact(url)} are missing or have expired: {fault}.")
    if _is_denied(error):
        return PermissionError(f"Access to {redact(url)} is denied: {in_words(url, error)}.")
    if type(error).__name__ == "ParamValidationError":
        return UsageError(f"{redact(url)} has no valid bucket name.")
    if is_http(url):
        status = http_status(error)
        if 400 <= status < 500 and status not in (408, 429):
            return FileNotFoundError(errno.ENOENT, f"HTTP {status}")
        if getattr(error, "errno", 0) == socket.EAI_NONAME:
            return FileNotFoundError(errno.ENOENT, "no such host")
    # A large upload whose last reply was lost, or that raced another, must be started again.
    return error if isinstance(error, _DEFINITE) and _s3_code(error) != "NoSuchUpload" else None


def _fault_of_credentials(url: Url, error: BaseException) -> str | None:
    if _s3_code(error) == "400":  # the reply to a HEAD request has no body that could say more
        return "HTTP 400, which is how S3 answers an expired session token or a wrong region"
    if _s3_code(error) in _BAD_TOKEN or type(error).__name__ in _NO_CREDENTIALS:
        return in_words(url, error)
    return None


def _is_denied(error: BaseException) -> bool:
    return (
        isinstance(error, PermissionError)
        or http_status(error) in (401, 403)
        or str(error).startswith("Forbidden: ")  # gcsfs's 403 is a plain OSError
    )


def _s3_reply(error: BaseException) -> dict:
    reply = getattr(error.__cause__, "response", None)
    return reply if isinstance(reply, dict) else {}


def _s3_code(error: BaseException) -> str | None:
    return _s3_reply(error).get("Error", {}).get("Code")
