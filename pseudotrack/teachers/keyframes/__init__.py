"""Tracks that pass through the frames that a user has marked, with any tracker."""
