"""Model selection: the stages of a pipeline compared on gold, or with each other without gold."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, zip_longest
from typing import Any

import numpy as np
from spacy.tokens import Doc, Span

from ..scorer import Scores
from ..task import Output, Prediction
from ..tokens.alignment import to_token_offsets
from ..tokens.gold_index import GoldText
from ..tokens.votes import Vote, make_spans
from ..util.arrays import Floats
from .formatting import format_interval, format_percent, format_table

# The values are keys in the JSON of `spacy weak evaluate`.
MAJORITY_VOTE, LABEL_MODEL, END_MODEL, PIPELINE = STAGES = (
    "plain vote",
    "label model",
    "trained model",
    "pipeline",
)
GOLD_ALONE = "gold alone"  # a model that was trained without weak labels, for comparison
_MIN_BOOTSTRAP_TEXTS = 10
_EXAMPLE_COUNT = 8
_CONTEXT_CHARACTERS = 30


@dataclass
class Stage:
    """One stage's predictions for a list of texts, and the time that they took."""

    output: Output
    predictions: list[Prediction] = field(default_factory=list)
    seconds: float = 0.0
    token_count: int = 0

    def extend(self, batch: Stage) -> None:
        """Append the same stage's result for further texts."""
        self.predictions += batch.predictions
        self.seconds += batch.seconds
        self.token_count += batch.token_count

    @property
    def speed(self) -> float:
        """The number of tokens per second."""
        return self.token_count / max(self.seconds, 1e-9)


def format_label_scores(scores: Scores) -> str:
    """Format precision, recall and F1 by label."""
    data, (title, infix) = scores.to_dict(), scores.output.task.view.total_row
    rows = [
        *([x, *map(format_percent, prf.to_dict().values())] for x, prf in scores.by_label.items()),
        [title, *(format_percent(data[f"{scores.output.key}_{infix}{x}"] or 0) for x in "prf")],
    ]
    return format_table(["Label", "P", "R", "F1"], rows)


class StageComparison:
    """The scores of stages that have the same output key, on the same gold."""

    def __init__(self, stages: dict[str, Stage], gold: Sequence[GoldText]) -> None:
        self.stages = stages
        self.scores = {name: Scores(x.output, gold, x.predictions) for name, x in stages.items()}
        self._samples = {
            name: scores.bootstrap()
            for name, scores in self.scores.items()
            if scores.text_count >= _MIN_BOOTSTRAP_TEXTS
        }

    def get_interval(self, name: str, label: str | None = None) -> list[float] | None:
        """Return the 95% interval of a stage's primary metric, or of its F1 for `label`."""
        primary_metric, by_label = self._samples.get(name, (None, {}))
        return _compute_interval(primary_metric if label is None else by_label.get(label))

    def compute_difference(self, name: str, other: str) -> tuple[float, list[float] | None]:
        """Return the primary metric of `name` minus that of `other`, and its 95% interval."""
        samples = self._samples[name][0] - self._samples[other][0] if self._samples else None
        difference = self.scores[name].primary_metric - self.scores[other].primary_metric
        return difference, _compute_interval(samples)

    def compute_margin(self) -> float | None:
        """Return half the widest 95% interval of a difference between the label model, the end
        model and the pipeline, or None if there is no interval."""
        names = [name for name in (LABEL_MODEL, END_MODEL, PIPELINE) if name in self.scores]
        intervals = (self.compute_difference(*pair)[1] for pair in combinations(names, 2))
        return max(((high - low) / 2 for low, high in filter(None, intervals)), default=None)

    def select_best_stage(self) -> str:
        """Select the pipeline, unless the end model alone scores as high or the label model scores
        significantly higher."""
        best = END_MODEL if self.compute_difference(END_MODEL, PIPELINE)[0] >= 0 else PIPELINE
        _, interval = self.compute_difference(LABEL_MODEL, best)
        return LABEL_MODEL if interval and interval[0] > 0 else best

    def to_dict(self) -> dict[str, Any]:
        """Return each stage's scores, speed and intervals as JSON data."""
        return {
            name: {
                **scores.to_dict(),
                "score": scores.primary_metric,
                "speed": self.stages[name].speed,
                "interval": self.get_interval(name),
                "interval_per_type": {x: self.get_interval(name, x) for x in scores.by_label},
            }
            for name, scores in self.scores.items()
        }

    def format_scores(self) -> str:
        """Format the scores with a column for each stage."""
        columns, output = self.scores.values(), next(iter(self.scores.values())).output
        rows = [
            ["Accuracy" if output.is_exclusive else "F1", *map(self._format_cell, self.scores)],
            ["Precision", *(format_percent(scores.total.precision) for scores in columns)],
        ]
        if not output.is_exclusive:
            rows.append(["Recall", *(format_percent(scores.total.recall) for scores in columns)])
        for title, key in output.task.view.extra_metrics.items():
            rows.append([title, *(format_percent(scores.to_dict()[key]) for scores in columns)])
        for label in sorted({label for scores in columns for label in scores.by_label}):
            rows.append([f"F1 of {label}", *(self._format_cell(x, label) for x in self.scores)])
        rows.append(["Words a second", *(f"{x.speed:,.0f}" for x in self.stages.values())])
        footer = "In brackets: 95% intervals." if self._samples else ""
        return format_table(["", *map(str.capitalize, self.scores)], rows) + footer

    def _format_cell(self, name: str, label: str | None = None) -> str:
        scores = self.scores[name]
        if label is not None and label not in scores.by_label:
            return ""
        value = scores.primary_metric if label is None else scores.by_label[label].fscore
        return format_percent(value) + format_interval(self.get_interval(name, label))

    def format_recommendation(self, paths: dict[str, str]) -> str:
        """Format the best stage and its differences from the others. `paths` are by stage."""
        best, clauses = self.select_best_stage(), []
        for other in (name for name in (LABEL_MODEL, END_MODEL, PIPELINE) if name != best):
            difference, interval = self.compute_difference(best, other)
            bounds = f" ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})" if interval else ""
            clauses.append(f"{100 * difference:+.1f}{bounds} against the {other}")
        path = f", {paths[best]}" if best in paths else ""
        return f"Ship the {best}{path}. It scores {' and '.join(clauses)}."


