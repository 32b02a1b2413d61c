"""Judges from its binaries alone whether an image, folder or wheel runs on a card.

`subjects` chooses what to read, `reading` turns it into the file system of `tree`, `judging`
applies the rules to that, and `report` gathers the results.
"""
