"""The script that puts one of a host's environments into the current shell."""

import shlex

from gpurig.layers.environment import Layout, plain_variables, search_paths
from gpurig.lock.model import Lock


def activate_script(lock: Lock, layout: Layout) -> str:
    """Returns a script for sh to source. It also defines `deactivate`, which undoes it."""
    values = {name: shlex.quote(it) for name, it in plain_variables(lock, layout).items()}
    values["LANG"] = f'"${{LANG:-{values["LANG"]}}}"'
    for name, folders in search_paths(lock, layout).items():
        values[name] = shlex.quote(":".join(folders)) + f'"${{{name}:+:${name}}}"'
    saving = (f'unset _gpurig_{it}; [ -z "${{{it}+set}}" ] || _gpurig_{it}=${it}' for it in values)
    restoring = (
        f'    if [ -n "${{_gpurig_{it}+set}}" ]; then {it}=$_gpurig_{it}; else unset {it}; fi'
        for it in values
    )
    lines = [
        f"# Written by gpurig. Run `. {layout.prefix}/bin/activate`, and `deactivate` to leave.",
        'if [ "$(command -v deactivate)" = deactivate ]; then deactivate; fi',
        *saving,
        "deactivate() {",
        *restoring,
        "    unset -f deactivate",
        "}",
        *(f"export {name}={value}" for name, value in values.items()),
    ]
    return "\n".join(lines) + "\n"
