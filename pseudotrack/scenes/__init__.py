"""Generated videos whose tracks and occlusions are known exactly."""
