"""Our own small relative of CoTracker3, built to learn from half an hour of one CPU core."""
