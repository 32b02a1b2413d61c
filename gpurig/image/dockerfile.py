"""Holds a Dockerfile's ENV block to a lock, since a later stage cannot take it from an earlier."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from gpurig.findings import BadInput

_ARGUMENT = re.compile(r"\$\{(\w+)\}")


def env_block(dockerfile: str) -> dict[str, str]:
    """The last stage's variables, with their ${ARGUMENTS} as written."""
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
    """`arguments` are the build's, which a RUN step has in its environment."""
    try:
        block = env_block(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        problem = f"Cannot read the ENV of {path}: {error}"
        raise BadInput.of("bad-flag", problem, "Give --dockerfile a Dockerfile.") from None

    def wrong(values: Mapping[str, str]) -> dict[str, str | None]:
        given = {
            name: _ARGUMENT.sub(lambda it: values.get(it[1], ""), block[name]) for name in block
        }
        return {name: given.get(name) for name in wanted if given.get(name) != wanted[name]}

    if not (differing := wrong(arguments)):
        return
    needed = {"SPEC": spec}
    for name, value in wanted.items():
        if argument := _ARGUMENT.search(block.get(name, "")):
            needed[argument[1]] = value[argument.start() :]
    if edits := wrong(needed):
        lines = " ".join(f"{name}={shlex.quote(wanted[name])}" for name in edits)
        remedy = f"Put this into the ENV block of {path}: {lines}"
    else:
        flags = [word for pair in needed.items() for word in ("--build-arg", "=".join(pair))]
        remedy = f"Run: {shlex.join(['docker', 'build', *flags, '.'])}"
    told = "; ".join(f"{name} is {it!r}, not {wanted[name]!r}" for name, it in differing.items())
    raise BadInput.of("env-mismatch", f"The ENV block disagrees with the lock: {told}.", remedy)
