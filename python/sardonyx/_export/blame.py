"""Source locations for export errors: finds the user's own line in a traceback."""

import linecache
import re
import sys
import sysconfig
from collections.abc import Iterable

from ..errors import Error, ExportError
from .graph import Refusal

_STANDARD = sysconfig.get_path("stdlib")
# Avoids pathlib, which takes as long to import as a small function takes to export.
_OURS = sys.modules["sardonyx"].__path__[0]
_FRAMEWORKS = re.compile(r"[/\\](numpy|scipy|jax|jaxlib|sklearn|flax|equinox)[/\\]")


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_standard(file: str) -> bool:
    return file.startswith("<frozen") or (file.startswith(_STANDARD) and not is_installed(file))


def is_framework(file: str) -> bool:
    return file.startswith(_OURS) or (is_installed(file) and bool(_FRAMEWORKS.search(file)))


def located(error: BaseException, lines: Iterable[tuple[str, int]]) -> ExportError:
    """Add the user's source line to an error. `lines` holds (file, line) frames, innermost first."""
    candidates = [line for line in lines if not is_standard(line[0]) and not is_framework(line[0])]
    what, *rest = (str(error) or "it failed").split("\n")
    if not isinstance(error, Refusal | Error):
        what = f"{type(error).__name__}: {what}"
    for file, number in sorted(candidates, key=lambda line: is_installed(line[0]))[:1]:
        source = linecache.getline(file, number).strip()
        rest = [f"  at {file}:{number}", *([f"    {source}"] if source else []), *rest]
    return ExportError("\n".join([what, *rest]))


def raised_at(error: BaseException) -> list[tuple[str, int]]:
    lines, link = [], error.__traceback__
    while link:
        lines.append((link.tb_frame.f_code.co_filename, link.tb_lineno))
        link = link.tb_next
    return lines[::-1]
