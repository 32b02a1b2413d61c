"""Formats a run as one HTML page, with its plots embedded so that it needs no other file."""

import base64
import io
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib import rc_context
from matplotlib.figure import Figure

from gpurig.bench.cases import CPU, MILLISECONDS, CaseResult, Run
from gpurig.bench.compare import pairs, slowdown
from gpurig.findings import Finding
from gpurig.frameworks import FRAMEWORKS

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .25rem .6rem; border-bottom: 1px solid #ddd }
td { overflow-wrap: break-word; vertical-align: top }
.figures td:is(:nth-child(3), :nth-child(4), :nth-child(5)) { white-space: nowrap }
img { max-width: 100% }
.banner, .warning { background: #fff3cd; padding: .5rem .8rem }
.error { background: #f8d7da; padding: .5rem .8rem }
"""
_COLOURS = {True: "#8a8f98", False: "#2a7ab0"}  # Grey for the CPU, and blue for a GPU.
_MOST_BARS = 60
_LONGEST_LABEL = 70


def as_page(run: Run, earlier: Run | None, findings: Sequence[Finding]) -> str:
    groups = defaultdict(list)
    for result in run.outcomes:
        groups[result.case.workload].append(result)
    compared = pairs(earlier, run) if earlier else ()
    changes = {new.case.label: slowdown(old, new) for old, new in compared if new.status == "ok"}
    versions = [
        (name, run.hardware.get(name))
        for name in ("python", *(it.name for it in FRAMEWORKS), "cuda")
    ]
    about = [("target", run.target), ("started", run.started), ("machine", run.machine)]
    about += [(name, it) for name, it in [*versions, ("lock", run.lock_sha256)] if it]
    parts = ["<h1>gpurig bench</h1>"]
    if run.is_cpu_only:
        parts.append('<p class="banner">CPU run: no figure here is from a GPU.</p>')
    parts.append(f"<table>{_rows(about)}</table>")
    parts += [f'<p class="{it.severity}">{escape(it.problem)}</p>' for it in findings]
    for workload, results in groups.items():
        parts.append(f"<h2>{escape(workload)}</h2>")
        for unit in dict.fromkeys(result.unit for result in results if result.samples):
            parts.append(_plot([it for it in results if it.unit == unit and it.samples]))
        parts.append(_table(results, changes))
    head = f'<meta charset="utf-8"><title>gpurig bench</title><style>{_STYLE}</style>'
    return f'<!DOCTYPE html>\n<html lang="en">{head}\n' + "\n".join(parts) + "\n</html>\n"


def _rows(rows: Iterable[Iterable[str]], cell: str = "td") -> str:
    return "".join(
        "<tr>" + "".join(f"<{cell}>{escape(it)}</{cell}>" for it in row) + "</tr>" for row in rows
    )


def _table(results: Sequence[CaseResult], changes: dict[str, float]) -> str:
    heading = [
        "device",
        "case",
        "median",
        "spread",
        "time against earlier" if changes else "",
        "notes",
    ]
    rows = [
        [
            *(it.case.device, it.case.variant),
            f"{it.median:.4g} {it.unit}" if it.samples else it.status,
            f"{it.spread:.1%}" if it.samples else "",
            f"{changes[it.case.label]:+.0%}" if it.case.label in changes else "",
            it.error or "; ".join(f"{name}: {value}" for name, value in it.details.items()),
        ]
        for it in results
    ]
    return f'<table class="figures">{_rows([heading], "th")}{_rows(rows)}</table>'


def _plot(results: Sequence[CaseResult]) -> str:
    """Return a bar chart of medians, each with a line from the lowest sample to the highest."""
    shown, unit = results[:_MOST_BARS], results[0].unit
    figure = Figure(figsize=(9, 0.9 + 0.28 * len(shown)), layout="constrained")
    axes, places = figure.subplots(), range(len(shown))
    colours = [_COLOURS[it.case.device == CPU] for it in shown]
    axes.barh(places, [it.median or 0 for it in shown], color=colours)
    lows, highs = ([end(it.samples) for it in shown] for end in (min, max))
    axes.hlines(places, lows, highs, color="black", linewidth=1)
    labels = [f"{it.case.device}, {it.case.variant}"[:_LONGEST_LABEL] for it in shown]
    axes.set_yticks(places, labels, parse_math=False)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    caption = f"{unit}, {'lower' if unit == MILLISECONDS else 'higher'} is better"
    axes.set_xlabel(caption + (f" (the first {_MOST_BARS})" if results[_MOST_BARS:] else ""))
    picture = io.BytesIO()
    # The browser draws the text, since matplotlib's own font lacks many scripts.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return f'<img alt="Medians in {escape(caption)}" src="{source}">'
