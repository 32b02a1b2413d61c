"""Reads a spec's YAML into a frozen Spec, and reads the project files that the spec names."""
