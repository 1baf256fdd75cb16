"""The look that all figures share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from qsweep.sweeps.wording import printable

WIDTH = 10.0  # inches
BEST, BLUE, GREY, INK, PALE = "#d55e00", "#0072b2", "#9aa3ad", "#1f2933", "#f3f5f7"
RANKS = (BEST, BLUE, "#009e73", "#cc79a7", "#56b4e9")  # Okabe and Ito's colours, which colour-blind readers tell apart

RC: dict[Any, Any] = {
    "text.parse_math": False,  # a name with two $ in it stays text
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "qsweep",
    "pdf.fonttype": 42,
} | dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK)
RC |= dict.fromkeys(("xtick.color", "ytick.color"), GREY)


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and saved inside this, whatever the user's own matplotlib settings."""
    with matplotlib.style.context(["default", RC]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser draws the text, with its own fonts
        yield


def blank(height: float) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def label(text: str, most: int = 40) -> str:
    text = printable(text)
    return text if len(text) <= most else text[: most - 1] + "…"


def name_label(name: str, most: int) -> str:
    """A setting's name. `env_kwargs.gravity` is cut from the front, since its end tells it from the others."""
    return label(name if len(name) <= most or "." not in name else f"…{name.rpartition('.')[2]}", most)


def short(number: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(number) < 1e9:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def count_axis(axes: Axes, unit: str) -> None:
    axes.set_xlabel(unit)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda number, _: short(number)))


def log_axis(axes: Axes, which: str) -> None:
    """matplotlib's own labels for a log axis are mathematics, which is switched off."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_formatter(FuncFormatter(lambda number, _: short(number)))
    few = high < 30 * low
    axis.set_minor_formatter(FuncFormatter(lambda n, _: short(n) if few and f"{n:e}"[0] in "25" else ""))
