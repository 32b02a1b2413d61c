"""One module for each command, with its steps in order. They return data and print nothing.

A `plan_*` function checks a command's arguments and fills in their defaults, without changing
anything. `gpurig --dry` stops after it.
"""
