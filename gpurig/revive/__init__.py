"""Writes a spec from an old project's files. `draft.draft_from` lists the steps in order."""
