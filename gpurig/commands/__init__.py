"""One module for each command, with its steps in order. Nothing here prints."""
