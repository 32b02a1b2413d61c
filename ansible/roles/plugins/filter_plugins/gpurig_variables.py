"""Writes an environment's variables for PAM, which expands nothing."""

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


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"gpurig_pam_variables": pam_variables, "gpurig_pam_lines": pam_lines}
