"""The methods of `Model` that show it."""

from __future__ import annotations

import html
import os

from . import _native


class Viewing:
    _native: _native.Model

    def draw(self, path: str | os.PathLike[str]) -> None:
        """Write a picture, in the format of the path's extension: .svg, .html or .dot."""
        self._native.draw(path)

    def to_svg(self) -> str:
        """A picture of the model, its subgraphs and its functions, with the shape of each value."""
        return self._native.to_svg()

    def to_html(self) -> str:
        """The picture in a web page that can pan, zoom and search it, and needs no other file."""
        return self._native.to_html()

    def to_dot(self) -> str:
        """The picture in the language of Graphviz."""
        return self._native.to_dot()

    def __str__(self) -> str:
        return self._native.to_text()

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and keys apart from the notebook's.
        style = "width: 100%; height: 600px; border: 1px solid #d5d9df"
        page = html.escape(self.to_html())
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def _repr_svg_(self) -> str:
        return self.to_svg()
