"""Figures in one style, made without pyplot's global state."""

import io
import warnings

from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, FAINT, ACCENT = "#1f2937", "#c3c9d2", "#d9480f"
SERIES = ("#1c7ed6", ACCENT, "#2b8a3e", "#7048e8", "#c2255c", "#0c8599", "#e8a100", "#495057")


def canvas(width: float, *heights: float) -> tuple[Figure, list[Axes]]:
    """Panels one above another, on one horizontal axis. The sizes are in inches."""
    figure = Figure((width, sum(heights)), dpi=130, layout="constrained")
    panels = list(figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(FAINT)
        axes.tick_params(color=FAINT, labelcolor=INK, labelsize=9)
    return figure, panels


def literal(text: str, longest: int = 60) -> str:
    """A user's text on one line, which Matplotlib will not read as mathematics or as a hidden label."""
    text = " ".join(text.split())
    text = text if len(text) <= longest else f"{text[: longest - 1]}…"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def render(figure: Figure, file_format: str = "png") -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # It shows as a box.
        figure.savefig(content := io.BytesIO(), format=file_format)
    return content.getvalue()
