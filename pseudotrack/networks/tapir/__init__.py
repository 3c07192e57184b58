"""TAPIR (Doersch et al., 2023) and BootsTAPIR (2024): match in each frame, then refine along time."""
