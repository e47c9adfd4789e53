"""The look of every figure: sizes for a two-column paper, colours for the colour-blind, and files that repeat."""

import contextlib
import functools
import io
import math
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager, rcsetup
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from lstm_research.reports.render.escaping import code_point, one_line

# The widths of a figure, in inches.
COLUMN_WIDTH = 3.25
PAGE_WIDTH = 6.75
GREY = "#666666"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"
# Okabe and Ito's palette without its faint yellow, then three of Paul Tol's muted colours.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255", "#999933", "#332288")
_MARKERS = "os^DvPX<>ph"
_DASHES = ("-", (0, (4, 1.2)), (0, (5, 1, 1, 1)))
_FONT = "DejaVu Sans"
_SETTINGS: Any = {
    "font.family": _FONT,
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 2.4,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "image.cmap": SEQUENTIAL,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "savefig.dpi": 250,
}


@contextlib.contextmanager
def paper() -> Iterator[None]:
    """Make and save figures inside this. It ignores the user's Matplotlib settings, and leaves them as they were."""
    defaults = {name: value for name, value in mpl.rcParamsDefault.items() if name != "backend"}
    with mpl.rc_context(defaults | _SETTINGS):
        yield


def line(index: int) -> dict[str, Any]:
    """The `color`, `marker` and `linestyle` of the model at this place in a study. All three tell it apart."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index % len(_DASHES)],
    }


def panels(count: int = 1, across: int = 3, height: float = 2.1, extra: float = 0) -> tuple[Figure, list[Axes]]:
    """One panel a column wide, or several across the page. Each is `height` inches; `extra` is room for a legend."""
    rows = math.ceil(count / across)
    figure = Figure((COLUMN_WIDTH if count == 1 else PAGE_WIDTH, rows * height + extra), layout="constrained")
    FigureCanvasAgg(figure)
    grid = figure.add_gridspec(rows, math.ceil(count / rows))
    return figure, [figure.add_subplot(grid[place]) for place in range(count)]


def literal(text: object) -> str:
    """Text that Matplotlib shows as typed: `$` starts no formula, and a leading `_` hides no legend entry."""
    shown = "".join(letter if ord(letter) in _glyphs() else code_point(letter) for letter in one_line(text))
    return ("\N{ZERO WIDTH SPACE}" if shown.startswith("_") else "") + shown.replace("$", r"\$")


def files(figure: Figure, name: str) -> dict[str, bytes]:
    """The content of `name.png` and `name.pdf`, by file name. Equal figures give equal bytes."""
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", metadata={"Software": None})
    figure.set_layout_engine(None)  # keeps the layout just made, which is most of the cost
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
    return {f"{name}.png": png.getvalue(), f"{name}.pdf": pdf.getvalue()}


@functools.cache
def _glyphs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont(_FONT)).get_charmap())
