"""Removes word separators from a span label model's input, and restores the token offsets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps

import numpy as np
from spacy.strings import StringStore

from ...tokens.posterior import Posterior
from ...tokens.votes import GoldVotes, Votes
from ...tokens.whitespace import is_blank, is_word_separator, strip_format_characters
from ...util.arrays import Floats, Ints

# A direct-mapped cache of the hashes of shapes that are printable and not blank.
_regular_shapes = np.zeros(2**16, dtype=np.uint64)


def _find_irregular_tokens(votes: Votes) -> Ints:
    """Return the indices of the tokens that may be blank or have format characters."""
    shapes = votes.words[:, 1]
    indices = (_regular_shapes.take(shapes.astype(np.uint16)) != shapes).nonzero()[0]
    if not len(indices):
        return indices
    irregular_keys = []
    for key in np.unique(shapes[indices]).tolist():
        shape = votes.lookup_string(key)  # "LONG" for any token of 100 characters or more
        if shape and (shape == "LONG" or is_blank(shape) or not shape.isprintable()):
            irregular_keys.append(key)
        elif shape:
            _regular_shapes[key % len(_regular_shapes)] = key
    return indices[np.isin(shapes[indices], np.array(irregular_keys, dtype=np.uint64))]


class SeparatorFilter:
    """Converts between the token offsets of `votes` and offsets without word separators."""

    def __init__(self, votes: Votes, irregular_indices: Ints) -> None:
        self.votes, self.strings = votes, StringStore()
        keys, rows = np.unique(votes.words[irregular_indices], return_inverse=True)
        rows, texts = rows.reshape(-1, 2), list(map(votes.lookup_string, keys.tolist()))
        is_word, is_visible = np.ones((2, votes.n_tokens), dtype=bool)
        is_word[irregular_indices] = ~np.array(list(map(is_word_separator, texts)))[rows[:, 0]]
        is_visible[irregular_indices] = ~np.array(list(map(is_blank, texts)))[rows[:, 0]]
        texts = ["\n\n" if is_blank(text) else strip_format_characters(text) for text in texts]
        words = votes.words.copy()
        words[irregular_indices] = np.array(list(map(self.strings.add, texts)), np.uint64)[rows]
        self.words, self.token_indices = words[is_word], is_word.nonzero()[0]
        self.visible_indices = is_visible.nonzero()[0]
        self.word_offsets = np.append(0, is_word.cumsum())  # for each token offset
        self.doc_offsets = self.word_offsets[votes.offsets]

    def remove_separators(self, votes: Votes) -> Votes:
        """Convert votes on the same Docs to word offsets, and trim blank tokens off their edges."""
        bounds = votes.offsets[votes.doc] + np.stack([votes.start, votes.end])
        start, end = self.visible_indices.searchsorted(bounds)
        votes = votes.select_votes(has_word := start < end)
        edges = self.visible_indices[np.stack([start, end - 1])[:, has_word]]
        start, last = (self.word_offsets[edges] - self.doc_offsets[votes.doc]).astype(np.int32)
        return replace(
            votes,
            start=start,
            end=last + 1,
            lengths=np.diff(self.doc_offsets),
            words=self.words,
            strings=[*self.votes.strings, self.strings],
        )

    def restore_offsets[T: (Votes, Posterior)](self, spans: T) -> T:
        edges = self.doc_offsets[spans.doc] + np.stack([spans.start, spans.end - 1])
        start, last = (self.token_indices[edges] - self.votes.offsets[spans.doc]).astype(np.int32)
        return replace(spans, start=start, end=last + 1)

    def restore_posterior(self, posterior: Posterior) -> Posterior:
        if evidence := posterior.evidence:
            votes = self.restore_offsets(evidence.votes)
            votes = replace(votes, lengths=self.votes.lengths, words=self.votes.words)
            evidence = replace(evidence, votes=votes)
        compute = posterior.token_probabilities
        compute = compute and partial(self._restore_probabilities, compute)
        posterior = replace(posterior, evidence=evidence, token_probabilities=compute)
        return self.restore_offsets(posterior)

    def _restore_probabilities(self, compute: Callable[[], Floats]) -> Floats:
        """Give each separator the smaller probability of the two words beside it in its Doc."""
        doc_indices = np.arange(self.votes.n_docs).repeat(self.votes.lengths)
        before, after = self.word_offsets[1:] - 1, self.word_offsets[:-1]
        is_inside = before >= self.doc_offsets[doc_indices]
        is_inside &= after < self.doc_offsets[doc_indices + 1]
        probabilities = np.pad(compute(), ((0, 1), (0, 0)))
        left, right = probabilities[before], probabilities[after]
        smaller: Floats = np.minimum(left, right)
        return smaller * is_inside[:, None]


def _make_filter(votes: Votes) -> SeparatorFilter | None:
    indices = _find_irregular_tokens(votes)
    return SeparatorFilter(votes, indices) if len(indices) else None


def remove_separators(votes: Votes, gold: GoldVotes | None) -> tuple[Votes, GoldVotes | None]:
    """Convert the arguments of `fit` to word offsets."""
    if separator_filter := _make_filter(votes):
        votes = separator_filter.remove_separators(votes)
    if gold is not None and (separator_filter := _make_filter(gold.votes)):
        gold = GoldVotes(*map(separator_filter.remove_separators, gold))
    return votes, gold


def ignore_separators[M](
    predict: Callable[[M, Votes], Posterior],
) -> Callable[..., Posterior]:
    """Decorate a `predict` method, so that it works in word offsets."""

    @wraps(predict)
    def predict_in_word_offsets(model: M, votes: Votes) -> Posterior:
        if not (separator_filter := _make_filter(votes)):
            return predict(model, votes)
        posterior = predict(model, separator_filter.remove_separators(votes))
        return separator_filter.restore_posterior(posterior)

    return predict_in_word_offsets
