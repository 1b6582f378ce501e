"""An estimate and its band, beside those from the study alone."""

from typing import Any, NamedTuple

from borrowfit._estimator import interval_quantile
from borrowfit._results.limits import Averages, limits_of

from ._axes import add_key, plain

BORROWING, ALONE = "with external information", "study alone"
INTERNAL: dict[str, Any] = {"color": "0.35", "linestyle": "--", "linewidth": 1.2}
BAND: dict[str, Any] = {"alpha": 0.22, "linewidth": 0}


class Band(NamedTuple):
    estimate: Any
    lower: Any = None
    upper: Any = None


def band_of_averages(model: Any, averages: Averages, level: float) -> Band:
    quantile = interval_quantile(level, model._design_freedom())
    return Band(averages.means, *limits_of(averages, model._link_of_averages(), quantile))


def curve_name(label: str | None, varied: str, borrows: bool) -> str:
    """For the legend. `varied` says what sets this curve apart from the model's others."""
    return plain(", ".join(filter(None, [label, varied])) or (BORROWING if borrows else "estimate"))


def draw_curves(ax: Any, x: Any, name: str, fit: Band, alone: Band | None, several: bool, steps: bool = False) -> Any:
    """Return the colour. Among `several`, the study's own band is an outline, since so many shades would blur."""
    style, step = ({"drawstyle": "steps-post"}, "post") if steps else ({}, None)
    colour = ax.plot(x, fit.estimate, label=name, **style)[0].get_color()
    if fit.lower is not None:
        ax.fill_between(x, fit.lower, fit.upper, step=step, color=colour, **BAND)
    if alone is not None:
        ax.plot(x, alone.estimate, **INTERNAL | style | ({"color": colour} if several else {}))
        if alone.lower is not None:
            outline = {"facecolor": "none", "edgecolor": colour, "linestyle": ":", "linewidth": 0.7}
            shade = {"facecolor": (0, 0, 0, 0.06), "edgecolor": "0.55", "linestyle": ":", "linewidth": 0.7}
            ax.fill_between(x, alone.lower, alone.upper, step=step, zorder=0.5, **outline if several else shade)
    return colour


def draw_dots(ax: Any, x: Any, name: str, fit: Band, alone: Band | None, several: bool, apart: float) -> None:
    """For levels. The study's own stand `apart` to the right."""
    colour = ax.plot(x, fit.estimate, "o", label=name)[0].get_color()
    if fit.lower is not None:
        ax.vlines(x, fit.lower, fit.upper, color=colour)
    if alone is not None:
        colour = colour if several else INTERNAL["color"]
        ax.plot(x + apart, alone.estimate, "o", color=colour, markerfacecolor="white")
        if alone.lower is not None:
            ax.vlines(x + apart, alone.lower, alone.upper, color=colour, linewidth=1, zorder=1)


def key_alone(ax: Any, dots: bool = False) -> None:
    add_key(ax, ALONE, INTERNAL | ({"linestyle": "", "marker": "o", "markerfacecolor": "white"} if dots else {}))
