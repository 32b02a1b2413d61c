"""Pins what comes from no package index: project files, git, archives and a base image."""
