"""Finds the root cause of a fault, from a log or by examining a live target."""
