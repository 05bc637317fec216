"""Findings: the problems that the statistics and scores reveal, as sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..task import TaskView

_MIN_VOTES = 10  # for a finding about a source
_DUPLICATE_AGREEMENT = 0.95
_OUTVOTED_ACCEPTANCE = 0.4
_LOW_PRECISION = 0.5
_HARMFUL_F1_CHANGE = 0.01

type Findings = Iterator[tuple[str, str]]  # each with its type and its text


def list_findings(
    data: dict[str, Any], view: TaskView, scored_counts: Mapping[str, int]
) -> list[dict[str, str]]:
    """Return the findings for the result of `Analysis.to_dict`, the most important first.

    scored_counts: by source, the number of votes that its precision on the gold covers.
    """
    findings = (
        *_check_corpus(data, view),
        *(_check_gold(data) if data["gold"] else ()),
        *_check_precision(data, scored_counts),
        *_check_labels(data),
        *_check_sources(data),
        *_find_duplicate_sources(data),
    )
    return [{"kind": finding_type, "text": text} for finding_type, text in findings]


def format_excluded_count(count: int) -> str:
    """Report the number of dev texts that are also in the train split."""
    return f"{count:,} gold texts are not scored, because their gold was also learned from."


def _check_corpus(data: dict[str, Any], view: TaskView) -> Findings:
    if view.reports_unvoted and data["unvoted"]:
        count = f"{data['unvoted']:,} texts ({data['unvoted_share']:.0%})"
        yield "no_vote", f"{count} have no vote, and get {data['default_label'] or 'no label'}."
    if "gold_excluded" in data:
        yield "gold_excluded", format_excluded_count(data["gold_excluded"])


def _check_gold(data: dict[str, Any]) -> Findings:
    gold_labels = {cell["gold"] for cell in data["gold"]["model"]["confusions"]}
    if unknown := sorted(gold_labels - {None, *data["labels"]}):
        yield (
            "unknown_gold_label",
            f"The gold has {', '.join(unknown)}, which `labels` lacks. That counts as missed.",
        )
    model, majority = (data["gold"][key]["entity"]["f1"] for key in ("model", "majority"))
    if model < majority:
        advice = (
            "That is a label or two, so it may be chance."
            if (majority - model) * data["gold"]["labels"] < 2
            else "Fit it with gold, or use the majority vote."
        )
        yield (
            "model_loses",
            f"The label model loses to the majority vote on this gold: F1 {100 * model:.1f} "
            f"against {100 * majority:.1f}. {advice}",
        )
    for row in sorted(data["sources"], key=lambda row: -(row["without"] or 0)):
        if (row["without"] or 0) >= _HARMFUL_F1_CHANGE:
            yield (
                "harmful",
                f"Without {row['source']!r}, F1 on the gold rises by {100 * row['without']:.1f}.",
            )


def _check_precision(data: dict[str, Any], scored_counts: Mapping[str, int]) -> Findings:
    precisions = sorted(
        (row["gold"]["entity"]["precision"], row["source"])
        for row in data["sources"]
        if scored_counts.get(row["source"], 0) >= _MIN_VOTES
    )
    for precision, source in precisions:
        if precision < _LOW_PRECISION:
            yield (
                "low_precision",
                f"{source!r} is mostly wrong: its precision is {100 * precision:.1f}, over "
                f"{scored_counts[source]:,} votes on the gold.",
            )


def _check_labels(data: dict[str, Any]) -> Findings:
    for label, row in data["labels"].items():
        if not row["sources"] and label != data["default_label"]:
            yield "no_source", f"No source votes for {label}, so it is never predicted."
    for source, label, count in data["ignored_votes"]:
        yield (
            "unknown_label",
            f"{source!r} votes {label} ({count:,}×), which is not among the labels: "
            f"those votes are ignored.",
        )


def _check_sources(data: dict[str, Any]) -> Findings:
    with_ignored_votes = {source for source, _, _ in data["ignored_votes"]}
    without_votes = (row["source"] for row in data["sources"] if not row["votes"])
    if names := [repr(name) for name in without_votes if name not in with_ignored_votes]:
        yield "never_fires", f"{', '.join(names)} never {'fires' if len(names) == 1 else 'fire'}."
    for row in data["sources"]:
        outvoted = [
            f"{label} ({counts['accepted']:.0%} of {counts['votes']:,} votes accepted)"
            for label, counts in row["labels"].items()
            if counts["votes"] >= _MIN_VOTES and counts["accepted"] < _OUTVOTED_ACCEPTANCE
        ]
        if row["source"] in data["at_chance"]:
            yield (
                "at_chance",
                f"{row['source']!r} follows neither the other sources nor the words, as if it "
                f"voted at random. The model ignores it.",
            )
        elif outvoted:
            yield "outvoted", f"{row['source']!r} is mostly outvoted on {', '.join(outvoted)}."


def _find_duplicate_sources(data: dict[str, Any]) -> Findings:
    rows, agreement = data["sources"], data["agreement"]
    reported: set[int] = set()
    for index, row in enumerate(rows):
        duplicates = [
            other
            for other in range(index + 1, len(rows))
            if min(agreement[index][other] or 0, agreement[other][index] or 0)
            >= _DUPLICATE_AGREEMENT
        ]
        if duplicates and index not in reported and row["votes"] >= _MIN_VOTES:
            reported.update(duplicates)
            names = ", ".join(repr(rows[other]["source"]) for other in duplicates)
            yield (
                "copy",
                f"{names} {'copies' if len(duplicates) == 1 else 'copy'} {row['source']!r} in at "
                f"least {_DUPLICATE_AGREEMENT:.0%} of votes.",
            )
