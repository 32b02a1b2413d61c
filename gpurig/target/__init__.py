"""Runs commands, with a time limit, on a target: in an image, over SSH, or on this machine."""
