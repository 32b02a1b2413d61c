"""Diagnoses a live machine or container by running commands in it."""
