"""Brings the user's own parts into the store: folders, repositories, archives and a base."""
