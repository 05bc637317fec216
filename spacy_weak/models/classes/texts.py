"""The sparse label matrix that the class models score."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ...tokens.labels import MISSING_LABEL, VETO, LabelScheme
from ...tokens.votes import Votes
from ...ty import Settings
from ...util.arrays import (
    Bools,
    Floats,
    Ints,
    compute_row_max,
    find_run_starts,
    find_unique,
    make_coo_matrix,
    normalize_rows,
    sum_rows,
)
from ..em import ClampedLabels
from ..sources import Ballots


class Texts:
    """A sparse label matrix, with a row for each text that has a vote.

    The states are the labels and, with `multilabel`, a last one for none of them.
    """

    def __init__(self, votes: Votes, scheme: LabelScheme, settings: Settings) -> None:
        end = votes.lengths.astype(np.int32).take(votes.doc)
        # No words, or `SourceStatistics` would count texts with the same first word as repeats.
        text_votes = replace(
            votes, start=np.zeros_like(votes.start), end=end, words=votes.words[:0]
        )
        self.sorted_votes = Ballots(text_votes, scheme)
        self.scheme, self.settings = scheme, settings
        self.votes = replace(self.sorted_votes.votes, words=votes.words)
        is_row_start = find_run_starts(self.votes.doc)
        self.doc_indices = self.votes.doc[is_row_start]  # (rows,)
        self.row = is_row_start.cumsum() - 1  # (votes,)
        self.has_none_state = settings.multilabel
        self.state_count = len(scheme.labels) + self.has_none_state
        # (vote labels, states): 1 if the vote supports the state, -1 if it vetoes it, else 0.
        self.polarity = np.zeros((len(scheme.polarity), self.state_count))
        self.polarity[:, : len(scheme.labels)] = scheme.polarity

    def __len__(self) -> int:
        return len(self.doc_indices)

    @cached_property
    def is_consistent(self) -> Bools:
        """Whether a vote is correct for a text in each state: (vote labels, states)."""
        return np.where(self.scheme.positive[:, None], self.polarity > 0, self.polarity == 0)

    def count_votes(self, weight: Floats) -> Floats:
        """Sum `weight` (votes,) into an array with shape (rows, vote labels)."""
        width = len(self.votes.labels)
        cells = np.bincount(self.row * width + self.votes.label, weight, len(self) * width)
        return cells.reshape(len(self), width)

    def majority(self, weight: Floats) -> Floats:
        """Return the weighted majority vote as probabilities: (rows, states).

        `weight` has shape (votes,), and a veto counts negatively. If no state has a positive
        total, the probability is uniform over the states with the highest one.
        """
        net_counts = self.count_votes(weight) @ self.polarity
        positive_counts = net_counts.clip(0).round(9)
        is_maximum = find_row_maxima(net_counts).astype(float)
        return normalize_rows(np.where(sum_rows(positive_counts) > 0, positive_counts, is_maximum))

    def clamp_labels(self, gold: Votes) -> ClampedLabels:
        """Return the gold state of each row that has one."""
        labels = self.scheme.labels
        positives = gold.with_labels(labels)
        states = np.zeros((gold.n_docs, self.state_count))
        states[positives.doc, positives.label] = 1
        if self.has_none_state:
            is_exhaustive = gold.applied_mask[:, 0].copy()
            is_exhaustive[gold.with_labels([MISSING_LABEL]).doc] = False
            negatives = gold.with_labels([VETO + label for label in labels])
            is_all_negative = np.bincount(negatives.doc, None, gold.n_docs) == len(labels)
            states[:, -1] = ~states.any(1) & (is_exhaustive | is_all_negative)
        states = states[self.doc_indices]
        return ClampedLabels(np.any(states, axis=1), normalize_rows(states))

    def get_fixed_prior(self) -> Floats:
        """Return the prior from the settings if it is a mapping, else a uniform one: (states,)."""
        if isinstance(prior := self.settings.prior, str):
            return np.full(self.state_count, 1 / self.state_count)
        probabilities = [prior[label] for label in self.scheme.labels]
        probabilities += [max(1 - sum(probabilities), 1e-6)] * self.has_none_state
        return np.array(probabilities) / sum(probabilities)

    def estimate_prior(self, counts: Floats) -> Floats:
        """Estimate the prior from `counts` (rows, states) if `prior` is "learned"; otherwise
        return the fixed prior."""
        if self.settings.prior != "learned":
            return self.get_fixed_prior()
        totals = counts.sum(0) + 1 + 0.05 * len(counts) / self.state_count
        totals[-1] += self.has_none_state * (self.votes.n_docs - len(counts))
        return totals / totals.sum()


class TextAbstentions:
    """An implicit (rows, sources) matrix, with 1 where the source was applied and abstained."""

    def __init__(self, applied_mask: Bools, row: Ints, source: Ints) -> None:
        shape = len(applied_mask), applied_mask.shape[1]
        self.always_applied = applied_mask.all(0) * 1.0
        other_sources = (self.always_applied == 0).nonzero()[0]
        applied_row, column = applied_mask[:, other_sources].nonzero()
        self.partly_applied = make_coo_matrix(applied_row, other_sources[column], shape)
        row, source = np.divmod(find_unique(row * shape[1] + source), shape[1])
        self.non_abstain = make_coo_matrix(row, source, shape)

    def __matmul__(self, table: Floats) -> Floats:
        return self.always_applied @ table + self.partly_applied @ table - self.non_abstain @ table

    def toarray(self) -> Floats:
        return self.always_applied + (self.partly_applied - self.non_abstain).toarray()


def find_row_maxima(scores: Floats) -> Bools:
    """Return a mask of the values that equal their row's maximum, up to rounding errors."""
    return scores >= compute_row_max(scores) - 1e-9
