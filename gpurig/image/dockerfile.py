"""Checks a Dockerfile's ENV block against a lock.

A stage cannot compute its ENV from the files of an earlier stage, so the Dockerfile has to repeat
the lock's variables.
"""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from gpurig.findings import BadInput

_ARGUMENT = re.compile(r"\$\{(\w+)\}")


def env_block(dockerfile: str) -> dict[str, str]:
    """Return the variables that the last stage sets, with each ${ARGUMENT} left unexpanded."""
    lines = [line for line in dockerfile.splitlines() if not line.lstrip().startswith("#")]
    variables: dict[str, str] = {}
    for instruction in re.sub(r"\\[ \t]*\n", " ", "\n".join(lines)).splitlines():
        name, _, rest = instruction.strip().partition(" ")
        if name.upper() == "FROM":
            variables = {}
        elif name.upper() == "ENV":
            variables |= dict(pair.partition("=")[::2] for pair in shlex.split(rest))
    return variables


def require_agreement(
    path: Path, spec: str, wanted: Mapping[str, str], arguments: Mapping[str, str]
) -> None:
    """Raise BadInput unless the Dockerfile's ENV block gives the variables in `wanted`.

    `arguments` are the build arguments, as a RUN step has them in its environment. The remedy gives
    the build arguments that would make the block agree, or else the lines to put into it.
    """
    try:
        block = env_block(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        problem = f"Cannot read the ENV of {path}: {error}"
        raise BadInput.of("bad-flag", problem, "Give --dockerfile a Dockerfile.") from None

    def mismatches(values: Mapping[str, str]) -> dict[str, str | None]:
        given = {
            name: _ARGUMENT.sub(lambda it: values.get(it[1], ""), block[name]) for name in block
        }
        return {name: given.get(name) for name in wanted if given.get(name) != wanted[name]}

    if not (differing := mismatches(arguments)):
        return
    needed = {"SPEC": spec}
    for name, value in wanted.items():
        if argument := _ARGUMENT.search(block.get(name, "")):
            needed[argument[1]] = value[argument.start() :]
    if edits := mismatches(needed):
        lines = " ".join(f"{name}={shlex.quote(wanted[name])}" for name in edits)
        remedy = f"Put this into the ENV block of {path}: {lines}"
    else:
        flags = [word for pair in needed.items() for word in ("--build-arg", "=".join(pair))]
        remedy = f"Run: {shlex.join(['docker', 'build', *flags, '.'])}"
    details = "; ".join(f"{name} is {it!r}, not {wanted[name]!r}" for name, it in differing.items())
    raise BadInput.of("env-mismatch", f"The ENV block disagrees with the lock: {details}.", remedy)
