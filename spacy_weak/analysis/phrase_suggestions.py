"""Suggested phrases for word lists, behind `Analysis.suggest_wordings`. The task ranks them."""

from collections.abc import Container, Iterable, Iterator
from itertools import combinations, islice
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..errors import WeakError, format_suggestion
from ..matcher.candidates import get_role
from ..tokens.votes import Votes
from ..util.arrays import Hashes, Ints
from .aggregation_result import AggregationResult
lazy from .lf_analysis import Analysis

AUTO_ENCODER = "auto"
_CONTEXT_TOKENS = 6
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, for polynomial hashing


class TokenTable:
    """Arrays with a row for each token of a corpus.

    `word` identifies the lower-cased text, `shape` the word shape, and `form` the pair of both.
    `form_texts` has the text of each form, and `doc_ends` the end of each token's document.
    """

    def __init__(self, votes: Votes, stop_words: Container[str]) -> None:
        self.hashes = votes.words[:, 0] * _HASH_MULTIPLIER + votes.words[:, 1]
        self.form = np.unique(self.hashes, return_inverse=True)[1]
        forms = np.zeros((self.form.max() + 1, 2), dtype=np.uint64)
        forms[self.form] = votes.words
        self.word, self.shape = (np.unique(x, return_inverse=True)[1][self.form] for x in forms.T)
        self.form_texts = [
            _restore_case(*map(votes.lookup_string, form)) for form in forms.tolist()
        ]
        self.roles = np.array([get_role(text, stop_words) for text in self.form_texts])[self.form]
        self.doc_ends = votes.offsets[1:].repeat(votes.lengths)

    def get_texts(self, starts: Ints, lengths: Ints) -> list[list[str]]:
        """Return the token texts of each phrase."""
        return [
            [self.form_texts[form] for form in self.form[start : start + length].tolist()]
            for start, length in zip(starts, lengths, strict=True)
        ]

    def hash_phrases(self, starts: Ints, lengths: Ints) -> Hashes:
        """Return a hash of each phrase's sequence of forms."""
        keys, rows = np.zeros(len(starts), dtype=np.uint64), np.arange(len(starts))
        for step in range(lengths.max(initial=0)):
            rows = rows[lengths[rows] > step]
            keys[rows] = keys[rows] * _HASH_MULTIPLIER + self.hashes[starts[rows] + step] + step
        return keys

    def get_neighbours(self, tokens: Ints, step: int) -> Ints:
        """Return the word before (`step` -1) or after (1) each token. The boundary of a document
        has an identifier of its own."""
        neighbours = (tokens + step).clip(0, len(self.form) - 1)
        is_inside = (neighbours != tokens) & (self.doc_ends[neighbours] == self.doc_ends[tokens])
        return np.where(is_inside, self.word[neighbours], self.word.max() + 1)


def _restore_case(lower: str, shape: str) -> str:
    """Approximate a token's text, which `Votes` does not store. Inner capitals are lost."""
    if "X" not in shape:
        return lower
    return lower.capitalize() if "x" in shape else lower.upper()


class SuggestedPhrase(NamedTuple):
    """A suggested phrase."""

    start: int  # of one occurrence, as a row of the `TokenTable`
    length: int
    occurrence_count: int
    label: str


class PhraseQuery(NamedTuple):
    """The input from which a task suggests phrases."""

    result: AggregationResult
    tokens: TokenTable
    positives: Votes  # the labels that the suggestions should be similar to
    is_for_source: bool  # whether those are the votes of one source, whose list is to be extended
    encoder: str | None
    lang: str


@runtime_checkable
class PhraseSuggester(Protocol):
    """An optional part of a `Task`. A task without it gets no suggested phrases."""

    def suggest_phrases(self, query: PhraseQuery) -> Iterator[SuggestedPhrase]:
        """Yield phrases, best first."""


def suggest_phrases(
    analysis: Analysis, limit: int, source: str | None, label: str | None, encoder: str | None
) -> list[dict[str, Any]]:
    """Return the result of `Analysis.suggest_wordings`, whose `like` is `source`."""
    task, labels = analysis.estimator.task, analysis.estimator.scheme.labels
    if label is not None and label not in labels:
        raise WeakError(f"Unknown label {label!r}. {format_suggestion(label, labels)}")
    result = AggregationResult(analysis.estimator, analysis.sample)
    positives = result.aggregate() if source is None else _get_positive_votes(result, source)
    if not (len(positives.doc) and len(positives.words) and isinstance(task, PhraseSuggester)):
        return []
    tokens, lang = TokenTable(result.votes, analysis.nlp.Defaults.stop_words), analysis.nlp.lang
    query = PhraseQuery(result, tokens, positives, source is not None, encoder, str(lang))
    phrases = (x for x in task.suggest_phrases(query) if label in (None, x.label))
    selected = list(islice(_filter_redundant(phrases, tokens), max(limit, 0)))
    return list(_describe_phrases(analysis, result, selected))


def _get_positive_votes(result: AggregationResult, source: str) -> Votes:
    votes, scheme = result.votes, result.estimator.scheme
    if source not in votes.sources:
        raise WeakError(f"Unknown source {source!r}. {format_suggestion(source, votes.sources)}")
    labels = [x for index, x in enumerate(scheme.vote_labels) if scheme.positive[index]]
    votes = votes.with_sources([source]).with_labels(labels)
    if not len(votes.doc):
        raise WeakError(
            f"The source {source!r} has no positive vote in this corpus to compare phrases with. "
            f"Add a few entries that occur in the corpus."
        )
    return votes


def _filter_redundant(
    phrases: Iterable[SuggestedPhrase], tokens: TokenTable
) -> Iterator[SuggestedPhrase]:
    """Skip a phrase that differs from an earlier one only in case, or mostly occurs inside one."""
    selected: set[bytes] = set()
    container_counts: dict[bytes, int] = {}  # of the most frequent phrase that contains each key
    for phrase in phrases:
        words, count = tokens.word[phrase.start :][: phrase.length], phrase.occurrence_count
        if (key := words.tobytes()) not in selected and count >= 2 * container_counts.get(key, 0):
            selected.add(key)
            for start, end in combinations(range(phrase.length + 1), 2):
                part = words[start:end].tobytes()
                container_counts[part] = max(container_counts.get(part, 0), count)
            yield phrase


def _describe_phrases(
    analysis: Analysis, result: AggregationResult, phrases: list[SuggestedPhrase]
) -> Iterator[dict[str, Any]]:
    """Yield each phrase with its exact text and a context, which are read from the Docs."""
    offsets = result.votes.offsets
    instances = offsets.searchsorted([phrase.start for phrase in phrases], "right") - 1
    doc_indices = analysis.sample_indices[result.doc[instances]].tolist()
    distinct = sorted(set(doc_indices))
    docs = dict(zip(distinct, analysis.fetch(distinct), strict=True))
    for phrase, instance, doc_index in zip(phrases, instances, doc_indices, strict=True):
        start = int(phrase.start - offsets[instance] + result.start[instance])
        span = docs[doc_index][start : start + phrase.length]
        context = span.doc[max(start - _CONTEXT_TOKENS, 0) : span.end + _CONTEXT_TOKENS]
        yield {
            "text": span.text,
            "label": phrase.label,
            "count": phrase.occurrence_count,
            "example": " ".join(context.text.split()),
        }
