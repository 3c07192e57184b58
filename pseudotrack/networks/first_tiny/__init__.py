"""The network that `tiny` was in 0.2.0, which the students stored by that release need."""
