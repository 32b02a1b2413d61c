"""Reads images, folders and wheels into a tree. No file is run, or unpacked under its name."""
