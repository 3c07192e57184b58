"""The trackers of the CoTracker family, the bundled `tiny` and trained students among them."""

from pseudotrack.teachers.cotracker.trackers import (
    CoTracker2,
    CoTracker3Offline,
    CoTracker3Online,
    Tiny,
    TrainedStudent,
    student_tracker,
)

__all__ = ["CoTracker2", "CoTracker3Offline", "CoTracker3Online", "Tiny", "TrainedStudent", "student_tracker"]
