"""A progress bar on standard error."""

from __future__ import annotations

import sys
import time

_WIDTH, _REDRAW_SECONDS = 30, 0.1


class ProgressBar:
    """One line that is redrawn in place. By default it is shown only in a terminal."""

    def __init__(self, shows: bool | None) -> None:
        self.shows = bool(sys.stderr and sys.stderr.isatty()) if shows is None else shows
        self._drawn_at = 0.0

    def draw(self, label: str, done: int, total: int | None, note: str = "") -> None:
        if self.shows and time.monotonic() > self._drawn_at + _REDRAW_SECONDS:
            self._drawn_at = time.monotonic()
            bar = f"{'█' * (_WIDTH * done // total):░<{_WIDTH}} {done}/{total}" if total else done
            print(f"\r{f'{label} {bar} {note}':79}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.shows:
            print(f"\r{'':79}\r", end="", file=sys.stderr, flush=True)
