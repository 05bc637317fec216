"""Word features: the association between the labels and the words of a span or a text."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import coo_array

from ..util.arrays import (
    Bools,
    Floats,
    Hashes,
    Ints,
    find_unique,
    lookup_sorted,
    make_coo_matrix,
    sum_rows,
)
from ..util.stored_fields import stored_field

_NO_CONTEXT = np.empty((0, 0), dtype=np.uint64)


@dataclass(frozen=True)
class WordTable:
    """The expected number of rows with each word and label."""

    words: Hashes = stored_field("words")  # (words,), sorted
    counts: Floats = stored_field("counts")  # (words, labels)
    prior: Floats = stored_field("prior")  # (labels,)
    smoothing: float = stored_field("smoothing", 0.3)
    context_weight: float = stored_field("context_weight", 0.5)
    # Higher than `smoothing`, because most rare context words are noise.
    context_smoothing: float = stored_field("context_smoothing", 2.0)

    @classmethod
    def from_rows(
        cls, row: Ints, keys: Hashes, row_count: int, context: Hashes = _NO_CONTEXT
    ) -> Self:
        """Build the vocabulary, with no counts. The arguments are those of `WordFeatures`.

        A word that occurs in only one row is omitted: it could only repeat that row's label.
        """
        context_row = np.arange(len(context)).repeat(context.shape[1])
        vocabulary, word = np.unique(np.append(keys, context), return_inverse=True)
        pairs = find_unique(word * row_count + np.append(row, context_row))
        return cls(vocabulary[np.bincount(pairs // row_count) > 1], np.zeros((0, 0)), np.zeros(0))


class WordFeatures:
    """The distinct words of each row that are in the vocabulary of `table`.

    row, keys: the row index and the word hash of each token.
    context: further hashes with a lower weight, with shape (rows, context words).
    scored_mask: the rows to score, by default all. Counting always uses all rows.
    """

    def __init__(
        self,
        table: WordTable,
        row: Ints,
        keys: Hashes,
        row_count: int,
        context: Hashes = _NO_CONTEXT,
        scored_mask: Bools | None = None,
    ) -> None:
        size = len(table.words) + 1  # the last index is for out-of-vocabulary words
        row, word = np.divmod(find_unique(row * size + lookup_sorted(table.words, keys)), size)
        weight = np.bincount(row)[row] ** -0.5  # words are not independent
        smoothing = np.repeat([table.smoothing, table.context_smoothing], [len(row), context.size])
        row = np.concatenate([row, np.arange(len(context)).repeat(context.shape[1])])
        word = np.concatenate([word, lookup_sorted(table.words, context.ravel())])
        weight = np.concatenate([weight, np.full(context.size, table.context_weight)])
        is_known = word < size - 1
        self._pairs, self._shape = (word[is_known], row[is_known]), (size - 1, row_count)
        scored = (is_known if scored_mask is None else is_known & scored_mask[row]).nonzero()[0]
        self.row, self.word, self._smoothing = row[scored], word[scored], smoothing[scored, None]
        shape = row_count, len(scored)
        self._entry_weights = make_coo_matrix(
            self.row, np.arange(len(scored)), shape, weight[scored]
        )

    @cached_property
    def _word_row_matrix(self) -> coo_array:
        return make_coo_matrix(*self._pairs, self._shape)

    def count_words(self, table: WordTable, probabilities: Floats) -> WordTable:
        """Return `table` with the expected counts under `probabilities` (rows, labels)."""
        counts = self._word_row_matrix @ probabilities
        totals = counts.sum(0) + 1
        return replace(table, counts=counts, prior=totals / totals.sum())

    def compute_scores(self, table: WordTable, excluded_counts: Floats | None = None) -> Floats:
        """Return the weighted sums of log(P(label | word) / P(label)): (rows, labels).

        excluded_counts: each row's own contribution to the table, for leave-one-out scores.
        """
        counts = table.counts.take(self.word, axis=0)
        if excluded_counts is not None:
            counts -= excluded_counts.take(self.row, axis=0)
        counts += self._smoothing.dot(len(table.prior) * table.prior[None])
        counts /= sum_rows(counts).dot(table.prior[None])
        return self._entry_weights @ np.log(counts, out=counts)
