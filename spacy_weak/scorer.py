"""The only code that matches predictions to gold. Every score in the package derives from
`match_predictions`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from spacy.scorer import PRFScore
from spacy.tokens import Doc
from spacy.training import Example

from .task import Output, Prediction
from .tokens.alignment import to_nonspace_offsets
from .tokens.gold_index import GoldIndex, GoldText
from .tokens.labels import MISSING_LABEL, VETO, is_veto, validate_gold_labels
from .tokens.votes import Vote, Votes
from .util.arrays import Bools, Floats, Ints
lazy from .util.arrays import (
    expand_ranges,
    find_overlapping_pairs,
    find_run_starts,
    make_coo_matrix,
)

_BOOTSTRAP_SAMPLES = 1000


class Spans(NamedTuple):
    """Spans of many documents, with corpus-wide offsets sorted and distinct."""

    start: Ints
    end: Ints
    label: Ints

    @classmethod
    def from_votes(cls, votes: Votes) -> Self:
        offset = votes.offsets[votes.doc]
        start, end = offset + votes.start, offset + votes.end
        order = np.lexsort((votes.label, end, start))
        columns = start[order], end[order], votes.label[order]
        is_distinct = np.any(list(map(find_run_starts, columns)), axis=0)
        return cls._make(column[is_distinct] for column in columns)


class References:
    """Gold as arrays. `gold` has one source, whose votes are encoded as in `Gold.to_votes`.

    `self.labels` starts with `labels`. Other gold labels follow, and always count as missed.
    """

    def __init__(self, gold: Votes, labels: Sequence[str]) -> None:
        used = {gold.labels[index] for index in np.unique(gold.label).tolist()}
        others = {label for label in used if label != MISSING_LABEL and not is_veto(label)}
        self.labels = [*labels, *sorted(others.difference(labels))]
        self.offsets = gold.offsets
        self.spans = Spans.from_votes(gold.with_labels(self.labels))
        self.incorrect = Spans.from_votes(gold.with_labels([VETO + label for label in labels]))
        is_annotated = np.ones(gold.n_tokens, dtype=bool)
        is_annotated[expand_ranges(*Spans.from_votes(gold.with_labels([MISSING_LABEL]))[:2])[1]] = (
            False
        )
        self.annotated_before = np.concatenate([[0], is_annotated.cumsum()])

    def get_doc_indices(self, start: Ints) -> Ints:
        return self.offsets.searchsorted(start, "right") - 1


class MatchType(IntEnum):
    RIGHT = 0
    WRONG = 1  # overlaps a reference with another label or other bounds
    MISSED = 2
    SPURIOUS = 3


class MatchTable(NamedTuple):
    """A row for each reference and each spurious prediction. A label of -1 means none."""

    start: Ints
    end: Ints
    gold_label: Ints  # an index into `References.labels`
    predicted_label: Ints
    match_type: Ints


@dataclass(frozen=True)
class Matches:
    """The arrays from `prediction` on have a row for each overlapping pair."""

    predicted: Spans
    references: References
    is_scored: Bools  # for each prediction: whether the gold can judge it
    prediction: Ints
    reference: Ints
    is_compatible: Bools  # the predicted label concerns the reference's label
    is_exact: Bools  # compatible, and with the same bounds

    @property
    def is_correct(self) -> Bools:
        """For each prediction, whether it matches a reference exactly."""
        return np.bincount(self.prediction, self.is_exact, len(self.is_scored)) > 0

    @property
    def is_found(self) -> Bools:
        """For each reference, whether a prediction matches it exactly."""
        return np.bincount(self.reference, self.is_exact, len(self.references.spans.start)) > 0

    def to_table(self) -> MatchTable:
        is_scored, gold = self.is_scored[self.prediction], self.references.spans
        is_wrong = is_scored & ~self.is_correct[self.prediction] & ~self.is_found[self.reference]
        predicted_label = np.full(len(gold.start), -1)
        match_type = np.full(len(gold.start), MatchType.MISSED)
        for pairs, value in ((is_wrong, MatchType.WRONG), (self.is_exact, MatchType.RIGHT)):
            predicted_label[self.reference[pairs]] = self.predicted.label[self.prediction[pairs]]
            match_type[self.reference[pairs]] = value
        is_spurious = self.is_scored.copy()
        is_spurious[self.prediction[is_wrong | self.is_exact]] = False
        start, end, label = (column[is_spurious] for column in self.predicted)
        spurious = (
            start,
            end,
            np.full(len(start), -1),
            label,
            np.full(len(start), MatchType.SPURIOUS),
        )
        columns = zip((*gold, predicted_label, match_type), spurious, strict=True)
        return MatchTable._make(map(np.concatenate, columns))

    def count_confusions(self) -> list[dict[str, Any]]:
        """Count how often each gold label got each label. None stands for no label."""
        labels = [*self.references.labels, None]
        cells = np.column_stack(self.to_table()[2:]) % [len(labels), len(labels), len(MatchType)]
        cells, counts = np.unique(cells, axis=0, return_counts=True)
        verdicts = [match_type.name.lower() for match_type in MatchType]
        return [
            {
                "gold": labels[gold],
                "given": labels[given],
                "verdict": verdicts[kind],
                "count": count,
            }
            for (gold, given, kind), count in zip(cells.tolist(), counts.tolist(), strict=True)
        ]


def match_predictions(
    predicted: Spans, references: References, polarity: np.ndarray | None = None
) -> Matches:
    """Match predictions to gold. A prediction is scored if it covers an annotated position, or if
    the gold lists it as correct or incorrect.

    polarity: (predicted labels, labels), nonzero where the first concerns the second. By default,
    predicted labels index `references.labels`.
    """

    def pair_with(gold: Spans) -> tuple[Ints, Ints, Bools, Bools]:
        rows, columns = find_overlapping_pairs(predicted.start, predicted.end, gold.start, gold.end)
        label, gold_label = predicted.label[rows], gold.label[columns]
        if polarity is None:
            is_compatible = label == gold_label
        else:
            padding = (0, 0), (0, len(references.labels) - polarity.shape[1])
            is_compatible = np.pad(polarity, padding)[label, gold_label] != 0
        same_start = predicted.start[rows] == gold.start[columns]
        same_end = predicted.end[rows] == gold.end[columns]
        return rows, columns, is_compatible, is_compatible & same_start & same_end

    annotated_before = references.annotated_before
    is_scored = annotated_before[predicted.end] > annotated_before[predicted.start]
    pairs = pair_with(references.spans)
    for rows, _, _, is_exact in (pairs, pair_with(references.incorrect)):
        is_scored[rows[is_exact]] = True
    return Matches(predicted, references, is_scored, *pairs)


def match_votes(predicted: Votes, gold: Votes, labels: Sequence[str]) -> Matches:
    """Match one source's votes with a label in `labels` to gold on the same tokens."""
    return match_predictions(
        Spans.from_votes(predicted.with_labels(labels)), References(gold, labels)
    )


