"""Draws the ratios in the rows that compare.py has printed, wherever they stand in a Markdown file.

    chart.py docs/performance.md docs/speed.svg

Needs matplotlib.
"""

import argparse
import re
from pathlib import Path

from matplotlib import pyplot

ROW = re.compile(r"^\| (\S+) \| ((?:pp|tg|b)\d\S*) \| (\d+) \|.* ([\d.]+)x \| [\d.]+x \|$", re.M)
PANELS = {"Prompts": "pp", "Decoding": "tg", "Batched decoding": "b"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()

    rows = ROW.findall(args.table.read_text(encoding="utf-8"))
    if not rows:
        raise SystemExit(f"{args.table} has no rows from compare.py")
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "quern", "font.size": 8})
    figure, panels = pyplot.subplots(1, len(PANELS), figsize=(13, 5), layout="constrained")
    figure.suptitle("Quern's speed over the fastest peer's")
    for panel, (title, start) in zip(panels, PANELS.items(), strict=True):
        ratios = {
            f"{model} {test} -t {threads}": float(ratio)
            for model, test, threads, ratio in rows
            if test.startswith(start)
        }
        colours = ["#3b7dd8" if ratio >= 1 else "#d8703b" for ratio in ratios.values()]
        panel.bar_label(panel.barh(list(ratios), list(ratios.values()), color=colours), fmt="%.2f", padding=2)
        panel.axvline(1, color="black", linewidth=0.6)
        panel.margins(x=0.2, y=0.01)
        panel.invert_yaxis()
        panel.set_title(title)
    figure.savefig(args.picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
