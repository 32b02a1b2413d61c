"""Judges from its binaries alone whether an image, folder or wheel runs on a card."""
