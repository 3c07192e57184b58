"""A clip's key, such as `dog-walk_5f1c0e7a_0002_9b3d2c41`: a hint, its content, its number and its place."""

import hashlib
import re
import unicodedata

FIRST_MARKED_CLIP = 10_000  # clips around keyframes are numbered from here, after all others


def sample_key(name: str, version: str, signature: str, number: int) -> str:
    """The place keeps copies of a video apart. It is last, so that a moved folder's keys sort alike."""
    stem = re.sub(r"\.\w{1,5}$", "", name.rpartition("/")[2])
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall("[a-z0-9]+", plain))[:40] or "video"
    place = hashlib.sha256(f"{name}\0{version}".encode()).hexdigest()[:8]
    return f"{slug}_{signature}_{number:04d}_{place}"


def clip_identity(key: str) -> str:
    """The part of a key that stays when its video is moved, copied or renamed. Choices are seeded by it."""
    return "_".join(key.split("_")[1:3])


def video_signature(key: str) -> str:
    """Identical videos share it. Rarely, so do others that begin alike."""
    return clip_identity(key).partition("_")[0]


def is_marked(key: str) -> bool:
    """Whether the clip holds tracks through a user's keyframes."""
    number = clip_identity(key).partition("_")[2]
    return number.isdigit() and int(number) >= FIRST_MARKED_CLIP
