"""Writes an environment's variables for PAM, systemd and Environment Modules."""

import re
from collections.abc import Mapping
from typing import Any

_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_OUR_BLOCK = re.compile(r"(?ms)^# BEGIN gpurig$.*?^# END gpurig$")
_SETTING = re.compile(r"""(?m)^\s*(?:export\s+)?(\w+)=["']?(.*?)["']?\s*$""")


def pam_variables(existing: str, environment: Mapping[str, Any]) -> dict[str, str]:
    """Returns the variables for /etc/environment, whose present text is `existing`.

    The environment's search paths go before those that the file already sets.
    """
    theirs = {"PATH": _USUAL_PATH} | dict(_SETTING.findall(_OUR_BLOCK.sub("", existing)))
    # The host keeps its LANG. Values with # or a line break are left out, as PAM would cut them.
    variables = {
        name: value
        for name, value in environment["variables"].items()
        if name != "LANG" and not re.search("[#\n]", value)
    }
    for name, folders in environment["search_paths"].items():
        variables[name] = ":".join(filter(None, [*folders, theirs.get(name)]))
    return variables


def pam_lines(variables: Mapping[str, str]) -> str:
    return "".join(f'{name}="{value}"\n' for name, value in variables.items())


def systemd_lines(existing: str, environment: Mapping[str, Any]) -> str:
    """Returns a file for a unit's EnvironmentFile, which can hold the values that PAM cannot."""
    variables = environment["variables"] | pam_variables(existing, environment)
    escaped = {name: re.sub(r'(["\\$`])', r"\\\1", value) for name, value in variables.items()}
    return pam_lines(escaped)


def modulefile_lines(environment: Mapping[str, Any]) -> str:
    """Returns Tcl that Environment Modules and Lmod both read. The host keeps its LANG."""

    def word(text: str) -> str:
        return re.sub(r"[^\w/:.,=+@%-]", r"\\\g<0>", text).replace("\\\n", "\\n") or "{}"

    lines = [
        "conflict gpurig",
        # Unloading puts back what pushenv replaced, but Modules has it only from 5.1.
        'set assign [expr {[llength [info commands pushenv]] ? "pushenv" : "setenv"}]',
        *(
            f"$assign {name} {word(value)}"
            for name, value in environment["variables"].items()
            if name != "LANG"
        ),
        *(
            f"prepend-path {name} {word(':'.join(folders))}"
            for name, folders in environment["search_paths"].items()
            if folders
        ),
    ]
    return "\n".join(lines) + "\n"


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {
            "gpurig_pam_variables": pam_variables,
            "gpurig_pam_lines": pam_lines,
            "gpurig_systemd_lines": systemd_lines,
            "gpurig_modulefile_lines": modulefile_lines,
        }
