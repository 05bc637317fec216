"""Votes: one span group for each source on a Doc, and `Votes`, the arrays for label models."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, count, filterfalse, pairwise, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from spacy.attrs import LOWER, SHAPE
from spacy.strings import get_string_id
from spacy.tokens import Doc, Span, SpanGroup

from ..errors import WeakError, describe_doc
from ..util.arrays import Bools, Hashes, Ints
from .labels import LabelScheme

type TokenSpan = tuple[int, int, str]  # start, end and label
type Vote = TokenSpan  # a source's output

# The attribute that marks a span group as a source's. It lists that source's upstream sources.
READS = "weak_reads"
_MATCHES = "matches"
UNCERTAIN_SUFFIX = "_uncertain"

_label_hashes: dict[str, int] = {}  # a Span takes a hash faster than a string


def make_spans(doc: Doc, votes: Sequence[Vote]) -> list[Span]:
    """Create a Span of `doc` for each (start, end, label)."""
    try:
        return [Span(doc, start, end, _label_hashes[label]) for start, end, label in votes]
    except KeyError, ValueError:  # a label that is new to the cache, or to the Doc's vocabulary
        _label_hashes.update((label, doc.vocab.strings.add(label)) for _, _, label in votes)
        return [Span(doc, *vote) for vote in votes]


def write_votes(doc: Doc, source: str, votes: list[Vote], reads: Sequence[str] = ()) -> None:
    """Store the votes of `source`. An empty group records that it was applied and abstained."""
    spans = make_spans(doc, votes) if votes else []
    doc.spans.data[source] = SpanGroup(doc, name=source, attrs={READS: [*reads]}, spans=spans)


def write_matches(doc: Doc, source: str, matches: list[dict[str, Any]]) -> None:
    """Store the records that link the votes of each match of `source`, after `write_votes`."""
    doc.spans[source].attrs[_MATCHES] = matches


def read_matches(doc: Doc, source: str) -> list[dict[str, Any]]:
    """Return the records that `write_matches` stored."""
    return doc.spans[source].attrs.get(_MATCHES, [])


def is_source_group(group: SpanGroup) -> bool:
    """Return True if `write_votes` wrote `group`."""
    return READS in group.attrs


def read_votes(doc: Doc, source: str) -> list[Vote]:
    """Return the spans of the group `source`, or [] if the Doc has no such group."""
    group = doc.spans.data.get(source)
    return [(s.start, s.end, s.label_) for s in _get_aligned_spans(doc, group)] if group else []


def _get_aligned_spans(doc: Doc, group: SpanGroup) -> list[Span]:
    """Return the spans of a non-empty group. Raise if the Doc was retokenized after them.

    A span keeps its character offsets through a merge or split, also in copies and files, so they
    then disagree with its token offsets. Checking the last span is sufficient.
    """
    try:
        spans = [group[index] for index in range(len(group))]  # faster than iterating
        last = spans[-1]
        if not last.end or (token := doc[last.end - 1]).idx + len(token) == last.end_char:
            return spans
    except IndexError:
        pass
    raise WeakError(
        f"The tokens of {describe_doc(doc)} were merged or split after {group.name!r} voted on "
        f"them, and spaCy doesn't move spans along. Put {group.name!r} after that step."
    )


MAX_SOURCES = 2_000
_WORD_ATTRS = [LOWER, SHAPE]
_ZERO = np.zeros(1, dtype=np.int64)
_COLUMNS = ("doc", "source", "start", "end", "label")


def hash_word(word: str) -> np.uint64:
    """Return the value in `Votes.words` of a lower-cased word or a word shape."""
    return np.uint64(get_string_id(word))


@dataclass
class Votes:
    """The votes on a batch of documents as parallel arrays, sorted by document."""

    sources: list[str]
    labels: list[str]
    lengths: Ints  # tokens in each document
    applied_mask: Bools  # shape (documents, sources): whether the source was applied
    doc: Ints
    source: Ints
    start: Ints
    end: Ints
    label: Ints
    words: Hashes  # shape (tokens, _WORD_ATTRS)
    # The upstream sources of each source. Span groups of other packages are not listed.
    reads: dict[str, list[str]] = field(default_factory=dict)
    strings: list[Any] = field(default_factory=list)  # the StringStores for `words`
    # If spans are to be classified and not whole texts: the document, start and end of each.
    instances: Ints | None = None

    @classmethod
    def from_docs(
        cls, docs: Iterable[Doc], sources: Collection[str] | None = None, with_words: bool = True
    ) -> Votes:
        """Read the span groups `sources`, by default those that `write_votes` wrote."""
        selected = None if sources is None else set(sources)
        index_by_source: dict[str, int] = {}
        reads: dict[str, list[str]] = {}

        def get_source_indices(groups: dict[str, SpanGroup]) -> list[int]:
            for name in filterfalse(index_by_source.__contains__, groups):
                attrs = groups[name].attrs
                if READS in attrs if selected is None else name in selected:
                    index_by_source[name] = len(index_by_source)
                    if READS in attrs:
                        reads[name] = [*attrs[READS]]
            return list(map(index_by_source.get, groups, repeat(-1)))

        # A layout is a Doc's tuple of group names. Most Docs share one and most groups are empty,
        # so the loop runs Python code only for a new layout and for a non-empty group.
        layouts: dict[tuple[str, ...], tuple[int, list[int]]] = {}
        layout_indices: list[int] = []
        group_rows: list[int] = []
        starts: list[int] = []
        ends: list[int] = []
        keys: list[int] = []
        docs = list(docs)
        words: list[Any] = [np.empty((0, len(_WORD_ATTRS)), dtype=np.uint64)]
        for doc_index, doc in enumerate(docs):
            if with_words:
                words.append(doc.to_array(_WORD_ATTRS))
            names, groups = tuple(doc.spans.data), doc.spans.data.values()
            if (layout := layouts.get(names)) is None:
                layout = layouts[names] = len(layouts), get_source_indices(doc.spans.data)
            layout_indices.append(layout[0])
            for source, group in compress(zip(layout[1], groups, strict=True), groups):
                if source >= 0:
                    group_rows += (doc_index, source, len(group))
                    for span in _get_aligned_spans(doc, group):
                        starts.append(span.start)
                        ends.append(span.end)
                        keys.append(span.label)
        _validate_source_count(len(index_by_source))
        doc_indices, source_indices, sizes = _to_int_array(group_rows).reshape(-1, 3).T
        applied = np.zeros((len(layouts), len(index_by_source) + 1), dtype=bool)
        for row, present in layouts.values():
            applied[row].put(present, True)
        stores = [vocab.strings for vocab in dict.fromkeys(map(attrgetter("vocab"), docs))]
        labels, label = _index_labels(keys, stores)
        return cls(
            sources=list(index_by_source),
            labels=labels,
            lengths=np.fromiter(map(len, docs), np.int64, len(docs)),
            applied_mask=applied[:, :-1].take(_to_int_array(layout_indices), axis=0),
            doc=doc_indices.repeat(sizes),
            source=source_indices.repeat(sizes),
            start=_to_int_array(starts),
            end=_to_int_array(ends),
            label=label,
            words=np.concatenate(words),
            reads=reads,
            strings=stores,
        )

    @classmethod
    def from_lengths(cls, lengths: Sequence[int]) -> Votes:
        """Return documents of these lengths, without words or sources."""
        applied = np.zeros((len(lengths), 0), dtype=bool)
        return replace(
            cls.from_docs([]), lengths=np.array(lengths, dtype=np.int64), applied_mask=applied
        )

    def map_bounds(self, function: Callable[[Ints, Ints], tuple[Ints, Ints]]) -> Votes:
        """Apply `function(start, end)` to the votes, and to each document as a whole."""
        start, end = function(self.start, self.end)
        return replace(
            self, start=start, end=end, lengths=function(self.lengths * 0, self.lengths)[1]
        )

    def with_instances(self, instances: Ints | None) -> Votes:
        """Return these votes with the instances to classify, if there are any."""
        return self if instances is None else replace(self, instances=instances)

    def split_votes(self, scheme: LabelScheme) -> Iterator[list[Any]]:
        """Yield each document's votes as (start, end, label, source), with "!GROUP" expanded."""
        expanded = list(map(scheme.expand_negative_vote, self.labels))
        for rows in self.iter_doc_rows():
            yield [
                (start, end, name, self.sources[source])
                for source, start, end, label in rows
                for name in expanded[label]
            ]

    def lookup_string(self, key: int) -> str:
        """Return the string for a hash in `words`, or "" if it is unknown."""
        for store in self.strings:
            if key in store:
                return store[key]
        return ""

    def to_docs(self, docs: Sequence[Doc]) -> None:
        """Write the votes back as span groups."""
        for doc, applied, rows in zip(docs, self.applied_mask, self.iter_doc_rows(), strict=True):
            by_source: dict[int, list[Vote]] = {i: [] for i in applied.nonzero()[0].tolist()}
            for source, start, end, label in rows:
                by_source[source].append((start, end, self.labels[label]))
            for source, votes in by_source.items():
                if (name := self.sources[source]) in self.reads:
                    write_votes(doc, name, votes, self.reads[name])
                else:
                    doc.spans.data[name] = SpanGroup(doc, name=name, spans=make_spans(doc, votes))

    def iter_doc_rows(self) -> Iterator[list[list[int]]]:
        """Yield each document's votes as [source, start, end, label] rows."""
        rows = np.column_stack([self.source, self.start, self.end, self.label])
        bounds = np.searchsorted(self.doc, np.arange(self.n_docs + 1)).tolist()
        return (rows[start:end].tolist() for start, end in pairwise(bounds))

    @property
    def n_docs(self) -> int:
        return len(self.lengths)

    @property
    def n_tokens(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def offsets(self) -> Ints:
        """The index in `words` of each document's first token, followed by `n_tokens`."""
        return np.concatenate([_ZERO, self.lengths.cumsum()])

    def count_unknown_labels(self, known: Collection[str]) -> Counter[tuple[str, str]]:
        """Count the votes whose label is not in `known`, by (source, label)."""
        unknown = [label not in known for label in self.labels]
        if not any(unknown):
            return Counter()
        mask = np.array(unknown)[self.label]
        pairs = Counter(zip(self.source[mask].tolist(), self.label[mask].tolist(), strict=True))
        return Counter({(self.sources[s], self.labels[x]): n for (s, x), n in pairs.items()})

    def select_votes(self, selection: Bools | Ints) -> Votes:
        """Return the same documents and sources, with the votes that a mask or index selects."""
        return replace(self, **{name: getattr(self, name)[selection] for name in _COLUMNS})

    def with_sources(self, sources: Sequence[str]) -> Votes:
        """Reindex to exactly `sources`. A new source counts as applied to no document."""
        if self.sources == sources:
            return self
        indices = _get_indices(self.sources, sources)
        applied = np.zeros((self.n_docs, len(sources)), dtype=bool)
        applied[:, indices[indices >= 0]] = self.applied_mask[:, indices >= 0]
        reads = {name: self.reads[name] for name in sources if name in self.reads}
        result = replace(
            self,
            sources=list(sources),
            applied_mask=applied,
            source=indices.take(self.source),
            reads=reads,
        )
        return result if (indices >= 0).all() else result.select_votes(result.source >= 0)

    def with_labels(self, labels: Sequence[str]) -> Votes:
        """Reindex to exactly `labels`, dropping the votes for any other label."""
        if self.labels == labels:
            return self
        indices = _get_indices(self.labels, labels)
        result = replace(self, labels=list(labels), label=indices.take(self.label))
        return result if (indices >= 0).all() else result.select_votes(result.label >= 0)

    def merge_sources(self, other: Votes) -> Votes:
        """Add the votes of `other`, which has other sources and the same documents."""
        labels = list(dict.fromkeys([*self.labels, *other.labels]))
        other = other.with_labels(labels)
        other = replace(other, source=other.source + len(self.sources))
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _COLUMNS
        }
        merged = replace(
            self,
            sources=[*self.sources, *other.sources],
            labels=labels,
            applied_mask=np.hstack([self.applied_mask, other.applied_mask]),
            reads=self.reads | other.reads,
            **arrays,
        )
        return merged.select_votes(np.argsort(merged.doc, kind="stable"))

    def replace_with_source(self, source: str, doc_votes: Sequence[Iterable[TokenSpan]]) -> Votes:
        """Return the same documents with only `doc_votes`, from a source applied to all of them."""
        labels: dict[str, int] = {}
        rows = [
            (doc, 0, start, end, labels.setdefault(label, len(labels)))
            for doc, votes in enumerate(doc_votes)
            for start, end, label in votes
        ]
        columns = np.array(rows, dtype=np.int32).reshape(-1, 5).T
        applied = np.ones((self.n_docs, 1), dtype=bool)
        arrays: dict[str, Any] = dict(zip(_COLUMNS, columns, strict=True))
        return replace(
            self, sources=[source], labels=list(labels), applied_mask=applied, reads={}, **arrays
        )

    def select_docs(self, mask: Bools) -> Votes:
        """Return the documents that a boolean `mask` selects, with their votes."""
        selected = self.select_votes(mask[self.doc])
        new_indices = np.cumsum(mask, dtype=np.int32) - 1
        if (instances := self.instances) is not None:
            doc_indices, bounds = instances[:, 0], instances[:, 1:]
            reindexed: Ints = np.column_stack([new_indices[doc_indices], bounds])
            instances = reindexed[mask[doc_indices]]
        return replace(
            selected,
            lengths=self.lengths[mask],
            applied_mask=self.applied_mask[mask],
            doc=new_indices[selected.doc],
            instances=instances,
            words=self.words[np.repeat(mask, self.lengths)] if len(self.words) else self.words,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Votes]) -> Votes:
        """Join the documents of `parts`, with the union of their sources and labels."""
        if len(parts) < 2:
            return parts[0] if parts else cls.from_docs([])
        sources = sorted({name for part in parts for name in part.sources})
        _validate_source_count(len(sources))
        labels = sorted({name for part in parts for name in part.labels})
        parts = [part.with_sources(sources).with_labels(labels) for part in parts]
        doc_offsets = np.cumsum([0, *(part.n_docs for part in parts[:-1])], dtype=np.int32)
        pairs = list(zip(parts, doc_offsets, strict=True))
        parts = [replace(part, doc=part.doc + offset) for part, offset in pairs]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("lengths", "words", *_COLUMNS)
        }
        instances = [
            p.instances + np.array([offset, 0, 0]) for p, offset in pairs if p.instances is not None
        ]
        reads = {name: read for part in parts for name, read in part.reads.items()}
        strings = list({id(store): store for part in parts for store in part.strings}.values())
        return cls(
            sources=sources,
            labels=labels,
            applied_mask=np.concatenate([part.applied_mask for part in parts]),
            reads=reads,
            strings=strings,
            instances=np.concatenate(instances) if instances else None,
            **arrays,
        )


