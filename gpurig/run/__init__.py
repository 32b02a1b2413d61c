"""Runs the user's own commands in an image: `run`, `shell` and `notebook`."""
