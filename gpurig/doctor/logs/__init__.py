"""Finds the causes of the errors in a program's output."""
