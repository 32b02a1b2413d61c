#!/usr/bin/python
"""Puts folders first on the PATH of a user's cron jobs, or with no folders undoes that.

Debian's cron takes every variable from PAM except PATH. The user's own lines are never edited.
"""

from __future__ import annotations

import re

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.gpurig_blocks import marked, without_block

_ARGUMENTS = {
    "user": {"required": True},
    "folders": {"type": "list", "elements": "str", "default": []},
    # The PATH that follows the folders, where the crontab sets none.
    "path": {"default": ""},
}
_PATH_LINE = re.compile(r"""(?m)^[ \t]*PATH[ \t]*=[ \t]*["']?(.*?)["']?[ \t]*\n""")


def _with_path(crontab: str, folders: list[str], usual: str) -> str:
    def block(rest: str) -> str:
        return str(marked(f"PATH={':'.join(dict.fromkeys([*folders, *rest.split(':')]))}\n"))

    # A setting holds for the jobs below it, until the next one.
    return block(usual) + _PATH_LINE.sub(lambda line: line[0] + block(line[1]), crontab)


def main() -> None:
    module = AnsibleModule(_ARGUMENTS, supports_check_mode=True)
    if not (program := module.get_bin_path("crontab")):
        module.exit_json(changed=False)
    crontab = [program, "-u", module.params["user"]]
    status, before, said = module.run_command([*crontab, "-l"], environ_update={"LC_ALL": "C"})
    if status and not re.search("no crontab|unknown|cannot use", said):
        module.fail_json(msg=said)
    after = without_block(before)
    if module.params["folders"]:
        after = _with_path(after, module.params["folders"], module.params["path"])
    if after != before and not module.check_mode:
        command = [*crontab, "-" if after else "-r"]
        module.run_command(command, data=after, binary_data=True, check_rc=True)
    module.exit_json(changed=after != before)


if __name__ == "__main__":
    main()
