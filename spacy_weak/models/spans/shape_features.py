"""Orthographic and context features of entities: the tokens in and beside them, and the length."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array

from ...tokens.votes import Votes
from ...util.arrays import (
    Bools,
    Floats,
    Hashes,
    Ints,
    expand_ranges,
    lookup_sorted,
    make_coo_matrix,
)
from ...util.stored_fields import stored_field
from .candidates import Candidates

_MIN_WORD_COUNT = 50  # a word this frequent is a token class; others are classed by shape
_SMOOTHING = 0.3
# The features: each token class in each position, then each length, capped at `_MAX_LENGTH`.
_BEFORE, _AFTER, _ONLY, _FIRST, _INNER, _LAST = range(6)
_POSITION_COUNT, _MAX_LENGTH = 6, 6


@dataclass(frozen=True)
class ShapeFeatures:
    """The log-odds of each token class at each position of an entity.

    The token classes are the frequent words, the shapes, an unknown shape and a document boundary.
    """

    words: Hashes = stored_field("words")
    shapes: Hashes = stored_field("shapes")
    shape_index: Ints = stored_field("shape")  # (token classes,)
    frequency: Floats = stored_field("share")  # (token classes,), relative to the corpus
    # (features, labels), or (features, 1) if pooled: the log-odds of entities against all tokens.
    odds: Floats = stored_field("odds")
    # (labels,): whether the corpus had an entity to learn from.
    has_entities: Bools = stored_field("applies")
    weight: float = stored_field("weight", 0.7)
    # All atypical spans get this score. Its magnitude must stay well below that of an accurate
    # vote, or a small change in that vote's weight would flip all of them at once.
    min_score: float = stored_field("floor", -3.0)

    @classmethod
    def from_votes(cls, votes: Votes) -> Self:
        """Build the token classes of the corpus, with no odds."""
        keys = _hash_word_and_shape(votes.words)
        words, word_counts = np.unique(keys, return_counts=True)
        words, word_counts = (
            words[word_counts >= _MIN_WORD_COUNT],
            word_counts[word_counts >= _MIN_WORD_COUNT],
        )
        shapes, shape_counts = np.unique(votes.words[:, 1], return_counts=True)
        shape_keys = np.zeros(len(words) + 1, dtype=np.uint64)
        shape_keys[lookup_sorted(words, keys)] = votes.words[:, 1]
        word_shape = lookup_sorted(shapes, shape_keys[:-1])
        rare_counts = shape_counts - np.bincount(word_shape, word_counts, len(shapes))
        counts = np.concatenate([word_counts, rare_counts + 0.5, [0.5, votes.n_docs]])
        shape = np.concatenate([word_shape, np.arange(len(shapes) + 2)])
        return cls(words, shapes, shape, counts / counts.sum(), np.zeros(0), np.zeros(0, bool))

    def extract_features(self, candidates: Candidates) -> coo_array:
        """Return the feature counts: (candidates, features)."""
        votes, class_count = candidates.sorted_votes.votes, len(self.frequency)
        row, token = expand_ranges(candidates.global_start - 1, candidates.global_end + 1)
        tokens = votes.words.take(token, axis=0, mode="clip")
        token_class = lookup_sorted(self.words, _hash_word_and_shape(tokens))
        is_rare = token_class == len(self.words)
        token_class[is_rare] += lookup_sorted(self.shapes, tokens[is_rare, 1])
        after = (candidates.length + 2).cumsum() - 1
        before = after - candidates.length - 1
        token_class[before[candidates.global_start == votes.offsets[candidates.doc]]] = (
            class_count - 1
        )
        token_class[after[candidates.global_end == votes.offsets[candidates.doc + 1]]] = (
            class_count - 1
        )
        position = np.full(len(row), _INNER)
        position[before], position[after], position[after - 1] = _BEFORE, _AFTER, _LAST
        position[before + 1] = np.where(candidates.length == 1, _ONLY, _FIRST)
        length = _POSITION_COUNT * class_count + np.minimum(candidates.length, _MAX_LENGTH) - 1
        rows = np.concatenate([row, np.arange(len(candidates))])
        columns = np.concatenate([position * class_count + token_class, length])
        return make_coo_matrix(
            rows, columns, (len(candidates), _POSITION_COUNT * class_count + _MAX_LENGTH)
        )

    def compute_scores(self, features: coo_array) -> Floats:
        """Return the log-odds for the result of `extract_features`: (candidates, labels)."""
        return np.maximum(self.weight * (features @ self.odds), self.min_score) * self.has_entities

    def estimate_odds(self, counts: Floats) -> Floats:
        """Estimate `odds` from the feature counts: (features, labels) or (features, 1)."""
        class_counts = counts[:-_MAX_LENGTH].reshape(_POSITION_COUNT, len(self.frequency), -1)
        pooled = class_counts.sum(2)
        by_shape = np.array([np.bincount(self.shape_index, row) for row in pooled])
        odds = _refine_odds(np.ones(1), by_shape, np.bincount(self.shape_index, self.frequency))[
            :, self.shape_index
        ]
        odds = _refine_odds(odds, pooled, self.frequency)[:, :, None]
        if counts.shape[1] > 1:
            odds = _refine_odds(odds, class_counts, self.frequency[:, None])
        lengths = counts[-_MAX_LENGTH:] + 1
        return np.log(np.vstack([odds.reshape(-1, odds.shape[2]), lengths / lengths.sum(0)]))


def _refine_odds(odds: Floats, counts: Floats, frequency: Floats) -> Floats:
    """Multiply the coarser estimate `odds` by the smoothed ratio of observed to expected counts."""
    expected = counts.sum(1, keepdims=True) * frequency * odds
    return odds * (counts + _SMOOTHING) / (expected + _SMOOTHING)


def _hash_word_and_shape(words: Hashes) -> Hashes:
    return words[:, 0] * np.uint64(31) + words[:, 1]
