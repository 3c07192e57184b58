"""The official CoTracker checkpoints as trackers."""

from pseudotrack.networks.cotracker import cotracker2, cotracker3
from pseudotrack.teachers.student import StudentTracker
from pseudotrack.teachers.weights import OfficialWeights


class CoTracker3Offline(StudentTracker):
    network_class = cotracker3.CoTracker3Offline
    official_weights = OfficialWeights("hf://facebook/cotracker3/scaled_offline.pth")


class CoTracker3Online(StudentTracker):
    network_class = cotracker3.CoTracker3Online
    official_weights = OfficialWeights("hf://facebook/cotracker3/scaled_online.pth")


class CoTracker2(StudentTracker):
    network_class = cotracker2.CoTracker2
    official_weights = OfficialWeights("hf://facebook/cotracker/cotracker2v1.pth")
