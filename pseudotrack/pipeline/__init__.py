"""Labelling: from a list of videos to committed shards."""
