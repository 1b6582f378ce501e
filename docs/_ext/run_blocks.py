"""A Sphinx extension that runs each page's Python blocks in order, and shows what they print and draw."""

import base64
import contextlib
import io
import tempfile
import traceback
import warnings
from typing import Any

import matplotlib.pyplot as plt
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util import logging

# Drawn at twice the size at which they are shown, for sharp screens.
_DRAWN_DPI, _SHOWN_DPI = 180, 90


def setup(app: Sphinx) -> dict:
    plt.switch_backend("Agg")
    # Before Sphinx collects the page's images.
    app.connect("doctree-read", _run_page, priority=100)
    return {"parallel_read_safe": False}


def _run_page(app: Sphinx, page: nodes.document) -> None:
    blocks = [block for block in page.findall(nodes.literal_block) if block.get("language") == "python"]
    namespace = {"__name__": "__main__", "print": _print_apart}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for block in blocks:
            try:
                results = _run(block.astext(), namespace)
            except Exception:
                logging.getLogger(__name__).warning(traceback.format_exc(), location=block)
                return
            finally:
                plt.close("all")
            block.parent.insert(block.parent.index(block) + 1, results)


def _print_apart(*values: object, **options: Any) -> None:
    """With a blank line after, so that two tables do not run together."""
    print(*values, **{"end": "\n\n"} | options)


def _run(code: str, namespace: dict) -> list[nodes.Element]:
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(action="error"):
        exec(code, namespace)
        pictures = [_picture(plt.figure(number)) for number in plt.get_fignums()]
    text = printed.getvalue().rstrip()
    return [nodes.literal_block(text, text, language="text", classes=["output"]), *pictures] if text else pictures


def _picture(figure: plt.Figure) -> nodes.Element:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DRAWN_DPI)
    labels = [label for ax in figure.axes for label in (ax.get_title(), ax.get_ylabel(), ax.get_xlabel()) if label]
    image = nodes.image(
        uri=f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}",
        alt=f"A plot: {'; '.join(labels)}",
        width=f"{figure.get_figwidth() * _SHOWN_DPI:.0f}px",
    )
    return nodes.paragraph("", "", image)
