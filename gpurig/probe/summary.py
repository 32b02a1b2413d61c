"""Formats the probe's result as lines of text."""

from typing import Any, Dict, Iterator

_GIB = 2**30
_HEALTH = (
    ("driver", "driver {}"),
    ("temperature", "{} C"),
    ("sm_mhz", "{} MHz under load"),
    ("memory_mhz", "memory at {} MHz"),
    ("ecc_uncorrected", "{} uncorrected ECC errors"),
)


def summary_lines(result: Dict[str, Any]) -> Iterator[str]:
    for gpu in result["gpus"]:
        yield _heading(gpu)
        yield from map(_figure_line, gpu["figures"])
    memory = result["host_memory"]
    limit = memory["cgroup_limit"]
    within = f", within a cgroup's limit of {limit / _GIB:.1f}" if limit else ""
    yield f"Host: {memory['available'] / _GIB:.1f} GiB of memory available{within}."


def _heading(gpu: Dict[str, Any]) -> str:
    if "name" not in gpu:
        return f"GPU {gpu['index']}: it did not answer."
    parts = [gpu["name"], f"sm_{gpu['sm']}"]
    parts.append(f"{gpu['memory_free'] / _GIB:.1f} of {gpu['memory_total'] / _GIB:.1f} GiB free")
    parts += [form.format(gpu[name]) for name, form in _HEALTH if name in gpu]
    parts += [f"limited by {reason}" for reason in gpu.get("throttle", ())]
    return (
        f"GPU {gpu['index']}: {', '.join(parts)}. Passed: {', '.join(gpu['passed']) or 'nothing'}."
    )


def _figure_line(figure: Dict[str, Any]) -> str:
    line = f"  {figure['name']:<36}{figure['median']:>9.2f} {figure['unit']:<7}"
    line += f"+/- {figure['spread']:.0%}"
    if figure["share"] is not None:
        line += f", {figure['share']:.0%} of peak"
    if "share_at_clock" in figure:
        line += f", {figure['share_at_clock']:.0%} at this clock"
    return line
