"""A tracker with no weights: chained optical flow, corrected by template matching."""
