"""The CoTracker family: CoTracker3 offline and online, CoTracker2, and our own `tiny`."""
