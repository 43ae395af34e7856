"""The times of a session's kernels, as a trace for chrome://tracing or Perfetto."""

import contextlib
import os
import threading
import time
from typing import Any, TypeAlias

from .errors import FileError

Step: TypeAlias = tuple[str, str, str, float, int, int]


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._origin = time.perf_counter()
        self._name = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_ns // 10**6 % 1000:03}"
        self._events: list[dict[str, Any]] = []

    def add(self, name: str, start: float, steps: list[Step]) -> None:
        """Record what began at this `perf_counter` and has just ended, with the kernels that it ran."""
        self._event("Session", name, start, time.perf_counter() - start, {})
        for kernel, node, shapes, seconds, flops, size in steps:
            details = {"op_name": kernel, "shapes": shapes, "flops": flops, "bytes": size}
            self._event(
                "Node", f"{node}_kernel_time", start, seconds, details | {"provider": "CPUExecutionProvider"}
            )
            start += seconds

    def _event(self, category: str, name: str, start: float, seconds: float, details: dict[str, Any]) -> None:
        # Rounding both ends keeps neighbours from overlapping.
        begin, end = (round(1e6 * (moment - self._origin)) for moment in (start, start + seconds))
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        self._events.append(
            {"cat": category, "name": name, "ph": "X", "ts": begin, "dur": end - begin, "args": details}
            | place
        )

    def write(self) -> str:
        """Returns the name of the file, which is never one that was there before."""
        import json
        from pathlib import Path

        path, number = Path(f"{self._name}.json"), 0
        while True:
            try:
                with path.open("x", encoding="utf-8") as file:
                    json.dump(self._events, file)
                return str(path)
            except FileExistsError:
                path = Path(f"{self._name}_{(number := number + 1)}.json")
            except (OSError, KeyboardInterrupt) as error:
                with contextlib.suppress(OSError):
                    path.unlink()
                if isinstance(error, KeyboardInterrupt):
                    raise
                raise FileError(f"cannot write {path}: {error.strerror}") from error