def match_candidates(
    output: Output, texts: Sequence[GoldText], candidates: Sequence[Iterable[Vote]]
) -> Matches:
    """Match each text's candidates, which are sorted by start, to its gold. Keep their order."""
    spans = [
        output.task.get_references(gold, len(doc), output.labels, output.is_exclusive)
        for doc, gold in texts
    ]
    gold_votes = Votes.from_lengths([len(text.doc) for text in texts]).replace_with_source(
        "", spans
    )
    references = References(gold_votes, output.labels)
    rows = [
        (offset + start, offset + end, references.labels.index(label))
        for offset, table in zip(references.offsets.tolist(), candidates, strict=False)
        for start, end, label in table
    ]
    return match_predictions(Spans._make(np.array(rows, dtype=int).reshape(-1, 3).T), references)


class Scores:
    """The scores of one output on gold texts.

    predictions: one for each text, in non-whitespace offsets, since a pipeline may retokenize.
    """

    def __init__(
        self, output: Output, texts: Sequence[GoldText], predictions: Sequence[Prediction]
    ) -> None:
        task, self.output = output.task, output
        self._pairs, lengths, gold_spans = [], [], []
        for (doc, gold), prediction in zip(texts, predictions, strict=True):
            if task.has_gold(gold):
                spans = task.get_references(gold, len(doc), output.labels, output.is_exclusive)
                whole_text, *spans = to_nonspace_offsets(doc, [(0, len(doc), ""), *spans])
                self._pairs.append((gold, prediction))
                lengths.append(whole_text[1])
                gold_spans.append(spans)
        self.text_count = len(self._pairs)
        instances = [
            (index, start, end)
            for index, (_, prediction) in enumerate(self._pairs)
            for start, end, _ in prediction.instances or ()
        ]
        has_instances = any(prediction.instances is not None for prediction in predictions)
        units = np.array(instances, dtype=np.int32).reshape(-1, 3) if has_instances else None
        empty = Votes.from_lengths(lengths).with_instances(units)
        gold_votes, votes = (
            task.assign_votes(empty.replace_with_source("", spans)).map_bounds(
                task.to_scoring_bounds
            )
            for spans in (gold_spans, [prediction.spans for _, prediction in self._pairs])
        )
        matches = match_votes(votes, gold_votes, sorted({*output.labels, *votes.labels}))
        predicted, references = matches.predicted, matches.references
        self.labels = references.labels
        # A row for each label's true positives, false positives and false negatives.
        selections = (
            (predicted, matches.is_correct),
            (predicted, matches.is_scored & ~matches.is_correct),
            (references.spans, ~matches.is_found),
        )
        rows = [3 * spans.label[mask] + row for row, (spans, mask) in enumerate(selections)]
        columns = [references.get_doc_indices(spans.start[mask]) for spans, mask in selections]
        columns = columns if units is None else [units[column, 0] for column in columns]
        shape = 3 * len(self.labels), self.text_count
        self._counts = make_coo_matrix(np.concatenate(rows), np.concatenate(columns), shape).tocsr()
        totals = self._counts.sum(1).astype(int).reshape(-1, 3).tolist()
        self.by_label = {
            label: PRFScore(tp=tp, fp=fp, fn=fn)
            for label, (tp, fp, fn) in sorted(zip(self.labels, totals, strict=True))
            if tp or fp or fn
        }
        self.total = sum(self.by_label.values(), PRFScore())

    @property
    def primary_metric(self) -> float:
        """The accuracy for exclusive classes, with abstentions as errors; otherwise F1."""
        return self.total.recall if self.output.is_exclusive else self.total.fscore

    def bootstrap(self) -> tuple[Floats, dict[str, Floats]]:
        """Return the primary metric and each label's F1 on bootstrap samples of the texts; NaN
        where a sample has nothing to score. The samples depend only on the number of texts."""
        random, size = np.random.default_rng(0), self.text_count
        samples = (random.integers(size, size=size) for _ in range(_BOOTSTRAP_SAMPLES))
        counts = np.array(
            [self._counts @ np.bincount(sample, minlength=size) for sample in samples]
        )
        tp, fp, fn = counts.reshape(_BOOTSTRAP_SAMPLES, len(self.labels), 3).T
        errors = fn if self.output.is_exclusive else (fp + fn) / 2
        with np.errstate(invalid="ignore"):
            f1 = tp / (tp + (fp + fn) / 2)
            return tp.sum(0) / (tp + errors).sum(0), dict(zip(self.labels, f1, strict=True))

    def to_dict(self) -> dict[str, Any]:
        """Return the scores under the keys of spaCy's scorers."""
        per_type = {label: score.to_dict() for label, score in self.by_label.items()}
        scores = {**self.total.to_dict(), "per_type": per_type}
        scores = scores if len(self.total) else dict.fromkeys(scores)
        return self.output.task.format_scores(scores, self.output, self._pairs)


