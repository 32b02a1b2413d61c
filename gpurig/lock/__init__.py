"""Pins every file that a spec needs, with apt, py-rattler and uv as the solvers."""
