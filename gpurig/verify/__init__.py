"""Runs the testinfra suite in tests/verify against a target, and reports the results."""
