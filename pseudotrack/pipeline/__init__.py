"""Labelling: from a list of videos to committed shards.

A clip goes one way: job → catalog → plan → executor → worker → label → prepare, inference → dataset.
"""
