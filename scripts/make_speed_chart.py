"""Draws docs/speed.svg from the first table of docs/performance.md."""

import math
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
PEERS = {"ONNX Runtime": "#b5482a", "OpenVINO": "#4a7ba6"}
LEFT, PER_DOUBLING, ROW, TOP, WIDTH = 190, 105, 28, 56, 780


def speeds() -> dict[str, list[float]]:
    table = re.findall(r"(?m)(?:^\|.*\n)+", (DOCS / "performance.md").read_text())[0]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    columns = [header.index(f"Against {peer}") for peer in PEERS]
    return {row[0]: [float(row[k][:-1]) for k in columns if row[k].endswith("x")] for row in rows}


def place(speed: float) -> float:
    return round(LEFT + PER_DOUBLING * math.log2(speed), 1)


def chart(rows: dict[str, list[float]]) -> str:
    height = TOP + ROW * len(rows) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif"',
        f'font-size="12"><rect width="{WIDTH}" height="{height}" fill="white"/>',
        '<text x="10" y="20">Times as fast as</text>',
    ]
    for index, (peer, colour) in enumerate(PEERS.items()):
        parts.append(f'<text x="{120 + 105 * index}" y="20" fill="{colour}" font-weight="bold">{peer}</text>')
    for speed in 1, 2, 4, 8, 16:
        parts.append(f'<path d="M{place(speed)} {TOP - 6}V{height - 8}" stroke="#ddd"/>')
        parts.append(f'<text x="{place(speed)}" y="{TOP - 12}" text-anchor="middle">{speed}x</text>')
    for row, (name, own) in enumerate(rows.items()):
        parts.append(f'<text x="10" y="{TOP + ROW * row + 15}">{name}</text>')
        for index, (speed, colour) in enumerate(zip(own, PEERS.values(), strict=False)):
            y, end = TOP + ROW * row + 11 * index + 5, place(speed)
            parts.append(f'<path d="M{LEFT} {y}H{end}" stroke="{colour}" stroke-width="10"/>')
            parts.append(f'<text x="{max(end, LEFT) + 4}" y="{y + 4}" font-size="10">{speed:.2f}</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(chart(speeds()))
