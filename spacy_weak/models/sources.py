"""The sources' votes in canonical order, and the weights that correct for correlated sources."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..tokens.labels import LabelScheme
from ..tokens.votes import Votes
from ..ty import Settings
from ..util.arrays import Bools, Floats, Ints, find_run_starts, find_unique, make_coo_matrix
from ..util.stored_fields import stored_field

# Below 1, so that two sources that always agree still outweigh a third.
_MAX_CORRELATION = 0.98
_COPY_CORRELATION = 0.9  # above this, two sources are copies of each other


class Ballots:
    """Deduplicated votes, sorted by span, label and source, so that input order has no effect.

    Array attributes have shape (votes,). The global start and end are token offsets in the
    concatenation of all documents; the end is exclusive.
    """

    def __init__(self, votes: Votes, scheme: LabelScheme) -> None:
        votes = votes.with_sources(sorted(votes.sources)).with_labels(scheme.vote_labels)
        if not (is_nonempty := votes.start < votes.end).all():
            votes = votes.select_votes(is_nonempty)
        offset, length = votes.offsets.take(votes.doc), votes.end - votes.start
        length_bits, label_bits, source_bits = (
            int(limit).bit_length()
            for limit in (length.max(initial=0), len(votes.labels), len(votes.sources))
        )
        # Each vote is packed into one integer key, which sorts much faster than five columns.
        span: Ints = (offset + votes.start) << length_bits | length
        key_bits = votes.n_tokens.bit_length() + length_bits + label_bits + source_bits
        unique_spans = find_unique(span) if key_bits > 63 else None
        key: Ints = span if unique_spans is None else unique_spans.searchsorted(span)
        key = key.astype(np.int32) if key_bits < 32 else key.astype(np.int64, copy=False)
        key = (key << label_bits | votes.label) << source_bits | votes.source
        key.sort()  # permutes only within documents, so `doc` and `offset` stay aligned
        doc = votes.doc
        if not (is_distinct := find_run_starts(key)).all():
            key, doc, offset = key[is_distinct], doc[is_distinct], offset[is_distinct]
        self.span_label_key = key >> source_bits  # equal for votes with the same span and label
        self.span_key = self.span_label_key >> label_bits  # equal for votes on the same span
        span = self.span_key if unique_spans is None else unique_spans[self.span_key]
        self.global_start = (span >> length_bits).astype(np.int64, copy=False)
        length = _extract_low_bits(span, length_bits)
        start = (self.global_start - offset).astype(np.int32)
        self.scheme = scheme
        self.votes = replace(
            votes,
            doc=doc,
            source=_extract_low_bits(key, source_bits),
            start=start,
            end=start + length,
            label=_extract_low_bits(self.span_label_key, label_bits),
        )

    @cached_property
    def global_end(self) -> Ints:
        """The exclusive global end of each vote."""
        return self.global_start + (self.votes.end - self.votes.start)

    @cached_property
    def span_label_index(self) -> Ints:
        """The index of each vote's `span_label_key` among the distinct keys."""
        return find_run_starts(self.span_label_key).cumsum() - 1

    @cached_property
    def has_agreeing_vote(self) -> Bools:
        """Whether another source votes for the same span and label."""
        mask = ~find_run_starts(self.span_label_key)
        mask[:-1] |= mask[1:]
        return mask

    @cached_property
    def positive(self) -> Bools:
        """Whether each vote is for a label or group, rather than a veto."""
        return self.scheme.positive.take(self.votes.label)

    def count_agreements(self) -> Floats:
        """Count the (span, label) pairs that two sources both vote for: (sources, sources)."""
        shape = (int(self.span_label_index.max(initial=0)) + 1, len(self.votes.sources))
        incidence = make_coo_matrix(self.span_label_index, self.votes.source, shape).tocsr()
        return (incidence.T @ incidence).toarray()


def _extract_low_bits(packed: Ints, bit_count: int) -> Ints:
    return (packed & (1 << bit_count) - 1).astype(np.int32, copy=False)


class VoteWeights(NamedTuple):
    """The weights of a batch of votes, and their indices into the fitted tables."""

    source_rows: Ints  # (sources,): the row in `SourceStatistics`
    source_weight: Floats  # (sources,): from the settings
    source_label_index: Ints  # (votes,)
    redundancy_weight: Floats  # (votes,): below 1 if correlated sources cast the same vote
    weight: Floats  # (votes,): the product of source, dependency and redundancy weights


