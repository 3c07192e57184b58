"""Generated videos whose tracks and occlusions are known exactly."""

from pseudotrack.scenes.scene import Scene, generate_scene

__all__ = ["Scene", "generate_scene"]
