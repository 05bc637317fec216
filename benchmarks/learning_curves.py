"""Draw the results of `gold --results FILE` as one learning curve for each task.

A curve is the mean of the task's data sets. This module needs matplotlib.
"""

from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

import numpy as np
import srsly
from matplotlib.figure import Figure

from .report import print_table

# The line of each stage: its label, colour and style.
LINES = {
    "pipeline": ("pipeline", "#0072b2", "o-"),
    "end model": ("model-best", "#56b4e9", "s-"),
    "gold alone": ("gold alone", "#d55e00", "^--"),
    "SetFit": ("SetFit", "#cc79a7", "v--"),
    "rules": ("rules (label model)", "#777777", "x:"),
}
METRICS = {"spans": "Entity F1", "classes": "Accuracy"}
REFERENCE_AMOUNT = 200

type Curves = dict[str, dict[int, dict[str, float]]]  # by stage, amount of gold and data set


def average_draws(results: list[dict]) -> Curves:
    values = defaultdict(list)
    for result in results:
        for stage in LINES.keys() & result["scores"]:
            values[stage, result["amount"], result["set"]].append(result["scores"][stage])
    curves: Curves = defaultdict(lambda: defaultdict(dict))
    for (stage, amount, name), scores in sorted(values.items()):
        curves[stage][amount][name] = float(np.mean(scores))
    return curves


def average_sets(curve: dict[int, dict[str, float]], set_count: int) -> dict[int, float]:
    """Return the mean for each amount of gold that was run on all sets."""
    return {key: np.mean([*row.values()]) for key, row in curve.items() if len(row) == set_count}


def estimate_matching_amount(means: dict[str, dict[int, float]]) -> str:
    """Return the gold that gold alone needs to match the pipeline, interpolated in log scale."""
    target, curve = means["pipeline"][REFERENCE_AMOUNT], means["gold alone"]
    if target > max(curve.values()):
        return f"more than {max(curve):,}"
    scores = np.maximum.accumulate([*curve.values()])
    return f"about {np.exp(np.interp(target, scores, np.log([*curve]))):,.0f}"


def draw_curves(means: dict[str, dict[int, float]], title: str, metric: str, path: Path) -> None:
    figure = Figure((6.4, 3.6), layout="constrained")
    axes, amounts = figure.subplots(), list(means["pipeline"])
    for stage, (label, colour, style) in LINES.items():
        if curve := {key: x for key, x in means.get(stage, {}).items() if key in amounts}:
            axes.plot([*map(amounts.index, curve)], [*curve.values()], style, c=colour, label=label)
    axes.set_xticks(range(len(amounts)), [f"{amount:,}" for amount in amounts])
    axes.set(xlabel="Gold sentences", ylabel=metric, title=title)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--output", type=Path, default=Path("docs/explanation"))
    arguments = parser.parse_args()
    for task, metric in METRICS.items():
        results = [x for x in srsly.read_jsonl(arguments.results) if x["task"] == task]
        if not (names := sorted({result["set"] for result in results})):
            continue
        curves = average_draws(results)
        rows = {
            f"{amount:,} gold: {LINES[stage][0]}": curves[stage][amount]
            for amount in curves["pipeline"]
            for stage in LINES
            if amount in curves[stage]
        }
        print_table(rows, mean=True)
        means = {stage: average_sets(curve, len(names)) for stage, curve in curves.items()}
        path = arguments.output / f"learning-curve-{task}.png"
        draw_curves(means, ", ".join(names), metric, path)
        if means["gold alone"] and REFERENCE_AMOUNT in means["pipeline"]:
            amount = estimate_matching_amount(means)
            print(f"\nGold alone matches the pipeline's {REFERENCE_AMOUNT} with {amount}.")


if __name__ == "__main__":
    main()
