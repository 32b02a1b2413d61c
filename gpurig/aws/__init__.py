"""Launches, finds and removes EC2 instances."""
