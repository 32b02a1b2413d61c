"""Scripts that run in a target, on Python 3.6. `probe/frameworks.py` says what they define."""
