"""Aggregates and gold as plain Docs, which `spacy train` reads without this package."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
from spacy.attrs import ENT_IOB, ENT_TYPE, SENT_START
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from ..errors import validate_choice
from ..task import ExportOptions, get_task
from ..tokens.aggregate import ScoredSpan, read_aggregate, write_scored_spans
from ..tokens.doc_utils import make_bare_copy, read_columns
from ..tokens.gold import INCORRECT_GROUP, Gold, read_gold, write_gold
from ..tokens.gold_index import GoldText
from ..tokens.whitespace import is_blank
from ..util.intervals import expand_intervals
from .targets import TrainingCorpus

_MISSING, _INSIDE, _OUTSIDE, _BEGIN = range(4)  # the values of `Token.ent_iob`


def training_docs(
    docs: Iterable[Doc],
    *,
    aggregate: str | None = None,
    gold: Iterable[Doc] | None = None,
    unlabelled: str | None = None,
    min_score: float | None = None,
) -> Iterator[Doc]:
    """Yield the hard form of the training targets: the gold, then every other text's aggregate.

    aggregate: the span group to export; by default that of the last aggregator.
    unlabelled: whether a sentence without a label is "outside" any entity, has "missing" tokens,
        or is left out ("skip").
    min_score: labels that score less count as undecided.
    """
    validate_choice("unlabelled", unlabelled or "skip", ("outside", "missing", "skip"))
    corpus = TrainingCorpus(docs, aggregate, gold or ())
    options = ExportOptions(unlabelled, min_score or 0.0, bool(corpus.gold))
    items = chain(corpus.iter_gold_items(), corpus.iter_weak_items())
    return (
        x for doc, item in items for x in corpus.task.export_targets(doc, item.targets, options)
    )


def make_review_docs(docs: Iterable[Doc], aggregate_name: str) -> Iterator[Doc]:
    """Yield each Doc with the model's labels, marked so that it is no gold until accepted."""
    for doc in docs:
        aggregate = read_aggregate(doc, aggregate_name)
        aggregate.accepted = trim_spans(doc, aggregate.accepted)
        copy = get_task(aggregate.task).make_review_doc(doc, aggregate)
        copy.user_data["answer"] = "ignore"
        yield copy


def make_gold_docs(texts: Iterable[GoldText], labels: Sequence[str] = ()) -> Iterator[Doc]:
    """Yield each text with its spans and classes in spaCy's own attributes.

    A class gets 0 where the gold rules it out. `labels` lists classes that the gold may not name.
    """
    texts = [text for text in texts if len(text.doc) and text.gold]
    classes = sorted({label for _, gold in texts for label in gold.cats})
    has_spans = any(gold.spans or gold.incorrect for _, gold in texts)
    for doc, gold in texts:
        # An empty "label" means "no class" or "no span", whichever the other records annotate.
        if gold == Gold([], {}, True):
            if has_spans and not classes:
                gold = Gold([])
            elif (classes or labels) and not has_spans:
                gold = Gold(is_exhaustive=True)
        copy = make_bare_copy(doc) if gold.spans is None else make_gold_doc(doc, gold)
        copy.cats = gold.get_known_classes([*labels, *classes])
        if gold.is_exhaustive:  # which `cats` cannot express for classes that no record names
            write_gold(copy, replace(read_gold(copy), is_exhaustive=True))
        yield copy


def make_gold_doc(doc: Doc, gold: Gold) -> Doc:
    """Copy `doc` with the gold's spans, missing tokens and incorrect spans."""
    spans, incorrect = (
        trim_spans(doc, [ScoredSpan(*span, 1.0) for span in spans])
        for spans in (gold.spans or (), gold.incorrect)
    )
    copy = make_tagged_doc(doc[:], spans, expand_intervals(gold.missing))
    copy.spans["sc"] = list(copy.spans["sc"])  # without "scores", which mark predictions
    if incorrect:
        copy.spans[INCORRECT_GROUP] = [Span(copy, *span[:3]) for span in incorrect]
    return copy


def trim_spans(doc: Doc, spans: Sequence[ScoredSpan]) -> list[ScoredSpan]:
    """Sort spans, and remove blank tokens at their edges, which stop `spacy train`."""
    trimmed = []
    for start, end, label, score in spans:
        while start < end and is_blank(doc[start].text):
            start += 1
        while start + 1 < end and is_blank(doc[end - 1].text):
            end -= 1
        if start < end:
            trimmed.append(ScoredSpan(start, end, label, score))
    return sorted(trimmed)


def make_tagged_doc(part: Span, spans: list[ScoredSpan], missing: Collection[int] = ()) -> Doc:
    """Copy `part` with the sorted `spans` of its Doc that lie in it, in `ents` and "sc"."""
    copy, offset = make_bare_copy(part), part.start
    spans = spans[bisect_left(spans, (offset,)) : bisect_left(spans, (part.end,))]
    if offset:
        spans = [ScoredSpan(a - offset, b - offset, label, score) for a, b, label, score in spans]
    write_scored_spans(copy, "sc", spans, {})
    # Arrays, since making a Token for each word would take most of an export's time.
    entities: Any = np.zeros((len(copy), 2), dtype=np.uint64)
    tags, types = entities.T
    tags[:] = _OUTSIDE
    if missing:
        tags[[i - offset for i in range(offset, part.end) if i in missing]] = _MISSING
    has_overlap = any(first.end > second.start for first, second in pairwise(spans))
    for span in filter_spans(copy.spans["sc"]) if has_overlap else copy.spans["sc"]:
        tags[span.start : span.end], types[span.start : span.end] = _INSIDE, span.label
        tags[span.start] = _BEGIN
    copy.from_array([ENT_IOB, ENT_TYPE], entities)
    # `ner` cannot learn an entity that crosses a sentence boundary.
    starts = (read_columns(part, [SENT_START])[:, 0] == 1) & (tags != _INSIDE)
    if starts[1:].any():
        starts[0] = True
        copy.from_array([SENT_START], np.where(starts, 1, -1).view(np.uint64))
    return copy
