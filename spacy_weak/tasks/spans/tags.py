"""BIO tags: their likelihoods under weak labels, and the decoding of spans.

Tag 0 is O. Label number n has the tags 2n + 1 for an entity's first token and 2n + 2 for the rest.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from ...tokens.aggregate import ScoredSpan
from ...tokens.labels import OUTSIDE, VETO
from .targets import SpanTargets

MIN_PROBABILITY = 0.02


def compute_likelihoods(
    targets: SpanTargets, length: int, labels: Sequence[str], missed: float
) -> np.ndarray:
    """Return P(weak label | true tag), with shape (tokens, tags).

    The sources miss the fraction `missed` of the entities, which is the likelihood without a vote.
    Under an entity, another tag counts as far as the label model's posterior allows it.
    """
    first_tag = {label: 2 * index + 1 for index, label in enumerate(labels)}
    table = np.full((length, 2 * len(labels) + 1), missed, dtype=np.float32)
    table[:, 0] = 1
    for start, end, _ in targets.undecided:
        table[start:end] = 1
    for start, end, label in targets.negative:
        if label == OUTSIDE:
            table[start:end, 1:] = 0
        elif tag := first_tag.get(label.removeprefix(VETO)):
            table[start:end, tag : tag + 2] = 0
    # Of nested entities, the longest is written last.
    for start, end, label, _ in sorted(targets.entities, key=lambda span: span[1] - span[0]):
        if tag := first_tag.get(label):
            table[start:end] = 0
            table[start, tag] = table[start + 1 : end, tag + 1] = 1
    for start, end, label, probability in targets.posterior:
        if tag := first_tag.get(label):
            for cells in table[start : start + 1, tag], table[start + 1 : end, tag + 1]:
                np.maximum(cells, probability, out=cells)
    return table


def decode_spans(tags: np.ndarray, lengths: Sequence[int], labels: Sequence[str]) -> list[list]:
    """Return each text's (start, end, label, probability) above `MIN_PROBABILITY`.

    `tags` has the probabilities of all texts' tokens. An entity that reaches a token goes on with
    the probability that the next token's "inside" tag has, given that.
    """
    bounds = np.cumsum([0, *lengths])
    first, inside = tags[:, 1::2], tags[:, 2::2]
    before = np.concatenate([np.zeros((1, len(labels)), tags.dtype), first + inside])
    before[bounds] = 0  # no span continues into the next text
    inside = np.concatenate([inside, before[:1]])
    continuation_probability = np.minimum(inside / np.maximum(before, 1e-6), 1) * (before > 0)
    start_probability = first + (inside * (1 - before))[:-1]
    start, label = np.nonzero(start_probability > MIN_PROBABILITY)
    prefix_probability, end = start_probability[start, label], start + 1
    spans_by_text: list[list] = [[] for _ in lengths]
    while len(start):
        span_probability, prefix_probability = (
            prefix_probability * (1 - continuation_probability[end, label]),
            prefix_probability * continuation_probability[end, label],
        )
        text = bounds.searchsorted(start, "right") - 1
        columns = text, start - bounds[text], end - bounds[text], label, span_probability
        for index, a, b, label_index, probability in zip(
            *(column[span_probability > MIN_PROBABILITY].tolist() for column in columns),
            strict=True,
        ):
            spans_by_text[index].append((a, b, labels[label_index], probability))
        start, end, label, prefix_probability = (
            x[prefix_probability > MIN_PROBABILITY]
            for x in (start, end + 1, label, prefix_probability)
        )
    return spans_by_text


def select_disjoint(
    spans: Iterable[ScoredSpan], occupied: Iterable[Sequence] = ()
) -> list[ScoredSpan]:
    """Greedily select the most probable spans that overlap neither each other nor `occupied`."""
    used = {token for start, end, *_ in occupied for token in range(start, end)}
    chosen = []
    for span in sorted(spans, key=lambda span: -span[3]):
        if used.isdisjoint(tokens := range(span[0], span[1])):
            used.update(tokens)
            chosen.append(span)
    return sorted(chosen)
