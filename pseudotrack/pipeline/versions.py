"""What a listing says of a video without reading it. A version shows a change, and proves no likeness."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from pseudotrack import storage
from pseudotrack.errors import UsageError
from pseudotrack.media.names import sequences

MAX_ASKED_ABOUT = 1000  # remote files that are worth a request each

_PARTS = re.compile(r"(\d+)(@|#| images | in )(.*)", re.DOTALL)


class Version(str):
    """It is text because plans store it. Only this class writes or reads that text, which may be empty."""

    __slots__ = ()

    @classmethod
    def local(cls, status: os.stat_result) -> "Version":
        return cls(f"{status.st_size}@{status.st_mtime_ns}")

    @classmethod
    def remote(cls, info: Mapping[str, Any]) -> "Version":
        size, _, mark = storage.stamp(info).partition(":")
        digest = info.get("md5Hash") or ("StorageClass" in info and mark)
        return cls.hashed(size, digest) if digest else cls(f"{size}@{mark}")

    @classmethod
    def hashed(cls, size: str, digest: str) -> "Version":
        """Of an object whose store hashes its content, as S3 and GCS do."""
        return cls(f"{size}#{digest}".replace('"', "") if size.isdigit() else "")

    @classmethod
    def images(cls, members: list[tuple[str, "Version"]]) -> "Version":
        return cls(f"{len(members)} images {hashlib.sha256(ascii(members).encode()).hexdigest()[:16]}")

    @classmethod
    def in_tar(cls, size: int, tar: "Version") -> "Version":
        return cls(f"{size} in {tar.own or 'a tar'}")

    def plus(self, *others: object) -> "Version":
        """With what else decides the result, such as the version of a mask."""
        return Version(f"{self} +{hashlib.sha256(ascii(others).encode()).hexdigest()[:12]}")

    def may_be(self, planned: str | None) -> bool:
        """A list of remote videos gives no versions, and an unknown version is no evidence of change."""
        if planned is None or planned in (self, ""):
            return planned is not None
        (own, _, extra), (planned_own, _, planned_extra) = self.partition(" +"), planned.partition(" +")
        return extra == planned_extra and not (own and planned_own)

    @property
    def is_sequence(self) -> bool:
        return self._after(" images ") is not None

    @property
    def own(self) -> "Version":
        return Version(self.partition(" +")[0])

    @property
    def size(self) -> int | None:
        """Bytes, or a sequence's images."""
        parts = _PARTS.match(self)
        return int(parts[1]) if parts else None

    @property
    def digest(self) -> str | None:
        return self._after("#")

    @property
    def tar(self) -> "Version | None":
        """That of the tar which holds it."""
        tar = self._after(" in ")
        return None if tar is None else Version(tar.removesuffix("a tar"))

    def _after(self, separator: str) -> str | None:
        parts = _PARTS.match(self.own)
        return parts[3] if parts and parts[2] == separator else None


UNKNOWN = Version()


class Snapshot:
    """The versions that files have now. It lists a folder once, so take a new one to see a change."""

    def __init__(self, many: bool = False) -> None:
        """`many` are looked up in listings. A few get a request each: their folder may hold millions."""
        self._listing, self._sequences = cache(self._list), cache(self._find_sequences)
        self._info = self._listed if many else cache(storage.info)

    def version(self, url: str) -> Version | None:
        """Of a file or an image sequence. None if it is not there."""
        if version := self._file(url):
            return version
        images = self.images(url)
        return Version.images([(each.rpartition("/")[2], mark) for each, mark in images]) if images else None

    def has_file(self, url: str) -> bool:
        return self._file(url) is not None

    def images(self, url: str) -> list[tuple[str, Version]]:
        """The pictures of a folder's only sequence, or of the one with this pattern."""
        folder, _, pattern = url.rpartition("/")
        if "*" in pattern:
            return self._files(folder, self._sequences(folder).get(pattern, []))
        found = list(self._sequences(url).values())
        return self._files(url, found[0]) if len(found) == 1 else []

    def tree(self, url: str) -> list[tuple[str, Version]]:
        """The file itself, or all files under the folder."""
        if version := self._file(url):
            return [(url, version)]
        names = sorted(name for name in self._listing(url) if not name.startswith("."))
        return [file for name in names for file in self.tree(f"{url}/{name}")]

    def _file(self, url: str, listed: bool = False) -> Version | None:
        if not storage.is_local(url):
            info = self._listed(url) if listed else self._info(url)
            return Version.remote(info) if info and info["type"] == "file" else None
        try:
            status = os.stat(url)  # noqa: PTH116, a Path costs too much for a million
        except (FileNotFoundError, NotADirectoryError):
            return None
        return None if stat.S_ISDIR(status.st_mode) else Version.local(status)

    def _files(self, folder: str, names: Iterable[str]) -> list[tuple[str, Version]]:
        return [(url, self._file(url, True) or UNKNOWN) for url in (f"{folder}/{name}" for name in names)]

    def _listed(self, url: str) -> dict[str, Any] | None:
        folder, _, name = url.rpartition("/")
        return self._listing(folder).get(name)

    def _find_sequences(self, folder: str) -> dict[str, list[str]]:
        return sequences(self._listing(folder))

    def _list(self, folder: str) -> dict[str, Any]:
        if folder.startswith("http"):
            return {}
        if not storage.is_local(folder):
            return storage.listing(folder)
        try:
            return dict.fromkeys(os.listdir(folder))  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return {}


UNSEEN = (PermissionError, UsageError)  # what a snapshot raises for files that cannot be seen from here
