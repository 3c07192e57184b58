"""TrackEverything (Jain et al., arXiv 2609.30222): 3D tracking with a cloud of tokens that merge."""
