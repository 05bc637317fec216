"""Training targets for spans: the aggregate, with gold in its place wherever that is annotated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ...tokens.aggregate import POSTERIOR_ATTR, Aggregate, ScoredSpan
from ...tokens.gold import Gold
from ...tokens.labels import MISSING_LABEL, OUTSIDE, VETO
from ...tokens.votes import Vote
from ...util.intervals import expand_intervals, group_into_intervals

_SPAN_FIELDS = ("entities", "undecided", "negative", "posterior", "incorrect")


@dataclass(frozen=True)
class SpanTargets:
    """A token that no span covers had no vote."""

    entities: Sequence[ScoredSpan] = ()
    undecided: Sequence[Vote] = ()
    negative: Sequence[Vote] = ()  # "O" for tokens in no entity, or "!LABEL"
    posterior: Sequence[ScoredSpan] = ()  # the label model's candidates
    incorrect: Sequence[Vote] = ()  # the gold's, which are in `negative` too
    has_gold: bool = False
    labels: Sequence[str] = field(default=(), kw_only=True)  # the label model's, if any
    start: int = field(default=0, kw_only=True)
    end: int = field(default=0, kw_only=True)

    @property
    def has_label(self) -> bool:
        return bool(self.entities)

    def split(self, doc: Doc, max_tokens: int) -> Iterator[SpanTargets]:
        """Yield the targets of consecutive chunks of about `max_tokens` tokens or fewer."""
        bounds = self._find_chunk_bounds(doc, max_tokens)
        chunks: list[dict] = [{name: [] for name in _SPAN_FIELDS} for _ in bounds[1:]]
        for name in _SPAN_FIELDS:
            for span in getattr(self, name):
                start, end, *rest = span
                first, last = np.searchsorted(bounds, [start + 1, end])
                for index in range(first - 1, last):
                    low, high = bounds[index], bounds[index + 1]
                    values: Any = max(start, low) - low, min(end, high) - low, *rest
                    chunks[index][name].append(ScoredSpan(*values) if rest[1:] else values)
        for (start, end), chunk in zip(pairwise(bounds), chunks, strict=True):
            yield replace(self, start=start, end=end, **chunk)

    def _find_chunk_bounds(self, doc: Doc, max_tokens: int) -> list[int]:
        """Split never within an entity, and at a sentence start if one is near."""
        if len(doc) <= max_tokens:
            return [0, len(doc)]
        can_split = np.ones(len(doc) + 1, dtype=bool)
        for entity in self.entities:
            can_split[entity.start + 1 : entity.end] = False
        is_sentence_start = doc.to_array("SENT_START") == 1
        bounds = [0]
        while len(doc) - bounds[-1] > max_tokens:
            window = np.arange(bounds[-1] + max_tokens // 2, bounds[-1] + max_tokens)
            preferred = window[can_split[window] & is_sentence_start[window]]
            bound = int(preferred[-1] if len(preferred) else window[-1])
            bounds.append(bound + int(can_split[bound:].argmax()))
        return bounds if bounds[-1] == len(doc) else [*bounds, len(doc)]


def make_span_targets(token_count: int, aggregate: Aggregate, gold: Gold) -> SpanTargets:
    """Keep weak labels only on the gold's missing tokens, unless it lists them as incorrect."""
    undecided = [(span.start, span.end, span.label) for span in aggregate.undecided]
    if not aggregate.is_applied:
        undecided = [(0, token_count, MISSING_LABEL)]
    negative = sorted({(vote.start, vote.end, vote.label) for vote in aggregate.votes})
    make_targets = partial(SpanTargets, labels=aggregate.labels, end=token_count)
    if gold.spans is None:
        posterior = list(map(ScoredSpan._make, aggregate.attrs.get(POSTERIOR_ATTR, ())))
        return make_targets(aggregate.accepted, undecided, negative, posterior)
    missing = expand_intervals(gold.missing)
    entities = [ScoredSpan(*span, 1.0) for span in gold.spans]
    entities += [
        span
        for span in aggregate.accepted
        if span[:3] not in gold.incorrect and missing.issuperset(range(span.start, span.end))
    ]
    undecided = [
        (*interval, label)
        for start, end, label in undecided
        for interval in group_into_intervals(missing.intersection(range(start, end)))
    ]
    negative += [(start, end, VETO + label) for start, end, label in gold.incorrect]
    annotated = group_into_intervals(set(range(token_count)) - missing)
    negative += [(*interval, OUTSIDE) for interval in annotated]
    return make_targets(entities, undecided, negative, (), gold.incorrect, True)
