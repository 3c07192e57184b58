"""A clip's key, such as `dog-walk_5f1c0e7a_0002_9b3d2c41`: a hint, its content, its number and its place."""

import hashlib
import re
import unicodedata

from pseudotrack.pipeline.source import Source


def sample_key(source: Source, signature: str, number: int) -> str:
    """The place keeps copies of a video apart. It is last, so that a moved folder's keys sort alike."""
    stem = re.sub(r"\.\w{1,5}$", "", source.name.rpartition("/")[2])
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall("[a-z0-9]+", plain))[:40] or "video"
    place = hashlib.sha256(f"{source.name}\0{source.version}".encode()).hexdigest()[:8]
    return f"{slug}_{signature}_{number:04d}_{place}"


def clip_identity(key: str) -> str:
    """The part of a key that stays when its video is moved, copied or renamed. Choices are seeded by it."""
    return "_".join(key.split("_")[1:3])
