"""The candidate spans: the distinct spans that have a positive vote."""

from functools import cached_property

import numpy as np

from ...tokens.labels import MISSING_LABEL
from ...tokens.votes import Votes
from ...util.arrays import (
    Bools,
    Floats,
    Ints,
    find_overlapping_pairs,
    find_run_starts,
    lookup_sorted,
    sum_by_group,
)
from ..em import ClampedLabels
from ..sources import Ballots


class Candidates:
    """The distinct spans that have a positive vote, each paired with every vote that overlaps it.

    `first_vote`, `global_start`, `global_end`, `doc` and `length` have shape (candidates,).
    `row` (the candidate), `vote`, `label` (the vote's) and `is_exact` have shape (pairs,).
    """

    def __init__(self, sorted_votes: Ballots) -> None:
        self.sorted_votes = sorted_votes
        positive = sorted_votes.positive.nonzero()[0]
        self.first_vote = positive[find_run_starts(sorted_votes.span_key[positive])]
        self.global_start = sorted_votes.global_start[self.first_vote]
        self.global_end = sorted_votes.global_end[self.first_vote]
        self.doc = sorted_votes.votes.doc[self.first_vote]
        self.length = self.global_end - self.global_start
        self.row, self.vote = find_overlapping_pairs(
            self.global_start, self.global_end, sorted_votes.global_start, sorted_votes.global_end
        )
        self.label = sorted_votes.votes.label[self.vote]
        self.is_exact = (
            sorted_votes.span_key[self.vote] == sorted_votes.span_key[self.first_vote][self.row]
        )

    def __len__(self) -> int:
        return len(self.global_start)

    @cached_property
    def cluster(self) -> Ints:
        """The connected component of each candidate in the overlap graph: (candidates,)."""
        is_start = np.ones(len(self), dtype=bool)
        is_start[1:] = self.global_start[1:] >= np.maximum.accumulate(self.global_end)[:-1]
        return is_start.cumsum() - 1

    def split_clusters(self, max_size: int) -> Ints:
        """Return `cluster`, with each cluster split into chunks of up to `max_size` candidates."""
        index_in_cluster = (
            np.arange(len(self)) - find_run_starts(self.cluster).nonzero()[0][self.cluster]
        )
        return (index_in_cluster % max_size == 0).cumsum() - 1

    def count_votes(self, weight: Floats | Bools, polarity: Bools | Ints) -> Floats:
        """Sum `weight` (pairs,) times `polarity` (vote labels, labels): (candidates, labels)."""
        is_used = np.bincount(self.label, minlength=len(polarity)) > 0
        width, column = np.count_nonzero(is_used), (is_used.cumsum() - 1)[self.label]
        cells = np.bincount(self.row * width + column, weight, len(self) * width)
        return cells.reshape(len(self), width) @ polarity[is_used].astype(float)

    @cached_property
    def has_specific_vote(self) -> Bools:
        """Whether an overlapping vote has the label itself, not a group: (candidates, labels)."""
        scheme = self.sorted_votes.scheme
        return self.count_votes(scheme.specific[self.label], scheme.polarity) > 0

    @cached_property
    def allowed(self) -> Bools:
        """The labels that a candidate may take: (candidates, labels).

        A label needs a vote. A group vote allows its members unless one has a specific vote.
        """
        scheme = self.sorted_votes.scheme
        is_underspecified = (scheme.positive & ~scheme.specific)[self.label]
        if not len(pairs := (self.is_exact & is_underspecified).nonzero()[0]):
            return self.has_specific_vote
        members = scheme.polarity[self.label[pairs]] > 0
        members &= ~(members & self.has_specific_vote[self.row[pairs]]).any(1, keepdims=True)
        return self.has_specific_vote | (sum_by_group(self.row[pairs], members, len(self)) > 0)

    def count_support(self, weight: Floats) -> tuple[Floats, Floats]:
        """Sum `weight` (votes,) over the exact positive votes, and over the overlapping vetoes.

        Both results broadcast to (candidates, labels).
        """
        polarity, pair_weight = self.sorted_votes.scheme.polarity, weight[self.vote]
        has_vetoes = not self.sorted_votes.positive.all()
        vetoes = self.count_votes(pair_weight, polarity < 0) if has_vetoes else np.zeros(1)
        return self.count_votes(pair_weight * self.is_exact, polarity > 0) * self.allowed, vetoes

    def clamp_labels(self, gold: Votes) -> ClampedLabels:
        """Return the gold labels of the candidates that overlap no missing annotation."""
        labels = self.sorted_votes.scheme.labels
        gold_labels = np.zeros((len(self) + 1, len(labels)))
        spans = gold.with_labels(labels)
        width = int(gold.lengths.max(initial=0)) + 1
        keys = (spans.offsets[spans.doc] + spans.start) * width + spans.end - spans.start
        gold_labels[lookup_sorted(self.global_start * width + self.length, keys), spans.label] = 1
        is_clamped = gold.applied_mask[self.doc, 0]
        missing = gold.with_labels([MISSING_LABEL])
        offset = missing.offsets[missing.doc]
        bounds = offset + missing.start, offset + missing.end
        is_clamped[find_overlapping_pairs(self.global_start, self.global_end, *bounds)[0]] = False
        return ClampedLabels(is_clamped, gold_labels[:-1])

    def select_greedily(self, order: Ints) -> Ints:
        """Select the rows in `order`, skipping each that overlaps a selected one; sort them."""
        start, end = self.global_start, self.global_end
        rank = np.full(len(self), len(order))
        rank[order] = np.arange(len(order))
        # In most clusters the best candidate overlaps all others, so that no loop is needed.
        best_rank = np.minimum.reduceat(rank, find_run_starts(self.cluster).nonzero()[0])
        best = np.append(order, 0)[best_rank][self.cluster[order]]
        selected = order[order == best].tolist()
        remaining = order[(end[order] <= start[best]) | (end[best] <= start[order])]
        covered = bytearray(int(end[remaining].max(initial=0)))
        columns = remaining.tolist(), start[remaining].tolist(), end[remaining].tolist()
        for row, span_start, span_end in zip(*columns, strict=True):
            if covered.find(1, span_start, span_end) < 0:
                covered[span_start:span_end] = b"\1" * (span_end - span_start)
                selected.append(row)
        return np.sort(np.array(selected, dtype=np.intp))
