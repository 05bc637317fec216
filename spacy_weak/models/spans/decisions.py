"""Decodes the probabilities of the candidates into spans that do not overlap."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...tokens.posterior import ACCEPTED, REJECTED, UNDECIDED, Posterior
from ...ty import Settings
from ...util.arrays import (
    Bools,
    Floats,
    Ints,
    compute_row_max,
    find_run_starts,
    sum_by_group,
    sum_rows,
)
from .candidates import Candidates

TIE_TOLERANCE = 1e-9
MAX_EXPLAINED_CLUSTER_SIZE = 40  # explanations split larger clusters into chunks
_MIN_VETOED_PROBABILITY = 0.1  # a vetoed span below this is rejected


def decide_spans(
    spans: Candidates,
    probability: Floats,
    settings: Settings,
    calibrate: Callable[[Floats], Floats] = np.asarray,
) -> Posterior:
    """Select candidates by descending probability, skipping each that overlaps a selected one.

    probability: an array with shape (candidates, labels).
    calibrate: maps probabilities to the scores that `settings.threshold` applies to.
    """
    best = compute_row_max(probability)[:, 0]
    min_probability = np.full(len(best), min(settings.uncertain_threshold, settings.threshold))
    if not spans.sorted_votes.positive.all():
        weight = settings.source_weights(spans.sorted_votes.votes)[spans.sorted_votes.votes.source]
        is_vetoed = ~(spans.allowed & (spans.count_support(weight)[1] == 0)).any(1)
        min_probability[is_vetoed] = min_probability[is_vetoed].clip(_MIN_VETOED_PROBABILITY)
    plausible = (sum_rows(probability)[:, 0] >= min_probability).nonzero()[0]
    rows = spans.select_greedily(
        plausible[np.lexsort((-spans.length[plausible], -best[plausible].round(9)))]
    )
    is_confident = calibrate(best[rows]) >= settings.threshold
    return make_posterior(spans, probability, rows, probability, is_confident, calibrate)


def make_posterior(
    candidates: Candidates,
    probability: Floats,
    rows: Ints,
    scores: Floats,
    is_confident: Bools,
    calibrate: Callable[[Floats], Floats] = np.asarray,
) -> Posterior:
    """Label each candidate by `scores` (candidates, labels), and reject those not in `rows`.

    A row is undecided unless `is_confident` (rows,) holds, and its best label is unique and has a
    specific vote.
    """
    votes, label = candidates.sorted_votes.votes, scores.argmax(1)
    is_specific = candidates.has_specific_vote[np.arange(len(candidates)), label]
    is_unique = sum_rows(scores[rows] >= compute_row_max(scores[rows]) - TIE_TOLERANCE)[:, 0] == 1
    status = np.full(len(candidates), REJECTED)
    status[rows] = np.where(is_confident & is_unique & is_specific[rows], ACCEPTED, UNDECIDED)
    label = np.where(is_specific, label, votes.label[candidates.first_vote])
    bounds = candidates.doc, votes.start[candidates.first_vote], votes.end[candidates.first_vote]
    return Posterior(candidates.sorted_votes.scheme, *bounds, probability, label, status, calibrate)


def find_adjacent_spans(posterior: Posterior) -> tuple[Ints, Bools]:
    """Return the accepted rows, and whether each continues the previous one with the same label.

    Two multi-token spans do not count: they are more often a description and a name.
    """
    rows = (posterior.status == ACCEPTED).nonzero()[0]
    is_adjacent = ~find_run_starts(posterior.doc[rows]) & ~find_run_starts(posterior.label[rows])
    start, end = posterior.start[rows], posterior.end[rows]
    is_single_token = end - start == 1
    is_adjacent[1:] &= (start[1:] == end[:-1]) & (is_single_token[1:] | is_single_token[:-1])
    return rows, is_adjacent


def merge_adjacent_spans(posterior: Posterior) -> Posterior:
    """Merge each run of adjacent spans into the row of its first span."""
    rows, is_adjacent = find_adjacent_spans(posterior)
    end, status = posterior.end.copy(), posterior.status.copy()
    probability = posterior.probability.copy()
    end[rows[~is_adjacent]] = np.maximum.reduceat(end[rows], (~is_adjacent).nonzero()[0])
    status[rows[is_adjacent]], probability[rows[is_adjacent]] = REJECTED, 0
    return replace(posterior, end=end, status=status, probability=probability)


def compute_token_probabilities(posterior: Posterior, offsets: Ints) -> Floats:
    """Return each token's probability of being in a span with each label: (tokens, labels).

    `offsets` has the global start of each document, and then the total token count.
    """
    if posterior.token_probabilities is not None:
        return posterior.token_probabilities()
    offset, size = offsets[posterior.doc], offsets[-1] + 1
    at_start, at_end = (
        sum_by_group(offset + boundary, posterior.probability, size)
        for boundary in (posterior.start, posterior.end)
    )
    inside = (at_start - at_end).cumsum(0)[:-1].clip(0, 1)
    return inside / sum_rows(inside).clip(1)


def explain_in_rounds(
    candidates: Candidates,
    explain: Callable[[Ints, Ints], dict[str, Floats]],
    rows: Ints,
    labels: Ints,
) -> dict[str, Floats]:
    """Call `explain` repeatedly with at most one of `rows` from each cluster, since competing
    candidates cannot be explained together."""
    is_cluster_start = find_run_starts(candidates.split_clusters(MAX_EXPLAINED_CLUSTER_SIZE)[rows])
    round_indices = (
        np.arange(len(rows)) - is_cluster_start.nonzero()[0][is_cluster_start.cumsum() - 1]
    )
    parts: dict[str, Floats] = {}
    for round_index in range(round_indices.max(initial=0) + 1):
        mask = round_indices == round_index
        for evidence_type, part in explain(rows[mask], labels[mask]).items():
            parts.setdefault(evidence_type, np.zeros((len(rows), part.shape[1])))[mask] = part
    return parts
