"""The typed recipe and the YAML recipes that ship with the package."""
