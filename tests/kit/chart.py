#!/usr/bin/env python3
"""Draws docs/performance.svg from the file that `bench.py --bin /usr --bin BIN --json FILE` wrote."""

import argparse
import json
from html import escape
from pathlib import Path

MEASURES = [
    "sbatch to first instruction (ms)",
    "srun, own allocation (ms)",
    "array tasks run, 16 slots (/s)",
    "separate jobs submitted and run (/s)",
]
COLUMNS = [("floor", "#9aa0a6"), ("Slurm", "#d9822b"), ("Slalom", "#2b6cb0")]
PANEL_WIDTH, PANEL_HEIGHT, LONGEST_BAR = 380, 110, 250


def panel(measure: str, values: list[float]) -> list[str]:
    """A title and three bars, to the scale of the longest."""
    better = "less" if measure.endswith("(ms)") else "more"
    parts = [f'<text y="14"><tspan font-weight="bold">{escape(measure)}</tspan>, {better} is better</text>']
    for row, ((name, colour), value) in enumerate(zip(COLUMNS, values, strict=True)):
        top, length = 26 + 22 * row, max(1.0, LONGEST_BAR * value / max(values))
        label = f"{value:.1f}" if value < 100 else f"{value:,.0f}"
        parts += [
            f'<text y="{top + 13}">{name}</text>',
            f'<rect x="55" y="{top}" width="{length:.1f}" height="17" fill="{colour}"/>',
            f'<text x="{length + 61:.1f}" y="{top + 13}">{label}</text>',
        ]
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    columns = list(json.loads(parser.parse_args().file.read_text()).values())
    size = f'width="{2 * PANEL_WIDTH + 20}" height="{2 * PANEL_HEIGHT + 10}"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">']
    lines.append(f'<rect {size} fill="white"/>')
    for place, measure in enumerate(MEASURES):
        lines.append(f'<g transform="translate({15 + place % 2 * PANEL_WIDTH} {12 + place // 2 * PANEL_HEIGHT})">')
        lines += [*panel(measure, [column[measure] for column in columns]), "</g>"]
    (Path(__file__).resolve().parents[2] / "docs/performance.svg").write_text("\n".join([*lines, "</svg>\n"]))


if __name__ == "__main__":
    main()
