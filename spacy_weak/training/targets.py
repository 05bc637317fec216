"""The one route from aggregates and gold to training targets."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from spacy.tokens import Doc

from ..errors import WeakError
from ..task import Targets, Task, get_task
from ..tokens.aggregate import Aggregate, get_aggregate_name, list_aggregates, read_aggregate
from ..tokens.doc_utils import hash_text, make_bare_copy
from ..tokens.gold import GOLD_GROUP, Gold, read_gold
from ..tokens.gold_index import GoldIndex
from ..tokens.labels import validate_gold_labels

_TARGETS = "weak_targets"  # the key of a `TrainingItem` in a reference Doc's `user_data`


class TrainingItem(NamedTuple):
    kind: str  # of the task
    targets: Targets
    gold_hash: str | None = None  # of the gold text that the targets come from


class TrainingCorpus:
    """An aggregated corpus and its train gold. Gold on the corpus's own Docs is never read, since
    it may be a test set.

    max_tokens: the size of the chunks that a task may split a long text into.
    """

    def __init__(
        self,
        docs: Iterable[Doc],
        aggregate_name: str | None = None,
        gold_docs: Iterable[Doc] = (),
        max_tokens: int | None = None,
    ) -> None:
        docs = iter(docs)
        if (first := next(docs, None)) is None:
            raise WeakError("The corpus has no documents.")
        self._docs, self._max_tokens = chain([first], docs), max_tokens
        self._name = get_aggregate_name(first, aggregate_name)
        aggregate = read_aggregate(first, self._name)
        self._empty = replace(
            aggregate, is_applied=False, accepted=[], undecided=[], votes=[], attrs={}
        )
        self.task = task = get_task(aggregate.task)
        is_exclusive = task.is_exclusive(aggregate.is_multilabel)
        self.gold = GoldIndex(gold_docs, aggregate.labels if is_exclusive else ())
        golds = [text.gold for text in self.gold.values()]
        if self.gold.record_count and not any(task.has_gold(gold) or not gold for gold in golds):
            raise WeakError(f"The gold has no document with {task.kind}.")
        gold_labels = (label for gold in golds for label in task.get_gold_labels(gold))
        validate_gold_labels(gold_labels, aggregate.labels, allow_unknown=False)
        self._gold_hashes = dict.fromkeys(
            key for key, text in self.gold.items() if task.has_gold(text.gold)
        )
        self._joined: dict[str, Aggregate] = {}

    def iter_aggregates(self) -> Iterator[tuple[Doc, Aggregate]]:
        """Yield each non-empty Doc of the corpus with its aggregate. Call once."""
        return ((doc, read_aggregate(doc, self._name)) for doc in filter(len, self._docs))

    def iter_weak_items(self) -> Iterator[tuple[Doc, TrainingItem]]:
        """Yield the results of `make_weak_items` for the whole corpus. Call once."""
        for doc, aggregate in self.iter_aggregates():
            yield from self.make_weak_items(doc, aggregate)

    def make_weak_items(self, doc: Doc, aggregate: Aggregate) -> list[tuple[Doc, TrainingItem]]:
        """Return the targets of a text without gold that a source was applied to. A text with
        gold has none, and is joined to its gold instead."""
        if self._gold_hashes and (text_hash := hash_text(doc)) in self._gold_hashes:
            if text_hash not in self._joined:
                self.gold.join([doc], {text_hash})
                self._joined[text_hash] = aggregate
            return []
        return list(self._make_items(doc, aggregate, Gold(), None)) if aggregate.is_applied else []

    def iter_gold_items(
        self, *, canonical_order: bool = False
    ) -> Iterator[tuple[Doc, TrainingItem]]:
        """Yield the targets of the gold texts. After `iter_weak_items`, what the gold leaves
        missing has the weak labels of the same text in the corpus; before it, it stays missing."""
        for text_hash in sorted(self._gold_hashes) if canonical_order else self._gold_hashes:
            doc, gold = self.gold[text_hash]
            yield from self._make_items(
                doc, self._joined.get(text_hash, self._empty), gold, text_hash
            )

    def _make_items(
        self, doc: Doc, aggregate: Aggregate, gold: Gold, gold_hash: str | None
    ) -> Iterator[tuple[Doc, TrainingItem]]:
        for targets in self.task.make_targets(doc, aggregate, gold, self._max_tokens):
            yield doc, TrainingItem(self.task.kind, targets, gold_hash)


def make_reference(doc: Doc, item: TrainingItem) -> Doc:
    """Return the tokens that the item's targets cover, as the reference Doc of an Example."""
    reference = make_bare_copy(doc[item.targets.start : item.targets.end])
    reference.user_data = {_TARGETS: item}
    return reference


def get_gold_hash(reference: Doc) -> str | None:
    return reference.user_data[_TARGETS].gold_hash if _TARGETS in reference.user_data else None


def read_targets(reference: Doc, task: Task) -> Any:
    """Return the targets of a reference Doc: those from `make_reference`; else its last aggregate
    of this task with its group "gold"; else its own annotations, as gold."""
    if item := reference.user_data.get(_TARGETS):
        if item.kind != task.kind:
            raise WeakError(
                f"The corpus has an aggregate of {item.kind}, but the model learns {task.kind}."
            )
        return item.targets
    aggregates = [read_aggregate(reference, name) for name in list_aggregates(reference)]
    aggregate = next((x for x in reversed(aggregates) if x.kind == task.kind), Aggregate())
    gold = read_gold(reference) if GOLD_GROUP in reference.spans or not aggregates else Gold()
    (targets,) = task.make_targets(reference, aggregate, gold)
    return targets
