"""Better labels than any one teacher gives, by fusing several answers."""

from pseudotrack.teachers.consensus.fusion import fuse

__all__ = ["fuse"]
