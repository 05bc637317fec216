"""Alignment of spans between Docs with the same text hash, whatever their tokens and spacing."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate

from spacy.attrs import ORTH
from spacy.tokens import Doc

from ..util.cache import WordCache
from .gold import Gold
from .votes import TokenSpan

_nonspace_lengths = WordCache(lambda word: len("".join(word.split())))


def to_nonspace_offsets(doc: Doc, spans: Iterable[TokenSpan]) -> list[TokenSpan]:
    """Convert token offsets to offsets that count the characters other than whitespace."""
    offsets = _compute_token_offsets(doc)
    return [(offsets[start], offsets[end], label) for start, end, label in spans]


def to_token_offsets(doc: Doc, spans: Iterable[TokenSpan]) -> list[TokenSpan]:
    """Invert `to_nonspace_offsets`. A span that splits a token is expanded to cover it."""
    offsets = _compute_token_offsets(doc)
    return [
        (bisect_right(offsets, start) - 1, bisect_left(offsets, end), label)
        for start, end, label in spans
        if start < end
    ]


def align_gold(gold: Gold, source: Doc, target: Doc) -> Gold:
    """Move gold from the tokens of `source` to those of `target`."""
    if gold.spans is None or source.to_array(ORTH).tolist() == target.to_array(ORTH).tolist():
        return gold
    votes = to_token_offsets(target, to_nonspace_offsets(source, gold.to_votes(len(source))))
    return Gold.from_votes(votes, len(target), gold.cats, gold.is_exhaustive)


def _compute_token_offsets(doc: Doc) -> list[int]:
    lengths = _nonspace_lengths(doc.to_array(ORTH).tolist(), doc.vocab.strings)
    return list(accumulate(lengths, initial=0))
