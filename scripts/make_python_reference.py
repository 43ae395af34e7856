"""Write docs/python-reference.md from the signatures and docstrings in python/sardonyx.

It parses the source, so it needs no build, and annotations appear as they are written.
"""

import ast
import functools
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "python-reference.md"
MODULES = ["sardonyx", "sardonyx.backend", "sardonyx.dask"]
INTRODUCTION = """\
# Python reference

<!-- scripts/make_python_reference.py writes this page from the docstrings. -->

The public names of the package, in alphabetical order. [Python](python.md) and the [tutorial](tutorial.md)
show how to use them."""

# A definition, with the name of the module that holds it.
Definition = tuple[str, ast.stmt]


def source_file(module: str) -> Path:
    """The extension module is read from its stub."""
    stem = ROOT.joinpath("python", *module.split("."))
    return next(
        filter(Path.exists, [stem / "__init__.py", stem.with_suffix(".pyi"), stem.with_suffix(".py")])
    )


@functools.cache
def statements(module: str) -> list[ast.stmt]:
    return ast.parse(source_file(module).read_text("utf-8")).body


def defined_name(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return ""


def find(module: str, name: str) -> Definition | None:
    """Follow relative imports to the definition of a name. None if it is a module, or is from elsewhere."""
    if name.startswith("_native."):
        return find("sardonyx._native", name.removeprefix("_native."))
    package = module if source_file(module).stem == "__init__" else module.rpartition(".")[0]
    for node in reversed(statements(module)):
        if defined_name(node) == name:
            return module, node
        if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return find(f"{package}.{node.module}", alias.name)
    return None


def exports(module: str) -> list[str]:
    [names] = (node.value for node in statements(module) if defined_name(node) == "__all__")
    return [name for name in ast.literal_eval(names) if f"{module}.{name}" not in MODULES]


def signature(function: ast.FunctionDef, name: str) -> str:
    parameters = re.sub(r"^(self|cls)\b(, /)?(, )?", "", ast.unparse(function.args)).replace("=", " = ")
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    return f"{name}({parameters}){'' if function.name == '__init__' else returns}"


def members(module: str, cls: ast.ClassDef) -> dict[str, tuple[str, str]]:
    """The declaration and docstring of each public member, with those inherited from private classes."""
    found: dict[str, tuple[str, str]] = {}
    for node, following in itertools.pairwise([*cls.body, None]):
        name = defined_name(node)
        if not name or (name.startswith("_") and name not in ("__init__", "__call__")):
            continue
        if not isinstance(node, ast.FunctionDef):
            is_documented = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            found[name] = ast.unparse(node), inspect.cleandoc(following.value.value) if is_documented else ""
            continue
        decorators = " ".join(map(ast.unparse, node.decorator_list))
        # A constructor that takes an object of the extension module is not for users.
        if ".setter" in decorators or (name == "__init__" and "_native." in ast.unparse(node.args)):
            continue
        if "property" in decorators:
            declaration = f"{name}: {ast.unparse(node.returns)}"
        else:
            declaration = signature(node, cls.name if name == "__init__" else name)
        found[name] = declaration, ast.get_docstring(node) or ""
    for base in map(ast.unparse, cls.bases):
        if base not in exports("sardonyx") and (inherited := find(module, base)):
            found |= {name: entry for name, entry in members(*inherited).items() if name not in found}
    return found


def paragraphs(name: str, module: str, node: ast.stmt) -> Iterator[str]:
    """The reference entry of one exported name."""
    yield f"### {name}"
    if isinstance(node, ast.FunctionDef):
        yield f"`{signature(node, name)}`"
        yield ast.get_docstring(node) or ""
    elif isinstance(node, ast.ClassDef):
        bases = [
            base
            for base in map(ast.unparse, node.bases)
            if base in exports("sardonyx") or not find(module, base)
        ]
        yield f"`class {name}({', '.join(bases)})`" if bases else f"`class {name}`"
        yield ast.get_docstring(node) or ""
        yield "\n".join(
            f"- `{declaration}`" + ("\\\n" + textwrap.indent(text, "  ") if text else "")
            for declaration, text in members(module, node).values()
        )
    else:
        yield f"`{ast.unparse(node)}`"


def reference() -> str:
    parts = [INTRODUCTION]
    for module in MODULES:
        parts.append(f"## {module}")
        for name in sorted(exports(module), key=lambda name: (name.lower(), name)):
            definition = find(module, name)
            if definition is None:
                raise LookupError(f"{module}.{name} is in __all__, but its definition was not found")
            parts += paragraphs(name, *definition)
    return "\n\n".join(filter(None, parts)).replace("_native.", "") + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
