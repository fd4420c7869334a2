"""Draws the race as SVG: python3 bench/chart.py target/bench.json > race.svg"""

import argparse
import json
from html import escape
from pathlib import Path
from typing import Any

PANELS = {
    "catch-up": "Catch-up (more is better)",
    "commit to visible, p50": "Commit to visible, p50 (less is better)",
    "commit to visible, p99": "Commit to visible, p99 (less is better)",
    "peak memory": "Peak memory (less is better)",
}
WIDTH, PANEL_HEIGHT, BAR_LEFT, BAR_WIDTH = 720, 84, 200, 380


def panel(title: str, figure: dict[str, Any], top: int) -> str:
    bars = [("Foldline", figure["value"], "#0969da"), (figure["baseline"], figure["baseline_value"], "#8c959f")]
    longest = max(value for _, value, _ in bars)
    parts = [f'<text x="16" y="{top}" font-weight="bold">{title}</text>']
    for place, (name, value, colour) in enumerate(bars):
        y, width = top + 10 + 24 * place, BAR_WIDTH * value / longest
        label = f"{value:,.{0 if value >= 100 else 1}f} {figure['unit']}"
        parts += [
            f'<text x="16" y="{y + 14}">{escape(name)}</text>',
            f'<rect x="{BAR_LEFT}" y="{y}" width="{width:.1f}" height="18" fill="{colour}"/>',
            f'<text x="{BAR_LEFT + width + 8:.1f}" y="{y + 14}">{escape(label)}</text>',
        ]
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="the results of a run that had the race in it")
    path = parser.parse_args().json
    race = {figure["name"]: figure for figure in json.loads(path.read_text())["measures"].get("race", [])}
    if not PANELS.keys() <= race.keys():
        parser.error(f"{path} holds no finished race")
    height = 16 + PANEL_HEIGHT * len(PANELS)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img">')
    print("<title>Foldline against Debezium and Kafka Streams</title>")
    print(f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>')
    print('<g font-family="sans-serif" font-size="13" fill="#1f2328">')
    for place, (name, title) in enumerate(PANELS.items()):
        print(panel(title, race[name], 28 + PANEL_HEIGHT * place))
    print("</g>\n</svg>")


if __name__ == "__main__":
    main()
