"""The hard form of span targets: Docs for `ner` (in `ents`) and `spancat` (in `spans["sc"]`)."""

from collections.abc import Iterator

from spacy.tokens import Doc

from ...task import ExportOptions
from ...tokens.gold import Gold
from ...training.export import make_gold_doc, make_tagged_doc
from ...util.intervals import expand_intervals, group_into_intervals
from .targets import SpanTargets


def export_span_targets(doc: Doc, targets: SpanTargets, options: ExportOptions) -> Iterator[Doc]:
    """Undecided tokens, and those of spans that score under `min_score`, are missing, never O."""
    if targets.has_gold:
        gold_spans = [(span.start, span.end, span.label) for span in targets.entities]
        gaps = [(start, end) for start, end, _ in targets.undecided]
        yield make_gold_doc(doc, Gold(gold_spans, missing=gaps, incorrect=targets.incorrect))
        return
    # Beside gold, rules are precise and miss much, so a sentence without a match says nothing.
    unlabelled = options.unlabelled or ("skip" if options.has_gold else "outside")
    spans = [span for span in targets.entities if span.score >= options.min_score]
    low_scoring = [span for span in targets.entities if span.score < options.min_score]
    missing = expand_intervals([*targets.undecided, *low_scoring])
    intervals = [(0, len(doc))]
    if unlabelled != "outside":
        covered = expand_intervals(spans)
        sentences = doc.sents if doc.has_annotation("SENT_START") else [doc[:]]
        ranges = (range(sentence.start, sentence.end) for sentence in sentences)
        unlabelled_tokens = {i for tokens in ranges if covered.isdisjoint(tokens) for i in tokens}
        missing |= unlabelled_tokens
        if unlabelled == "skip":
            intervals = group_into_intervals(set(range(len(doc))) - unlabelled_tokens)
    for start, end in intervals:
        yield make_tagged_doc(doc[start:end], spans, missing)