class GoldVotes(NamedTuple):
    """The votes and the gold annotations of the same documents."""

    votes: Votes  # of the sources
    reference: Votes  # the result of `Gold.to_votes`, as the votes of one source


def _to_int_array(values: list[int]) -> Ints:
    return np.asarray(array("I", values)).view(np.int32)  # twice as fast as `np.array`


def _index_labels(keys: list[int], stores: Sequence[Any]) -> tuple[list[str], Ints]:
    """Return the sorted distinct labels for the hashes `keys`, and each key's index in them."""
    key_indices: dict[int, int] = defaultdict(count().__next__)
    order = _to_int_array(list(map(key_indices.__getitem__, keys)))
    strings = [next(store[key] for store in stores if key in store) for key in key_indices]
    names = sorted(strings)
    return names, _get_indices(strings, names).take(order)


def _get_indices(names: Sequence[str], order: Sequence[str]) -> Ints:
    """Return the index of each of `names` in `order`, or -1."""
    position = {name: index for index, name in enumerate(order)}
    return np.array([position.get(name, -1) for name in names], dtype=np.int32)


def _validate_source_count(count: int) -> None:
    if count > MAX_SOURCES:
        raise WeakError(f"The number of sources must be at most {MAX_SOURCES:,}; got {count:,}.")
