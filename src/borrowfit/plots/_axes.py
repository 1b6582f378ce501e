"""What the pictures share."""

from typing import Any

INTERNAL: dict[str, Any] = {"color": "0.35", "linestyle": "--", "linewidth": 1.2}
ABOVE = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2, "frameon": False}
GUIDE = {"color": "0.6", "linewidth": 0.8, "zorder": 0}
BAND: dict[str, Any] = {"alpha": 0.2, "linewidth": 0}


def axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Install it with: pip install matplotlib") from error
    return plt.subplots(layout="constrained")[1]


def plain(text: Any) -> str:
    """A user's label, which matplotlib would otherwise read as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")
