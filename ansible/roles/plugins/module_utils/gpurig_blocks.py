"""The marked block that gpurig keeps in a file of someone else's."""

import re

_OUR_BLOCK = re.compile(r"(?ms)^# BEGIN gpurig$.*?^# END gpurig$\n?")


def marked(block: str) -> str:
    return f"# BEGIN gpurig\n{block}# END gpurig\n" if block else ""


def without_block(text: str) -> str:
    return _OUR_BLOCK.sub("", text)
