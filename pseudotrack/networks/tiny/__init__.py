"""Our own trackers, `tiny` and `small`: a light encoder, and one recurrent step for each frame."""
