"""Nested tuples, lists, dicts and dataclasses, taken apart and put together."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any


@dataclasses.dataclass(frozen=True)
class TreeDef:
    """A pytree's structure, without its leaves. `None` is a tree with no leaves."""

    container: type[Any] | None = None
    keys: tuple[Any, ...] = ()
    children: tuple[TreeDef, ...] = ()

    def paths(self) -> list[tuple[Any, ...]]:
        if self.container is None:
            return [()]
        return [
            (key, *path)
            for key, child in zip(self.keys, self.children, strict=True)
            for path in child.paths()
        ]

    def filled(self, leaves: Iterable[Any]) -> Any:
        return self._filled(iter(leaves))

    def _filled(self, leaves: Iterator[Any]) -> Any:
        if self.container is None:
            return next(leaves)
        values = [child._filled(leaves) for child in self.children]
        if self.container is type(None):
            return None
        if self.container in (tuple, list):
            return self.container(values)
        named = dict(zip(self.keys, values, strict=True))
        return named if self.container is dict else self.container(**named)

    def __str__(self) -> str:
        if self.container is None or self.container is type(None):
            return "None" if self.container else "array"
        parts = zip(self.keys, self.children, strict=True)
        listed = ", ".join(f"{child}" if isinstance(key, int) else f"{key}={child}" for key, child in parts)
        return f"{self.container.__name__}({listed})"


def flatten(tree: Any, is_leaf: Callable[[Any], bool] = lambda _: False) -> tuple[list[Any], TreeDef]:
    container: type[Any] = type(tree)
    if is_leaf(tree):
        return [tree], TreeDef()
    if tree is None:
        parts = {}
    elif isinstance(tree, dict):
        container, parts = dict, tree
    elif isinstance(tree, tuple) and hasattr(tree, "_fields"):
        parts = dict(zip(tree._fields, tree, strict=True))
    elif isinstance(tree, tuple | list):
        container, parts = tuple if isinstance(tree, tuple) else list, dict(enumerate(tree))
    elif dataclasses.is_dataclass(tree):
        parts = {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    else:
        return [tree], TreeDef()
    flat = [flatten(part, is_leaf) for part in parts.values()]
    layout = TreeDef(container, tuple(parts), tuple(layout for _, layout in flat))
    return [leaf for leaves, _ in flat for leaf in leaves], layout


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    leaves, layout = flatten(tree)
    return layout.filled(map(change, leaves))
