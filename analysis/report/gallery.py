"""Figures on their way into the page, and into files beside it."""

import base64
import io
import re

from matplotlib.figure import Figure

FILE_FORMATS = ("png", "pdf")


class Gallery:
    def __init__(self, file_format: str | None) -> None:
        self._format = file_format
        self.files: dict[str, bytes] = {}

    def add(self, figure: Figure | None, name: str) -> str | None:
        """The figure as a `data:` address. As an image, an SVG can run nothing, whatever its text holds."""
        if figure is None:
            return None
        svg = _saved(figure, "svg")
        if self._format:
            figure.set_layout_engine("none")  # the first drawing placed everything
            stem = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:100]
            self.files[f"{len(self.files) + 1:02}-{stem}.{self._format}"] = _saved(figure, self._format)
        return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _saved(figure: Figure, form: str) -> bytes:
    out = io.BytesIO()
    figure.savefig(out, format=form, metadata={"Date": None} if form == "svg" else None)
    return out.getvalue()
