"""CoWTracker (Lai et al., 2026): dense tracking by warping, on a VGGT backbone."""
