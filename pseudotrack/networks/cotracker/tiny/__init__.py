"""Our own small relative of CoTracker3, built to learn from an hour of one CPU core."""
