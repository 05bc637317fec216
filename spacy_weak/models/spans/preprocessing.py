"""Unsupervised vote preprocessing: random sources, boundary errors and abbreviations."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ...tokens.labels import LabelScheme
from ...tokens.votes import Votes, hash_word
from ...util.arrays import Floats, Hashes, Ints, expand_ranges, find_unique, lookup_sorted
from ..sources import Ballots

ABBREVIATIONS = "<abbreviations>"
_OPEN, _CLOSE, _SEMICOLON = map(hash_word, "();")
_MAX_CHANCE_LIFT = 2  # a source within this factor of chance is uninformative
_MIN_EXPECTED_OVERLAPS = 20  # the overlaps expected by chance that the test requires
_MIN_EXCLUSIONS = 5  # how often other sources must exclude a word before it is trimmed
_MAX_INSIDE_RATE = 0.2  # only words that are inside votes less often than this are trimmed


def find_sources_at_chance(votes: Votes, scheme: LabelScheme) -> list[str]:
    """Return the sources whose votes are independent of both the other sources and the words.

    The result is empty if that holds for every source that votes.
    """
    votes = votes.with_labels(scheme.vote_labels)
    votes = votes.select_votes(scheme.positive[votes.label])
    offset = votes.offsets[votes.doc]
    vote, token = expand_ranges(offset + votes.start, offset + votes.end)
    source, source_count = votes.source[vote], len(votes.sources)
    token_vote_counts = np.bincount(token, minlength=len(votes.words))
    coverage = np.bincount(source, minlength=source_count)
    overlap = np.bincount(source, token_vote_counts[token] > 1, source_count)
    cumulative_coverage = np.concatenate([[0], (token_vote_counts > 0).cumsum()])
    other_coverage = np.diff(cumulative_coverage[votes.offsets]) @ votes.applied_mask - (
        coverage - overlap
    )
    token_counts = (votes.lengths @ votes.applied_mask).clip(1)
    expected = coverage * other_coverage / token_counts
    lift = _smooth_odds(overlap / coverage.clip(1)) / _smooth_odds(other_coverage / token_counts)
    is_at_chance = (
        (expected >= _MIN_EXPECTED_OVERLAPS)
        & (lift < _MAX_CHANCE_LIFT)
        & (lift > 1 / _MAX_CHANCE_LIFT)
    )
    for index in is_at_chance.nonzero()[0]:
        applied_words = votes.words[votes.applied_mask[:, index].repeat(votes.lengths), 0]
        repeat_rate = _compute_repeat_rate(
            votes.words[find_unique(token[source == index]), 0], applied_words
        )
        is_at_chance[index] = (
            _smooth_odds(repeat_rate)
            < _MAX_CHANCE_LIFT * _smooth_odds(coverage / token_counts)[index]
        )
    if is_at_chance.sum() == (coverage > 0).sum():
        return []
    return [votes.sources[index] for index in is_at_chance.nonzero()[0]]


def _smooth_odds[T: (Floats, float)](fraction: T) -> T:
    return (fraction + 1e-6) / (1 - np.minimum(fraction, 1) + 1e-6)


def _compute_repeat_rate(voted_words: Hashes, applied_words: Hashes) -> float:
    """Return the mean fraction of a voted word's other occurrences that are voted too."""
    words, voted_counts = np.unique(voted_words, return_counts=True)
    other_counts = (
        np.bincount(lookup_sorted(words, applied_words), minlength=len(words) + 1)[:-1] - 1
    )
    repeat_count = (voted_counts * (voted_counts - 1) / other_counts.clip(1)).sum()
    return repeat_count / np.maximum(voted_counts[other_counts > 0].sum(), 1)


def _make_boundary_keys(sorted_votes: Ballots, source_rows: Ints, side: int) -> Hashes:
    """Hash each vote's source with its first (`side` 0) or last (`side` 1) word: (votes,)."""
    word = sorted_votes.votes.words[
        sorted_votes.global_end - 1 if side else sorted_votes.global_start, 0
    ]
    return word + (source_rows[sorted_votes.votes.source] * 2 + side).astype(np.uint64)


def learn_trim_keys(sorted_votes: Ballots, source_rows: Ints, weight: Floats) -> Hashes:
    """Return the sorted keys of the boundary words that a source includes and others exclude.

    `source_rows` has shape (sources,), and `weight` (votes,).
    """
    votes, start, end = sorted_votes.votes, sorted_votes.global_start, sorted_votes.global_end
    index, length = sorted_votes.span_label_index, end - start
    support = np.append(np.bincount(index, weight), 0)
    width, label_count = length.max(initial=0) + 1, len(votes.labels)
    span_label_keys = np.zeros(len(support) - 1, dtype=np.int64)
    span_label_keys[index] = (start * width + length) * label_count + votes.label
    trimmable = ((length > 1) & sorted_votes.positive).nonzero()[0]
    confirmed = (support[index[trimmable]] - 1).clip(0, 1)
    trimmable_keys: Ints = span_label_keys[index[trimmable]]
    trim_keys, words = [], []
    for side, token, key_shift in (0, start, width - 1), (1, end - 1, -1):
        trimmed_keys = trimmable_keys + key_shift * label_count
        trimmed_support = support[lookup_sorted(span_label_keys, trimmed_keys)].clip(0, 1)
        boundary_keys = _make_boundary_keys(sorted_votes, source_rows, side)[trimmable]
        competing = trimmed_support.nonzero()[0]
        keys, first_index, key = np.unique(
            boundary_keys[competing], return_index=True, return_inverse=True
        )
        exclusions = np.bincount(key, trimmed_support[competing])
        inclusions = np.bincount(lookup_sorted(keys, boundary_keys), confirmed, len(keys) + 1)[:-1]
        is_systematic = (exclusions >= _MIN_EXCLUSIONS) & (exclusions > 2 * inclusions)
        trim_keys.append(keys[is_systematic])
        first_competing: Ints = competing[first_index[is_systematic]]
        boundary_tokens: Ints = token[trimmable[first_competing]]
        words.append(votes.words[boundary_tokens, 0])
    inside_rates = _compute_inside_rates(sorted_votes, np.concatenate(words))
    return np.sort(np.concatenate(trim_keys)[inside_rates < _MAX_INSIDE_RATE])


