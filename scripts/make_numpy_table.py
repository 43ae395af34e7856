"""Rewrites the end of docs/numpy.md from the expressions that the tests compare with NumPy and SciPy."""

import itertools
import pkgutil
import re
import sys
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "numpy.md"
SCIPY = "distance|fft|fftpack|integrate|interpolate|linalg|ndimage|signal|spatial|special|stats"
HEADING = "## What is covered\n"


def covered() -> dict[str, Any]:
    sys.path.append(str(ROOT / "tests"))
    from export import numpy_expressions as listed
    from export.scipy_expressions import EXPRESSIONS

    groups = listed.OF_ANY_TYPE, listed.OF_NUMBERS, listed.OF_MATRICES, listed.OF_OTHER_ARRAYS, listed.SPECIAL
    text = " ".join(itertools.chain(*groups))
    names = {name.replace("np.", "numpy.") for name in re.findall(r"\b((?:np|scipy)\.[\w.]+)[(\[]", text)}
    for module, name in re.findall(rf"(?<![\w.])({SCIPY})\.(\w+)", " ".join(EXPRESSIONS)):
        names.add(f"scipy.{'spatial.' * (module == 'distance')}{module}.{name}")
    found = {name: pkgutil.resolve_name(name) for name in names}
    found = {
        name: value
        for name, value in found.items()
        if not isinstance(getattr(value, "__self__", 0), np.ufunc)
    }
    ufuncs = {name: each for name, each in vars(np).items() if isinstance(each, np.ufunc) and name != "isnat"}
    return found | {f"numpy.{name}": each for name, each in ufuncs.items()}


def rows(names: list[str]) -> str:
    by_module: dict[str, list[str]] = {}
    for name in sorted(names):
        module, _, function = name.rpartition(".")
        by_module.setdefault(module, []).append(function)
    return "".join(
        textwrap.fill(f"- **{module}**: {', '.join(functions)}", 116, subsequent_indent="  ") + "\n"
        for module, functions in sorted(by_module.items())
    )


def updated(page: str) -> str:
    found = covered()
    known = set(map(id, found.values()))
    others = [
        f"{module.__name__}.{name}"
        for module in (np, np.linalg, np.fft)
        for name in module.__all__
        if isinstance(getattr(module, name), type(np.sum)) and id(getattr(module, name)) not in known
    ]
    introduction = (
        "\nEach is tested against its library, and has the array method of its name if there is one.\n"
        "More of SciPy works, since its Python code is traced as yours is.\n\n"
    )
    rest = (
        "\nNumPy's other functions of arrays work on constants, and most are refused for traced values:\n\n"
    )
    return page.partition(HEADING)[0] + HEADING + introduction + rows(list(found)) + rest + rows(others)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