def read_prediction(output: Output, doc: Doc) -> Prediction:
    """Read a Doc's prediction as `Scores` takes it."""
    spans, cats, instances = output.read(doc)
    return Prediction(
        to_nonspace_offsets(doc, spans), cats, instances and to_nonspace_offsets(doc, instances)
    )


def validate_dev_labels(output: Output, gold: GoldIndex, labels: Iterable[str]) -> None:
    """Refuse gold whose labels are misspellings of `labels`, or have none in common with them."""
    gold_labels = (x for text in gold.values() for x in output.task.get_gold_labels(text.gold))
    validate_gold_labels(gold_labels, labels)


def score_examples(
    examples: Iterable[Example],
    output: Output,
    train_hashes: Iterable[str] = (),
    other_labels: Iterable[str] = (),
) -> dict[str, Any]:
    """Score each text once, unless its hash is in `train_hashes`.

    other_labels: those of the pipeline's other components, which the gold may be meant for.
    """
    examples = list(examples)
    exclusive_labels = output.labels if output.is_exclusive else ()
    gold = GoldIndex(examples, exclusive_labels).as_dev_split(set(train_hashes))
    validate_dev_labels(output, gold, [*output.labels, *other_labels])
    predicted = {id(example.reference): example.predicted for example in examples}
    texts = gold.get_sorted_texts()
    predictions = [read_prediction(output, predicted[id(text.doc)]) for text in texts]
    scores = Scores(output, texts, predictions).to_dict()
    return scores | ({"gold_excluded": gold.excluded_count} if gold.excluded_count else {})
