"""The stored format. No other package knows it."""
