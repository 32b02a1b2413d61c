"""Writes a spec from an old project's own files."""
