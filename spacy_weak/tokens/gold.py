"""Gold annotations: their form in the span group "gold", and their isolation from components."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Self

from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup
from spacy.util import filter_spans

from ..errors import WeakError
from ..util.intervals import Interval, expand_intervals, group_into_intervals
from .doc_utils import set_entities
from .labels import MISSING_LABEL, VETO, is_veto
from .votes import TokenSpan, read_votes

GOLD_GROUP = "gold"
INCORRECT_GROUP = "incorrect_spans"  # in training data, for the `incorrect_spans_key` of `ner`
_ISOLATED = "apart"  # attribute of the gold group: the Doc's other annotations are predictions
_PREDICTED_CATS = "weak_cats"  # key in `user_data`
_PREDICTED_ENTS = "weak_ents"  # attribute of the span group that `doc.ents` was set from


@dataclass(frozen=True)
class Gold:
    """The gold annotations of one document, with offsets in tokens.

    `spans` is None if the document has no span annotation. Otherwise a token outside `spans` and
    `missing` belongs to no span. A class that is not in `cats` is unknown, unless `is_exhaustive`.
    """

    spans: Sequence[TokenSpan] | None = None
    cats: Mapping[str, float] = field(default_factory=dict)
    is_exhaustive: bool = False
    _: KW_ONLY
    missing: Sequence[Interval] = ()  # never overlaps `spans`
    incorrect: Sequence[TokenSpan] = ()  # each with the label that it does not have

    @classmethod
    def from_votes(
        cls,
        votes: Iterable[TokenSpan],
        token_count: int,
        cats: Mapping[str, float] = frozendict(),
        is_exhaustive: bool = False,
    ) -> Self:
        """Decode the stored form: UNKNOWN marks missing tokens, and "!LABEL" an incorrect span."""
        votes = sorted(set(votes))
        spans = [vote for vote in votes if vote[2] != MISSING_LABEL and not is_veto(vote[2])]
        incorrect = tuple((a, b, label[1:]) for a, b, label in votes if label.startswith(VETO))
        unknown = [vote for vote in votes if vote[2] == MISSING_LABEL]
        if not spans and not incorrect and sum(b - a for a, b, _ in unknown) >= token_count:
            return cls(None, dict(cats), is_exhaustive)
        tokens = expand_intervals(unknown) - expand_intervals(spans) if unknown else ()
        missing = tuple(group_into_intervals(tokens))
        return cls(spans, dict(cats), is_exhaustive, missing=missing, incorrect=incorrect)

    def to_votes(self, token_count: int) -> list[TokenSpan]:
        """Encode the span annotation as `from_votes` reads it."""
        if self.spans is None:
            return [(0, token_count, MISSING_LABEL)] if token_count else []
        missing = [(start, end, MISSING_LABEL) for start, end in self.missing]
        incorrect = [(start, end, VETO + label) for start, end, label in self.incorrect]
        return sorted([*self.spans, *missing, *incorrect])

    def __bool__(self) -> bool:
        return self.spans is not None or self.has_classes

    @property
    def has_classes(self) -> bool:
        """Whether the document has a class annotation."""
        return self.is_exhaustive or bool(self.cats)

    def get_positive_classes(self) -> list[str]:
        """Return the sorted classes whose value is at least 0.5."""
        return sorted(label for label, value in self.cats.items() if value >= 0.5)

    def get_known_classes(self, labels: Iterable[str], exclusive: bool = False) -> dict[str, float]:
        """Return `cats`, with 0 for each of `labels` that the gold rules out."""
        rules_out = self.is_exhaustive or (exclusive and self.get_positive_classes())
        return {**dict.fromkeys(labels if rules_out else (), 0.0), **self.cats}


def read_gold(doc: Doc) -> Gold:
    """Read the group "gold"; without one, `doc.ents`, `doc.cats` and the groups that spaCy
    trains on, except for what this package's components predicted."""
    group = doc.spans.data.get(GOLD_GROUP)
    if group is None:
        return Gold.from_votes(_read_spacy_spans(doc), len(doc), _read_input_cats(doc))
    cats = group.attrs["cats"] if "cats" in group.attrs else _read_input_cats(doc)
    is_exhaustive = group.attrs.get("closed", False)
    return Gold.from_votes(read_votes(doc, GOLD_GROUP), len(doc), cats, is_exhaustive)


def write_gold(doc: Doc, gold: Gold) -> None:
    """Write the group "gold". Empty gold marks the Doc's other annotations as predictions."""
    doc.spans[GOLD_GROUP] = SpanGroup(
        doc,
        name=GOLD_GROUP,
        attrs={"cats": dict(gold.cats), "closed": gold.is_exhaustive},
        spans=[Span(doc, *vote) for vote in gold.to_votes(len(doc))],
    )


def write_predicted_cats(doc: Doc, cats: Mapping[str, float]) -> None:
    """Update `doc.cats`, and keep the input's values, which may be gold."""
    before, doc.cats = _read_input_cats(doc), {**doc.cats, **cats}
    doc.user_data[_PREDICTED_CATS] = {"before": before, "written": dict(doc.cats)}


