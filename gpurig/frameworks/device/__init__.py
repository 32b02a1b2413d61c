"""One script for each framework, which tests that framework inside a target.

The scripts must run on Python 3.6. `probe/frameworks.py` describes what each one defines.
"""
