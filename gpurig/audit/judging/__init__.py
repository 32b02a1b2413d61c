"""Pure rules over a tree that has been read."""