def _compute_interval(samples: Floats | None) -> list[float] | None:
    if samples is None or np.isnan(samples).all():
        return None
    low, high = np.nanquantile(samples, [0.025, 0.975]).tolist()
    return [low, high] if low < high else None  # a perfect score has no bootstrap variance


class PredictionDiff:
    """The predictions that the end model and the pipeline add to or drop from the label model's."""

    def __init__(self, stages: dict[str, Stage], docs: Sequence[Doc]) -> None:
        self.stages = stages
        self.differences = {
            (name, change): [
                (doc, span)
                for doc, prediction, baseline in zip(
                    docs, stages[minuend].predictions, stages[subtrahend].predictions, strict=True
                )
                for span in sorted({*prediction.spans} - {*baseline.spans})
            ]
            for name in (END_MODEL, PIPELINE)
            if name in stages
            for change, minuend, subtrahend in (
                ("adds", name, LABEL_MODEL),
                ("drops", LABEL_MODEL, name),
            )
        }

    def to_dict(self) -> dict[str, Any]:
        """Return each stage's speed, and its label counts and examples, as JSON data."""
        data: dict[str, Any] = {name: {"speed": x.speed} for name, x in self.stages.items()}
        data[LABEL_MODEL]["gives"] = Counter(
            label
            for prediction in self.stages[LABEL_MODEL].predictions
            for *_, label in prediction.spans
        )
        for (name, change), spans in self.differences.items():
            data[name][change] = Counter(label for _, (*_, label) in spans)
            data[name][f"{change}_examples"] = _select_examples(spans)
        return data

    def format_counts(self) -> str:
        """Format the end model's examples and a table of the counts by label."""
        data = self.to_dict()
        columns = {
            f"{name.capitalize()} {change}": data[name][change]
            for name, change in [(LABEL_MODEL, "gives"), *self.differences]
        }
        rows = [
            [label, *(f"{counts[label]:,}" for counts in columns.values())]
            for label in sorted(set().union(*columns.values()))
        ]
        paragraphs = [
            "\n  ".join([f"The trained model {change}, for example:", *examples])
            for change in ("adds", "drops")
            if (examples := data.get(END_MODEL, {}).get(f"{change}_examples"))
        ]
        speeds = ", ".join(f"{name} {stage.speed:,.0f}" for name, stage in self.stages.items())
        table = format_table(["Label", *columns], rows)
        return "\n".join([*paragraphs, f"{table}Words a second: {speeds}."])


def _select_examples(spans: Iterable[tuple[Doc, Vote]]) -> list[str]:
    """Format spans with distinct texts, round-robin by label."""
    by_label: dict[str, dict[str, Span]] = defaultdict(dict)
    for doc, (start, end, label) in spans:
        if len(by_label[label]) < _EXAMPLE_COUNT:
            for span in make_spans(doc, to_token_offsets(doc, [(start, end, label)])):
                by_label[label].setdefault(span.text, span)
    rounds = zip_longest(*(by_text.values() for by_text in by_label.values()))
    return [_format_example(x) for row in rounds for x in row if x is not None][:_EXAMPLE_COUNT]


def _format_example(span: Span) -> str:
    start, end, text, width = span.start_char, span.end_char, span.doc.text, _CONTEXT_CHARACTERS
    if span.text != text.strip():
        before, after = text[max(start - width, 0) : start], text[end : end + width]
        text = f"{before}[{text[start:end][: 2 * width]}]{after}"
    # A terminal would interpret control characters as escape sequences.
    printable = "".join(x if x.isprintable() else " " for x in text[: 4 * width + 2])
    return f"{span.label_}: {' '.join(printable.split())}"