@dataclass(frozen=True)
class SourceStatistics:
    """The index, correlations and dependency weights of the sources that a model was fitted on.

    Arrays have a row for each source, and a last row for any unknown source. Models keep their
    counts by source label: a (source, vote label) pair that occurs in the corpus. The source
    labels of the last row never get a count, so their estimates equal the priors.
    """

    names: list[str] = stored_field("names")
    # (sources + 1, sources + 1): 0 up to the baseline agreement, near 1 for copies.
    correlation: Floats = stored_field("likeness")
    source_label_index: Ints = stored_field("channels")  # (sources + 1, vote labels)
    dependency_weights: Floats = stored_field("weights")  # (sources + 1, vote labels)

    @classmethod
    def from_votes(
        cls, sorted_votes: Ballots, settings: Settings, baseline_agreement: float = 1.0
    ) -> Self:
        """Estimate the statistics. Agreement above `baseline_agreement` counts as correlation."""
        votes = sorted_votes.votes
        is_used = np.zeros((len(votes.sources) + 1, len(votes.labels)), dtype=bool)
        is_used[votes.source, votes.label] = is_used[-1] = True
        indices = is_used.cumsum().reshape(is_used.shape) - 1
        excess = _compute_agreement(sorted_votes) - baseline_agreement
        correlation = excess / max(1 - baseline_agreement, 1e-9)
        correlation = np.pad(correlation.clip(0, _MAX_CORRELATION), (0, 1))
        np.fill_diagonal(correlation, 0)
        recall = _compute_dependency_recall(sorted_votes, [votes.reads, settings.dependencies])
        weights = np.exp(-settings.gamma * np.pad(recall, ((0, 1), (0, 0))))
        return cls(votes.sources, correlation, np.where(is_used, indices, indices[-1]), weights)

    def limit_correlation(self, max_total: float) -> Self:
        """Scale the correlations so that each source's sum, without copies, is <= `max_total`."""
        is_copy = self.correlation > _COPY_CORRELATION
        totals = (self.correlation * ~is_copy) @ (1 / (1 + is_copy.sum(1)))
        scale = max_total / totals.clip(max_total)
        pair_scale = np.where(is_copy, 1, np.minimum.outer(scale, scale))
        return replace(self, correlation=self.correlation * pair_scale)

    @cached_property
    def _row_by_name(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def get_source_rows(self, votes: Votes) -> Ints:
        """Return the row of each of `votes.sources`; the last row for an unknown source."""
        rows = [self._row_by_name.get(name, len(self.names)) for name in votes.sources]
        return np.array(rows, dtype=np.intp)

    @cached_property
    def source_labels(self) -> tuple[Ints, ...]:
        """The source row and the vote label of each source label, as two arrays."""
        is_used = self.source_label_index != self.source_label_index[-1]
        is_used[-1] = True
        return is_used.nonzero()

    @property
    def source_label_count(self) -> int:
        return len(self.source_labels[0])

    def compute_vote_weights(self, sorted_votes: Ballots, settings: Settings) -> VoteWeights:
        """Compute the weight of each vote, and look up its source label."""
        votes = sorted_votes.votes
        rows, source_weight = self.get_source_rows(votes), settings.source_weights(votes)
        cell = (votes.source * len(votes.labels) + votes.label).astype(np.intp)
        redundancy_weight = self.compute_redundancy_weights(sorted_votes, rows)
        weight = (source_weight[:, None] * self.dependency_weights[rows]).take(cell)
        indices = self.source_label_index[rows].take(cell)
        return VoteWeights(
            rows, source_weight, indices, redundancy_weight, weight * redundancy_weight
        )

    def compute_redundancy_weights(self, sorted_votes: Ballots, source_rows: Ints) -> Floats:
        """Return 1 / (1 + the summed correlation with the agreeing sources): (votes,)."""
        correlation = self.correlation[source_rows][:, source_rows]
        is_correlated = correlation.any(1)
        weight = np.ones(len(sorted_votes.global_start))
        if not (width := np.count_nonzero(is_correlated)):
            return weight
        source_columns = np.where(is_correlated, is_correlated.cumsum() - 1, -1)
        column = source_columns.take(sorted_votes.votes.source)
        redundant = ((column >= 0) & sorted_votes.has_agreeing_vote).nonzero()[0]
        if len(redundant):
            row = find_run_starts(sorted_votes.span_label_key.take(redundant)).cumsum() - 1
            cells = row * width + column.take(redundant)
            incidence = np.zeros((row[-1] + 1, width), dtype=np.float32)
            incidence.ravel()[cells] = 1
            totals = incidence @ correlation[is_correlated][:, is_correlated].astype(np.float32)
            weight[redundant] = 1 / (1 + totals.take(cells)).astype(float)
        return weight


def _compute_agreement(sorted_votes: Ballots) -> Floats:
    """Return the smoothed cosine between the votes of two sources, on the documents that both
    were applied to: (sources, sources)."""
    votes, span_label_index = sorted_votes.votes, sorted_votes.span_label_index
    applied_mask = votes.applied_mask[:, :1] if votes.applied_mask.all() else votes.applied_mask
    counts_by_doc = make_coo_matrix(votes.source, votes.doc, (len(votes.sources), votes.n_docs))
    vote_counts = counts_by_doc @ applied_mask.astype(float)
    # Smoothing keeps a few equal votes, or one repeated text, from making sources copies.
    distinct_count = len(votes.source)
    if len(votes.words):
        distinct_count = len(
            find_unique(
                votes.words[sorted_votes.global_start[find_run_starts(span_label_index)], 0]
            )
        )
    smoothing = max(3, (span_label_index.max(initial=0) + 1) / max(distinct_count, 1))
    return sorted_votes.count_agreements() / (np.sqrt(vote_counts * vote_counts.T) + smoothing)


def _compute_dependency_recall(
    sorted_votes: Ballots, dependency_maps: Sequence[Mapping[str, Sequence[str]]]
) -> Floats:
    """Return each source's summed recall of the votes of its declared neighbours, as in equation
    4 of Lison et al. (2021): (sources, vote labels)."""
    votes, span_label_index = sorted_votes.votes, sorted_votes.span_label_index
    row = {name: index for index, name in enumerate(votes.sources)}
    pairs = {
        pair
        for dependencies in dependency_maps
        for name, others in dependencies.items()
        for other in others
        if name in row and other in row and name != other
        for pair in ((row[name], row[other]), (row[other], row[name]))
    }
    recall = np.zeros((len(row), len(votes.labels)))
    for source, neighbour in sorted(pairs):
        mask = votes.source == neighbour
        is_repeated = np.isin(span_label_index[mask], span_label_index[votes.source == source])
        labels = votes.label[mask]
        totals = np.bincount(labels, minlength=len(votes.labels))
        recall[source] += np.bincount(labels, is_repeated, len(totals)) / np.maximum(totals, 1)
    return recall
