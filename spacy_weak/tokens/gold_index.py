"""`GoldIndex`: the only code that merges gold records and joins them to a corpus."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Literal, NamedTuple, Self

from spacy.tokens import Doc
from spacy.training import Example

from ..errors import WeakError
from ..util.intervals import expand_intervals
from .alignment import align_gold
from .doc_utils import hash_text
from .gold import GOLD_GROUP, Gold, read_gold
from .labels import MISSING_LABEL, VETO
from .votes import TokenSpan, read_votes

type Split = Literal["train", "dev"]

# The key of a record that overrides the text's other records. The workbench writes it.
ADJUDICATED = "adjudicated"


class GoldText(NamedTuple):
    """A document with its gold."""

    doc: Doc
    gold: Gold  # on the tokens of `doc`


class GoldIndex(Mapping[str, GoldText]):
    """The gold of one split by text hash, with all records of a text merged.

    Records without gold are skipped. If classes are mutually exclusive, `exclusive_labels` lists
    them, so that a record with one class counts against the others.
    """

    def __init__(
        self, records: Iterable[Doc | Example] = (), exclusive_labels: Sequence[str] = ()
    ) -> None:
        self.split: Split = "train"
        self.record_count = 0
        self.excluded_count = 0  # texts that are left out of a dev split
        by_hash: dict[str, list[GoldText]] = {}
        for record in records:
            doc = record.reference if isinstance(record, Example) else record
            if not isinstance(doc, Doc):
                raise WeakError(f"`gold` must be Docs, Examples or a path; got {doc!r:.60}.")
            self.record_count += 1
            if len(doc) and (gold := read_gold(doc)):
                by_hash.setdefault(hash_text(doc), []).append(GoldText(doc, gold))
        self._texts = {
            text_hash: _merge_records(texts, exclusive_labels)
            for text_hash, texts in by_hash.items()
        }

    def __getitem__(self, text_hash: str) -> GoldText:
        return self._texts[text_hash]

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    def get_sorted_texts(self) -> list[GoldText]:
        """Return the texts in an order that does not depend on the order of the records."""
        return [self._texts[text_hash] for text_hash in sorted(self._texts)]

    def as_dev_split(self, train_hashes: Collection[str]) -> Self:
        """Return the texts that may be scored: those whose gold no model has learned from."""
        dev = copy(self)
        dev._texts = {key: text for key, text in self._texts.items() if key not in train_hashes}
        dev.split, dev.excluded_count = "dev", self.excluded_count + len(self) - len(dev)
        return dev

    def join(self, docs: Iterable[Doc], pending: set[str]) -> None:
        """Move the gold of each text in `pending` to its first Doc in `docs`, and remove that
        text's hash from `pending`."""
        for doc in docs if pending else ():
            if (text_hash := hash_text(doc)) in pending:
                source, gold = self._texts[text_hash]
                self._texts[text_hash] = GoldText(doc, align_gold(gold, source, doc))
                pending.remove(text_hash)
                if not pending:
                    break


def is_adjudicated(doc: Doc) -> bool:
    """Return True if this record overrides the other records of its text."""
    metadata = doc.user_data.get("meta")
    return isinstance(metadata, dict) and metadata.get(ADJUDICATED) is True


def _merge_records(records: list[GoldText], exclusive_labels: Sequence[str]) -> GoldText:
    """Decide each span, token and class by the majority of the records that annotate it."""
    if len(records) == 1:
        return records[0]
    records = [record for record in records if is_adjudicated(record.doc)] or records
    doc = min((record.doc for record in records), key=_get_canonical_order)
    golds = [align_gold(gold, source, doc) for source, gold in records]
    votes = _merge_spans([gold for gold in golds if gold.spans is not None], len(doc))
    classes = _merge_classes([gold for gold in golds if gold.has_classes], exclusive_labels)
    return GoldText(doc, Gold.from_votes(votes, len(doc), classes.cats, classes.is_exhaustive))


def _get_canonical_order(doc: Doc) -> tuple:
    """Sort the Docs of one text by content, those with the most span groups first."""
    groups = [(name, read_votes(doc, name)) for name in sorted(doc.spans) if name != GOLD_GROUP]
    return -len(groups), [token.text_with_ws for token in doc], groups


def _merge_spans(golds: Sequence[Gold], token_count: int) -> list[TokenSpan]:
    margins = dict.fromkeys(
        (x for gold in golds for x in (*(gold.spans or ()), *gold.incorrect)), 0
    )
    outside_margins: Counter[int] = Counter()
    for gold in golds:
        spans, incorrect = set(gold.spans or ()), set(gold.incorrect)
        annotated = set(range(token_count)) - expand_intervals(gold.missing)
        for span in margins:
            if span in spans:
                margins[span] += 1
            elif span in incorrect or not annotated.isdisjoint(range(span[0], span[1])):
                margins[span] -= 1
        inside = expand_intervals(spans)
        outside_margins.update(annotated - inside)
        outside_margins.subtract(inside)
    votes = [span for span, margin in margins.items() if margin > 0]
    rejected = (span for gold in golds for span in gold.incorrect if margins[span] < 0)
    votes += [(start, end, VETO + label) for start, end, label in rejected]
    return votes + [
        (i, i + 1, MISSING_LABEL) for i in range(token_count) if outside_margins[i] <= 0
    ]


def _merge_classes(golds: Sequence[Gold], exclusive_labels: Sequence[str]) -> Gold:
    if all(gold.cats == golds[0].cats for gold in golds):
        cats = dict(sorted(golds[0].cats.items())) if golds else {}
        return Gold(cats=cats, is_exhaustive=any(gold.is_exhaustive for gold in golds))
    labels = sorted({label for gold in golds for label in gold.cats})
    margins = dict.fromkeys(labels, 0)
    for gold in golds:
        positives = gold.get_positive_classes()
        known = gold.get_known_classes(labels)
        if not set(positives).isdisjoint(exclusive_labels):
            known |= dict.fromkeys(margins.keys() & exclusive_labels, 0.0)
        for label in known:
            margins[label] += 1 if label in positives else -1
    merged = Gold(cats={label: float(margin > 0) for label, margin in margins.items() if margin})
    if all(gold.get_positive_classes() for gold in golds) and max(margins.values()) < 0:
        return Gold()  # every record gives a class, and no class has a majority
    is_exhaustive = len(merged.cats) == len(labels) and any(gold.is_exhaustive for gold in golds)
    return replace(merged, is_exhaustive=is_exhaustive)
