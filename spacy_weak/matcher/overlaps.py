"""Resolves overlapping matches, and merges adjacent ones."""

import sys
from collections.abc import Iterable
from typing import Any

from spacy.tokens import Doc

from ..tokens.votes import Vote
from ..tokens.whitespace import get_word_index

_SENTINEL = (sys.maxsize, sys.maxsize, None)  # ends the last cluster


def drop_overlaps[T](
    spans: Iterable[tuple[int, int, T]], doc: Doc | None = None
) -> list[tuple[int, int, T]]:
    """Keep the longest, then the earliest, of overlapping spans, with all its labels, in order.

    With `doc`, a span's length does not count word separators.
    """
    selected: list[Any] = []
    cluster_index = cluster_end = 0  # of the current cluster of overlapping spans
    for span in [*sorted(spans), _SENTINEL]:
        if span[0] >= cluster_end:
            if len(selected) > cluster_index + 1:
                selected[cluster_index:] = _resolve_cluster(
                    selected[cluster_index:], cluster_end, doc
                )
            cluster_index = len(selected)
        if span[1] > cluster_end:
            cluster_end = span[1]
        selected.append(span)
    return selected[:-1]


def _resolve_cluster(spans: list[Any], cluster_end: int, doc: Doc | None) -> list[Any]:
    covering = [span for span in spans if span[0] == spans[0][0] and span[1] == cluster_end]
    if len(covering) == 1:
        return covering
    convert = int if doc is None else get_word_index(doc).to_word_offset
    spans.sort(key=lambda span: (convert(span[0]) - convert(span[1]), span[0], -span[1]))
    covered: set[int] = set()
    selected = set()
    for start, end, _ in spans:
        if start not in covered and end - 1 not in covered:
            selected.add((start, end))
            covered.update(range(start, end))
    return sorted({span for span in spans if span[:2] in selected})


def merge_adjacent(doc: Doc, votes: list[Vote]) -> list[Vote]:
    """Merge spans that are adjacent or joined by a hyphen. The longer one gives the label."""
    merged: list[Vote] = []
    words = get_word_index(doc)
    for start, end, label in words.to_word_spans(votes):
        if merged:
            previous_start, previous_end, previous_label = merged[-1]
            if start == previous_end or (
                start == previous_end + 1 and _is_hyphen(doc, words.token_indices[previous_end])
            ):
                label = label if end - start >= previous_end - previous_start else previous_label
                start = merged.pop()[0]
        merged.append((start, end, label))
    return words.to_token_spans(merged)


def _is_hyphen(doc: Doc, index: int) -> bool:
    text = doc[index - 1 : index + 2].text
    return doc[index].text == "-" and len(text.split()) == 1 and text == text.strip()
