"""Where a video is cut into clips, which of them are worth labelling, and their queries."""
