"""Line charts with intervals."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure

from lmms_eval_tasks.files import atomic_path

Point = tuple[float | str, float | None, Sequence[float] | None]  # x, y, and y's interval
_MAX_LEGEND_CHARACTERS = 48


def line_chart(series: Mapping[str, Sequence[Point]], x_label: str, y_label: str, log_x: bool = False) -> Figure:
    """With text for x, the series are set side by side and not joined."""
    figure = Figure(figsize=(7, 3.6 + 0.1 * len(series)), layout="constrained")
    axes = figure.subplots()
    names = list(dict.fromkeys(x for points in series.values() for x, _, _ in points if isinstance(x, str)))
    colours = colormaps["tab10" if len(series) <= 10 else "tab20"]
    for number, (label, points) in enumerate(series.items()):
        shift = 0.7 * ((number + 0.5) / len(series) - 0.5)
        placed = [
            (names.index(x) + shift if isinstance(x, str) else x, y, ends) for x, y, ends in points if y is not None
        ]
        colour, style = colours(number % colours.N), "o" if names else "o-" if len(placed) < 30 else "-"
        axes.plot(
            [p[0] for p in placed], [p[1] for p in placed], style, color=colour, markersize=4, label=_as_text(label)
        )
        bars = [(x, *ends) for x, _, ends in placed if ends]
        axes.vlines(
            [bar[0] for bar in bars], [bar[1] for bar in bars], [bar[2] for bar in bars], color=colour, alpha=0.6
        )
    if names:
        axes.set_xticks(range(len(names)), [_as_text(name) for name in names])
    if log_x:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    return figure


def _as_text(label: str) -> str:
    # matplotlib reads $...$ as mathematics, and leaves a label that starts with _ out of the legend.
    return " " + label[:_MAX_LEGEND_CHARACTERS].replace("$", r"\$")


def save_chart(figure: Figure, path: Path) -> None:
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format="png", dpi=130)


def chart_uri(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
