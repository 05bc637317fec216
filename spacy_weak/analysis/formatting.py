"""Text tables for a terminal, and HTML templates for a notebook."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, Template
from wasabi import table

from ..task import TaskView

_METRICS = "precision", "recall", "f1"
_SOURCE_HEADER = (
    *("Source", "Label", "Votes", "Coverage", "Overlap", "Conflict"),
    *("Only it", "Accepted", "Reliability", "Weight"),
)


@cache
def load_template(name: str) -> Template:
    """Load a file of the directory `templates`, with autoescaping."""
    return Environment(
        loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    ).get_template(name)


def format_percent(fraction: float | None, signed: bool = False) -> str:
    """Format a fraction as a percentage with one decimal, and None as an empty string."""
    return "" if fraction is None else f"{100 * fraction:{'+' if signed else ''}.1f}"


def format_interval(interval: Sequence[float] | None) -> str:
    """Format two fractions as the suffix " (low-high)" in percent, and None as an empty string."""
    return f" ({100 * interval[0]:.0f}-{100 * interval[1]:.0f})" if interval else ""


def format_table(header: Sequence[str], rows: list[list[str]], text_columns: int = 1) -> str:
    """Format a table whose first `text_columns` are left-aligned, and the others right-aligned."""
    aligns: Any = ["l"] * text_columns + ["r"] * (len(header) - text_columns)
    return table(rows, header=header, divider=True, aligns=aligns, max_col=60, spacing=2)


def format_analysis(data: dict[str, Any], view: TaskView) -> str:
    """Format the result of `Analysis.to_dict` as the output of `spacy weak analyze`."""
    counts = ", ".join(f"{row['decided']:,} {label}" for label, row in data["labels"].items())
    lines = [
        f"{data['docs']:,} documents, {data['tokens']:,} tokens. {data['aggregator']} gives "
        f"{counts}; {data['undecided']:,} undecided.",
        format_table(_SOURCE_HEADER, list(_iter_source_rows(data)), text_columns=2),
        *([_format_gold_table(data, view.score_levels)] if data["gold"] else []),
        _format_label_table(data),
        *(f"- {finding['text']}" for finding in data["findings"]),
    ]
    return "\n".join(lines)


def _iter_source_rows(data: dict[str, Any]) -> Iterator[list[str]]:
    for source in data["sources"]:
        labels = source["labels"]
        total = [] if len(labels) == 1 else [("all" if labels else "", source)]
        for index, (label, row) in enumerate([*total, *labels.items()]):
            interval = format_interval(row["reliability_interval"])
            yield [
                "" if index else source["source"],
                label,
                f"{row['votes']:,}",
                *(format_percent(row[key]) for key in ("coverage", "overlap", "conflict")),
                f"{row['only']:,}",
                format_percent(row["accepted"]),
                f"{100 * row['reliability']:.0f}{interval}" if interval else "",
                "" if row["weight"] is None else f"{row['weight']:.2f}",
            ]


def _format_gold_table(data: dict[str, Any], levels: Sequence[str]) -> str:
    gold = data["gold"]
    token_header = ["Token P", "Token R", "Token F1"] * (len(levels) - 1)
    header = [f"On {gold['docs']:,} gold documents", "P", "R", "F1", *token_header, "F1 without"]
    scored = [
        ("label model", gold["model"], None),
        ("majority vote", gold["majority"], None),
        *(
            (x["source"], x["gold"], x["without"])
            for x in data["sources"]
            if x["gold"] and x["votes"]
        ),
    ]
    rows = [
        [
            name,
            *(format_percent(scores[level][key]) for level in levels for key in _METRICS),
            format_percent(f1_change, signed=True),
        ]
        for name, scores, f1_change in scored
    ]
    return format_table(header, rows)


def _format_label_table(data: dict[str, Any]) -> str:
    aggregates = {"Model": "model", "Vote": "majority"} if data["gold"] else {}
    score_header = (f"{title} {metric}" for title in aggregates for metric in ("P", "R", "F1"))
    rows = []
    for label, row in data["labels"].items():
        rows.append([label, f"{row['decided']:,}", format_percent(row["coverage"])])
        for name in aggregates.values():
            scores = data["gold"][name]["labels"].get(label, {}).get("entity", {})
            rows[-1] += [format_percent(scores.get(key)) for key in _METRICS]
    return format_table(["Label", "Given", "Coverage", *score_header], rows)
