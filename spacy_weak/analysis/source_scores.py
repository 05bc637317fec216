"""Precision, recall and F1 of the sources, the label model and the majority vote on gold.

`scorer.py` matches the votes to gold. This module sums the matches by source and label.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ..models.estimator import Estimator
from ..models.sources import Ballots
from ..scorer import References, match_votes
from ..tokens.labels import LabelScheme
from ..tokens.votes import GoldVotes, Votes
from ..util.arrays import expand_ranges, find_unique, make_coo_matrix
from .aggregation_result import AggregationResult
from .lf_statistics import ALL, compute_ratio, match_source_votes

MODEL_SOURCE, MAJORITY_SOURCE = "<model>", "<majority>"

type Count = int | np.integer
type Metrics = dict[str, float | None]  # "precision", "recall" and "f1"
type SourceLabels = Collection[tuple[str, str]]


def score_sources(
    votes: Votes, gold: Votes, scheme: LabelScheme, source_labels: SourceLabels
) -> dict[tuple[str, str], dict[str, Metrics]]:
    """Score each source and each of its vote labels, on the documents that it was applied to.

    A vote for a label group is correct for any member, and a negative vote where it contradicts no
    gold. A source's recall covers the labels that it votes in `votes` or in `source_labels`. That
    of MODEL_SOURCE and MAJORITY_SOURCE covers all gold labels.

    Returns the metrics by (source, label or ALL), and then by level: "entity" or "token".
    """
    # (sources, vote labels): whether the source casts such votes anywhere.
    votes = votes.with_labels(scheme.vote_labels)
    is_voted = np.array(
        [[(name, x) in source_labels for x in votes.labels] for name in votes.sources], float
    ).reshape(len(votes.sources), len(votes.labels))
    is_voted[votes.source, votes.label] = 1
    recall_masks = dict(zip(votes.sources, is_voted @ (scheme.polarity > 0) > 0, strict=True))
    entity = _score_level(votes, gold, scheme, recall_masks)
    token = _score_level(_split_into_tokens(votes), _split_into_tokens(gold), scheme, recall_masks)
    for metrics in entity.values():
        if metrics["f1"] is None:
            metrics["precision"] = None  # a negative vote is scored only on tokens
    empty = _compute_metrics(0, 0, 0, 0)
    return {
        key: {"entity": entity.get(key, empty), "token": token.get(key, empty)}
        for key in entity | token
    }


def _split_into_tokens(votes: Votes) -> Votes:
    vote, token = expand_ranges(votes.start, votes.end)
    return replace(votes.select_votes(vote), start=token, end=token + 1)


def _score_level(
    votes: Votes, gold: Votes, scheme: LabelScheme, recall_masks: Mapping[str, np.ndarray]
) -> dict[tuple[str, str], Metrics]:
    """`recall_masks` has, for each source, whether its recall covers each of `scheme.labels`."""
    sorted_votes, references = Ballots(votes, scheme), References(gold, scheme.labels)
    votes, gold_spans = sorted_votes.votes, references.spans
    matches, _ = match_source_votes(sorted_votes, references)
    shape, size = (len(votes.sources), len(votes.labels)), len(gold_spans.start) + 1
    cell = (votes.source * shape[1] + votes.label).astype(np.int64)
    vote, reference = matches.prediction[matches.is_exact], matches.reference[matches.is_exact]
    scored_counts, correct_counts, recalled_counts = (
        np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        for cells in (
            cell[matches.is_scored],
            cell[matches.is_correct],
            find_unique(cell[vote] * size + reference) // size,
        )
    )
    recalled = find_unique((cell[vote] // shape[1] * size + reference)[sorted_votes.positive[vote]])
    recalled_totals = np.bincount(recalled // size, minlength=shape[0])
    gold_docs = references.get_doc_indices(gold_spans.start)
    gold_by_doc = make_coo_matrix(
        gold_spans.label, gold_docs, (len(references.labels), votes.n_docs)
    )
    gold_counts = (gold_by_doc @ votes.applied_mask.astype(float)).T  # (sources, gold labels)
    rows = {}
    for index, source in enumerate(votes.sources):
        scored, correct = scored_counts[index], correct_counts[index]
        is_model = source in (MODEL_SOURCE, MAJORITY_SOURCE)
        relevant = gold_counts[index, : len(scheme.labels)] * (recall_masks[source] | is_model)
        if scored.any() and not scored @ scheme.positive:
            rows[source, ALL] = _compute_negative_metrics(correct.sum(), scored.sum())
        else:
            rows[source, ALL] = _compute_metrics(
                correct @ scheme.positive,
                scored @ scheme.positive,
                recalled_totals[index],
                (gold_counts[index] if is_model else relevant).sum(),
            )
        for label in np.union1d(scored.nonzero()[0], relevant.nonzero()[0]).tolist():
            rows[source, scheme.vote_labels[label]] = (
                _compute_metrics(
                    correct[label],
                    scored[label],
                    recalled_counts[index, label],
                    relevant @ (scheme.polarity[label] > 0),
                )
                if scheme.positive[label]
                else _compute_negative_metrics(correct[label], scored[label])
            )
    return rows


def _compute_metrics(correct: Count, scored: Count, recalled: Count, relevant: Count) -> Metrics:
    precision, recall = compute_ratio(correct, scored), compute_ratio(recalled, relevant)
    f1 = 2 * precision * recall / (precision + recall) if precision and recall else 0.0
    return {"precision": precision, "recall": recall, "f1": f1}


def _compute_negative_metrics(violated: Count, scored: Count) -> Metrics:
    return {"precision": compute_ratio(scored - violated, scored), "recall": None, "f1": None}


def compute_aggregate_f1(result: AggregationResult, gold: Votes) -> float:
    """Return the aggregate's entity F1. `gold` is assigned to instances, in scoring offsets."""
    matches = match_votes(
        result.to_scoring_votes(result.aggregate()), gold, result.estimator.scheme.labels
    )
    correct = matches.is_correct.sum()
    metrics = _compute_metrics(correct, matches.is_scored.sum(), correct, len(matches.is_found))
    return metrics["f1"] or 0.0


