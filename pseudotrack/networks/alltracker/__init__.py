"""AllTracker (Harley et al., 2025): the flow from one frame to each later one, refined over a window."""
