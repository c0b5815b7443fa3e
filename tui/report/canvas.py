"""Matplotlib, set up once for every figure."""

import io
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666", "#000000")

matplotlib.rcParams.update(
    {
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 10,
        "font.size": 9,
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
        # Text stays text: the viewer's fonts draw any alphabet, and a $ in a label is no formula.
        "svg.fonttype": "none",
        "text.parse_math": False,
        "svg.hashsalt": "nas1d",
    }
)


def new_figure(width: float = 6.4, height: float = 3.4) -> Figure:
    return Figure((width, height), layout="constrained")


def new_axes(across: str, up: str, height: float = 3.4) -> Axes:
    return new_figure(height=height).add_subplot(xlabel=across, ylabel=up)


def as_svg(drawn: Axes | Figure) -> str:
    figure, text = drawn.get_figure(root=True), io.StringIO()
    assert figure is not None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()