def _compute_inside_rates(sorted_votes: Ballots, keys: Hashes) -> Floats:
    """Return the fraction of each word's occurrences that are inside a positive vote."""
    if not len(keys):
        return np.zeros(0)
    words, word = np.unique(keys, return_inverse=True)
    is_inside, mask = np.zeros(len(sorted_votes.votes.words)), sorted_votes.positive
    is_inside[expand_ranges(sorted_votes.global_start[mask], sorted_votes.global_end[mask])[1]] = 1
    word_index = lookup_sorted(words, sorted_votes.votes.words[:, 0])
    return np.bincount(word_index, is_inside)[word] / np.bincount(word_index)[word]


def trim_boundaries(sorted_votes: Ballots, source_rows: Ints, trim_keys: Hashes) -> Ballots:
    """Remove the boundary words in `trim_keys` from positive votes, leaving at least one token."""
    if not len(trim_keys):
        return sorted_votes
    votes, length = sorted_votes.votes, sorted_votes.global_end - sorted_votes.global_start
    trim_start, trim_end = (
        (
            lookup_sorted(trim_keys, _make_boundary_keys(sorted_votes, source_rows, side))
            < len(trim_keys)
        )
        & sorted_votes.positive
        for side in (0, 1)
    )
    trim_start &= length > 1
    trim_end &= length - trim_start > 1
    if not (trim_start | trim_end).any():
        return sorted_votes
    return Ballots(
        replace(votes, start=votes.start + trim_start, end=votes.end - trim_end),
        sorted_votes.scheme,
    )


def add_abbreviation_votes(votes: Votes, scheme: LabelScheme) -> Votes:
    """Add a source that gives the label of a voted span to each occurrence, in the same document,
    of the abbreviation that follows it in parentheses."""
    if not (votes.words[:, 0] == _OPEN).any():
        return votes
    labels = _find_definitions(votes.with_labels(scheme.vote_labels), scheme)
    if not labels:
        return votes
    doc_indices = np.unique([key[0] for key in labels])
    range_index, token = expand_ranges(votes.offsets[doc_indices], votes.offsets[doc_indices + 1])
    short_form = np.unique(np.array([word for _, word, _ in labels], dtype=np.uint64))
    is_match = lookup_sorted(short_form, votes.words[token, 0]) < len(short_form)
    doc, token = doc_indices[range_index[is_match]], token[is_match]
    doc_votes: list[list[tuple[int, int, str]]] = [[] for _ in range(votes.n_docs)]
    starts = (token - votes.offsets[doc]).tolist()
    for doc_index, start, word in zip(
        doc.tolist(), starts, votes.words[token].tolist(), strict=True
    ):
        if label := labels.get((doc_index, *word)):
            doc_votes[doc_index].append((start, start + 1, label))
    return votes.merge_sources(votes.replace_with_source(ABBREVIATIONS, doc_votes))


def _find_definitions(votes: Votes, scheme: LabelScheme) -> dict[tuple[int, int, int], str]:
    """Map (document, word hash, shape hash) to the majority label of the long form."""
    words = votes.words[:, 0]
    global_end = votes.offsets[votes.doc] + votes.end
    vote = (global_end + 2 < votes.offsets[votes.doc + 1]).nonzero()[0]
    vote = vote[words[global_end[vote]] == _OPEN]
    closing = words[global_end[vote] + 2]
    is_closed = (closing == _CLOSE) | (closing == _SEMICOLON)
    is_specific = scheme.specific[votes.label[vote]]
    vote = vote[is_closed & is_specific]
    shapes = votes.words[global_end[vote] + 1, 1].tolist()
    has_capitals = {shape: votes.lookup_string(shape).count("X") > 1 for shape in set(shapes)}
    vote = vote[np.array([has_capitals[shape] for shape in shapes], dtype=bool)]
    columns = votes.doc, global_end - votes.end + votes.start, global_end, votes.label
    vote_counts = Counter(zip(*(column[vote].tolist() for column in columns), strict=True))
    label_counts: dict[tuple[int, int, int], Counter[str]] = {}
    is_abbreviation = cache(partial(_is_abbreviation, cache(votes.lookup_string)))
    for (doc, start, end, label), count in vote_counts.items():
        word, shape = votes.words[end + 1].tolist()
        if is_abbreviation(word, *words[start:end].tolist()):
            label_counts.setdefault((doc, word, shape), Counter())[votes.labels[label]] += count
    return {
        key: max(sorted(counts), key=counts.__getitem__) for key, counts in label_counts.items()
    }


def _is_abbreviation(lookup_string: Callable[[int], str], short_form: int, *long_form: int) -> bool:
    letters = {letter for letter in lookup_string(short_form) if letter.isalpha()}
    texts = list(map(lookup_string, long_form))
    return letters <= set("".join(texts)) and any(word[:1] in letters for word in texts)