class SourceScores:
    """The scores of each source, of the label model and of the majority vote on gold.

    source_labels: the (source, vote label) pairs that occur anywhere in the corpus.
    """

    def __init__(self, estimator: Estimator, gold: GoldVotes, source_labels: SourceLabels) -> None:
        self.estimator, self.votes, scheme = estimator, gold.votes, estimator.scheme
        result = AggregationResult(estimator, self.votes)
        self.reference = result.to_scoring_votes(estimator.task.assign_votes(gold.reference))
        model = result.aggregate(MODEL_SOURCE)
        majority = AggregationResult(estimator.clone(majority=True), self.votes).aggregate(
            MAJORITY_SOURCE
        )
        all_votes = result.to_scoring_votes(
            result.votes.merge_sources(model).merge_sources(majority)
        )
        references, sorted_votes = References(self.reference, scheme.labels), result.sorted_votes
        self.reference_count = len(references.spans.start)
        is_scored = match_source_votes(sorted_votes, references)[0].is_scored
        scored_sources = sorted_votes.votes.source[is_scored & sorted_votes.positive].tolist()
        # By source: the number of votes that its precision covers.
        self.scored_counts = Counter(sorted_votes.votes.sources[i] for i in scored_sources)
        self.scores = score_sources(all_votes, self.reference, scheme, source_labels)
        self.model, self.majority = (
            self._summarize_aggregate(x, result) for x in (model, majority)
        )

    def _summarize_aggregate(
        self, aggregate: Votes, result: AggregationResult
    ) -> dict[str, object]:
        (name,) = aggregate.sources
        matches = match_votes(
            result.to_scoring_votes(aggregate), self.reference, self.estimator.scheme.labels
        )
        by_label = {
            label: levels
            for (source, label), levels in self.scores.items()
            if source == name and label != ALL
        }
        confusions = matches.count_confusions()
        return {**self.scores[name, ALL], "labels": by_label, "confusions": confusions}

    def run_ablation(self, sample: Votes) -> dict[str, float]:
        """Return the change in entity F1 when the label model is fitted on `sample` and applied
        without each source."""

        def compute_f1(dropped: str | None) -> float:
            train, dev = (
                votes.with_sources([name for name in votes.sources if name != dropped])
                for votes in (sample, self.votes)
            )
            return compute_aggregate_f1(
                AggregationResult(self.estimator.clone().fit(train), dev), self.reference
            )

        active = {x.sources[index] for x in (sample, self.votes) for index in np.unique(x.source)}
        baseline = compute_f1(None)
        return {name: compute_f1(name) - baseline for name in sorted(active)}
