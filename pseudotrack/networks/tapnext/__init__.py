"""TAPNext (Zholus et al., 2025): points are tokens beside the patches, and each token has a memory."""