def write_predicted_ents(doc: Doc, group_name: str, missing: Iterable[Span] = ()) -> None:
    """Set `doc.ents` from a span group, so that `read_gold` does not return them."""
    set_entities(doc, doc.spans[group_name], missing)
    doc.spans[group_name].attrs[_PREDICTED_ENTS] = True


def _read_input_cats(doc: Doc) -> dict[str, float]:
    record = doc.user_data.get(_PREDICTED_CATS)
    return dict(record["before"] if record and record["written"] == doc.cats else doc.cats)


def _has_predicted_ents(doc: Doc) -> bool:
    return any(
        _list_spans(filter_spans(group)) == _list_spans(doc.ents)
        for group in doc.spans.data.values()
        if _PREDICTED_ENTS in group.attrs
    )


def _list_spans(spans: Iterable[Span]) -> list[TokenSpan]:
    return [(span.start, span.end, span.label_) for span in spans]


def _read_spacy_spans(doc: Doc) -> list[TokenSpan]:
    votes = read_votes(doc, "sc")
    incorrect = [(a, b, VETO + label) for a, b, label in read_votes(doc, INCORRECT_GROUP)]
    if doc.has_annotation("ENT_IOB") and not _has_predicted_ents(doc):
        votes += _list_spans(doc.ents)
        votes += [
            (i, i + 1, MISSING_LABEL) for i in (doc.to_array("ENT_IOB") == 0).nonzero()[0].tolist()
        ]
    elif "sc" not in doc.spans or (not votes and (incorrect or "scores" in doc.spans["sc"].attrs)):
        votes.append(
            (0, len(doc), MISSING_LABEL)
        )  # an export has "sc" even if all tokens are missing
    return votes + incorrect


def isolate_gold(doc: Doc, *, keep_ents: bool = False, keep_sc: bool = False) -> bool:
    """Move the gold in `doc.ents`, `doc.cats` and the group "sc" to the group "gold".

    With `keep_ents`, leave `doc.ents` and "sc" set, and return False if the Doc has gold.
    """
    group = doc.spans.data.get(GOLD_GROUP)
    if group is not None and _ISOLATED in group.attrs:
        return True
    gold = read_gold(doc)
    if not gold and group is None:
        return True
    linked = [s for s in (*doc.ents, *doc.spans.get("sc", ()), *(group or ())) if s.kb_id or s.id]
    ids = {(span.start, span.end, span.label): (span.kb_id, span.id) for span in linked}
    write_gold(doc, gold)
    group = doc.spans[GOLD_GROUP]
    for index, span in enumerate(group if ids else ()):
        span.kb_id, span.id = ids.get((span.start, span.end, span.label), (0, 0))
        group[index] = span
    doc.cats = {}
    if keep_ents:
        return False
    doc.set_ents([], default="missing")
    if not keep_sc:
        doc.spans.pop("sc", None)
    group.attrs[_ISOLATED] = True
    return True


def write_isolated_gold(doc: Doc, gold: Gold) -> None:
    """Write the group "gold", and mark the Doc's other annotations as predictions."""
    write_gold(doc, gold)
    doc.spans[GOLD_GROUP].attrs[_ISOLATED] = True


@contextmanager
def detach_gold(docs: dict[int, Doc]) -> Iterator[None]:
    """Remove the group "gold" for the duration of the block, to prevent leakage.

    The gold must be isolated. The block may replace or remove the values of `docs`.
    """
    detached = {}
    for key, doc in docs.items():
        if (group := doc.spans.data.pop(GOLD_GROUP, None)) is not None:
            char_spans = [(s.start_char, s.end_char, s.label_, s.kb_id_, s.id_) for s in group]
            detached[key] = doc, len(doc), group, char_spans
    yield
    for key, doc in docs.items():
        if GOLD_GROUP in doc.spans.data:
            raise WeakError(
                f"A component writes the span group {GOLD_GROUP!r}, which is reserved for gold. "
                f"Give it another name."
            )
        if key not in detached:
            if doc.cats or "sc" in doc.spans.data or doc.has_annotation("ENT_IOB"):
                write_isolated_gold(doc, Gold())
            continue
        original, length, group, char_spans = detached[key]
        if doc is not original or len(doc) != length:  # spaCy doesn't move spans along with tokens
            spans = (
                doc.char_span(start, end, label, kb_id, alignment_mode="expand", span_id=span_id)
                for start, end, label, kb_id, span_id in char_spans
            )
            group = SpanGroup(doc, name=GOLD_GROUP, attrs=group.attrs, spans=[*filter(None, spans)])
        doc.spans.data[GOLD_GROUP] = group


def pipe_without_gold(nlp: Language, docs: list[Doc], disable: Sequence[str] = ()) -> list[Doc]:
    """Apply `nlp` to `docs` with their gold detached."""
    for doc in docs:  # entities that come with a parse are a base model's, and stay
        isolate_gold(doc, keep_ents=doc.has_annotation("DEP"))
    by_index = dict(enumerate(docs))
    with detach_gold(by_index):
        by_index.update(enumerate(nlp.pipe(docs, disable=disable)))
    return list(by_index.values())
