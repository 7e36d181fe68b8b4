"""Small pictures, laid out in one Matplotlib figure or each drawn alone for a page."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from sosdsl.arrays import Floats

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#7f7f2a")
INK, GREY = "#22272e", "#8a939e"
MOST_STATES = 8

_WIDTH, _HEIGHT = 4.3, 3.6  # inches
_MOST_MARKS = 1500
_LARGEST = 1e300
_STYLE: Any = {
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-3, 5),
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "legend.markerscale": 2,
    "text.parse_math": False,  # a $ in a run's name is a dollar
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "sosdsl",
}

type Canvas = Figure | SubFigure


@dataclass(frozen=True)
class Panel:
    description: str
    draw: Callable[[Canvas], None]


@dataclass(frozen=True)
class Gallery:
    title: str
    caption: str
    panels: Sequence[Panel]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def drawable(values: Floats) -> Floats:
    """NaN in place of what is so large that Matplotlib's arithmetic on the axes would overflow."""
    return np.where(abs(values) < _LARGEST, values, np.nan)


def dots(axes: Axes, x: Floats, y: Floats, shade: str, crowd: int = 0, **style: Any) -> None:
    """Marks shrink as their number, or the `crowd` that they are part of, grows. Too many are thinned."""
    crowd = max(crowd, len(x))
    if crowd > _MOST_MARKS:  # at random, since a stride could fall in step with the data
        kept = np.random.default_rng(0).random(len(x)) < _MOST_MARKS / crowd
        x, y = x[kept], y[kept]
    size = 4.2 if crowd <= 100 else 2.8 if crowd <= 500 else 1.8
    axes.plot(drawable(x), drawable(y), "o", color=shade, markersize=size, markeredgewidth=0, **style)


def legend_below(canvas: Canvas, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        # SVG cannot hold control characters.
        labels = ["".join(sign if sign.isprintable() else "?" for sign in label) for label in labels]
        short = [label if len(label) <= 26 else label[:25] + "…" for label in labels]
        across = max(1, min(4, 52 // (max(map(len, short)) + 6)))
        canvas.legend(
            handles, short, loc="outside lower center", ncols=across, columnspacing=1, handlelength=1.5
        )


def compose(panels: Sequence[Panel], across: int = 3, scale: float = 1.0) -> Figure:
    """A figure that pyplot knows of, so that `plt.show()` and notebooks show it."""
    from matplotlib import pyplot

    rows = math.ceil(len(panels) / across)
    across = math.ceil(len(panels) / rows)
    with mpl.rc_context(_STYLE):
        figure = pyplot.figure(figsize=(scale * _WIDTH * across, _HEIGHT * rows), layout="constrained")
        grid = figure.add_gridspec(rows, across)
        for place, panel in enumerate(panels):
            panel.draw(figure.add_subfigure(grid[place]))
    return figure


def as_svg(panel: Panel) -> bytes:
    stream = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure(figsize=(_WIDTH, _HEIGHT), layout="constrained")
        panel.draw(figure)
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)  # or saving would draw twice
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return stream.getvalue()
