"""Figures on their way into the page, and into files beside it."""

import base64
import io
import re
from pathlib import Path

from matplotlib.figure import Figure

from qsweep.analysis.output import check_output, write_output

FILE_FORMATS = ("png", "pdf")


class Gallery:
    def __init__(self, folder: Path, file_format: str | None) -> None:
        """With no `file_format`, the figures only go into the page."""
        self._folder, self._format = folder.expanduser(), file_format
        self._files: dict[Path, bytes] = {}

    def check(self, name: str) -> None:
        """Refuses if the figure `name` could take the place of someone's file. Its number is not known yet."""
        for file in self._folder.glob(f"[0-9]*-{_stem(name)}.{self._format}") if self._format else ():
            check_output(file)

    def add(self, figure: Figure | None, name: str) -> str | None:
        """The figure as a `data:` address. As an image, an SVG can run nothing, whatever its text holds."""
        if figure is None:
            return None
        svg = saved(figure, "svg")
        if self._format:
            figure.set_layout_engine("none")  # the first drawing placed everything
            file = self._folder / f"{len(self._files) + 1:02}-{_stem(name)}.{self._format}"
            self._files[file] = saved(figure, self._format)
        return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"

    def write(self) -> None:
        for file, content in self._files.items():
            write_output(file, content)


def _stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:100]


def saved(figure: Figure, form: str) -> bytes:
    out = io.BytesIO()
    figure.savefig(out, format=form, dpi=150, metadata={"Date": None} if form == "svg" else None)
    return out.getvalue()
