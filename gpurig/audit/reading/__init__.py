"""Reads files and archives into a tree. Nothing is unpacked by its name, or run."""
