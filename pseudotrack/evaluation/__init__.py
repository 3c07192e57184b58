"""Benchmark readers, metrics and comparisons."""
