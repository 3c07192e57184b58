"""The GPU work of each network, counted without a GPU."""
