"""The built-in workloads of `gpurig bench`.

Each module has three functions. `setup(case)` returns a state, `trial(state)` does the work that is
timed, and `details(state)` returns further facts to record with the result.
"""
