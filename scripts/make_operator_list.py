"""Rewrite the list at the end of docs/operators.md from the installed build of sardonyx."""

import itertools
from pathlib import Path

import sardonyx

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
MARK = "<!-- scripts/make_operator_list.py writes the rest of this page. -->\n"


def updated(page: str) -> str:
    lines = []
    for domain, operators in itertools.groupby(sardonyx.ops(), lambda operator: operator.domain):
        lines += ["", f"### {domain or 'ai.onnx'}", "", "| Operator | Versions |", "|---|---|"]
        lines += [f"| {each.name} | {', '.join(map(str, each.versions))} |" for each in operators]
    return page[: page.index(MARK)] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
