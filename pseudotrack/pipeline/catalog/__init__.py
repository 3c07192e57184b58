"""Which videos a job has: those in the files, folders, globs, lists and tars that the user names."""

from pseudotrack.pipeline.catalog.inputs import catalog
from pseudotrack.pipeline.source import Catalog, Source

__all__ = ["Catalog", "Source", "catalog"]
