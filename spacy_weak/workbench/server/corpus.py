"""The corpus in memory, so that a changed source can rerun without the others."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ...corpus.shards import ShardDirectory
from ...errors import WeakError
from ...matcher.normalization import normalize_text
from ...pipeline.aggregator import Aggregator
from ...pipeline.sources.source import Source
from ...runs.plan import Plan, can_change_tokens
from ...tokens.doc_utils import get_text, hash_text
from ...tokens.gold import GOLD_GROUP
from ...tokens.votes import Votes
from ...util.arrays import Bools, Ints, find_unique

type ReportProgress = Callable[[str], None]  # takes a description of the current activity

_BATCH_TOKENS = 20_000  # the Docs are locked for one batch at a time
_COLUMNS = ("doc", "start", "end", "label")


class TextIndex:
    """The Docs without span groups: `corpus_size` corpus Docs, then those that only gold has."""

    def __init__(self, docs: list[Doc], corpus_size: int) -> None:
        self.docs, self.corpus_size = docs, corpus_size
        self.texts = list(map(get_text, docs))
        self._values: dict[tuple[str, ...], list[str]] = {}
        self.keys = list(map(hash_text, self.texts))
        self.index_by_key = {key: doc_index for doc_index, key in reversed([*enumerate(self.keys)])}

    def get_index(self, key: str) -> int:
        """Return the index of the first document whose text hash is `key`."""
        if key not in self.index_by_key:
            raise WeakError(f"The text with the hash {key!r} is no longer in the corpus.")
        return self.index_by_key[key]

    def find_substring(self, word: str) -> Bools:
        """Mask the documents whose normalized, lowercase text contains `word`."""
        word = normalize_text(word, case_sensitive=False)
        return np.array([word in text for text in self._normalized_texts])

    @cached_property
    def _normalized_texts(self) -> list[str]:
        return [
            text.lower() if text.isascii() else normalize_text(text, False) for text in self.texts
        ]

    def list_values(self, *attributes: str) -> list[str]:
        """Return the distinct values of these token attributes."""
        if attributes not in self._values:
            ids = find_unique(
                np.concatenate([doc.to_array([*attributes]).ravel() for doc in self.docs])
            )
            self._values[attributes] = [self.docs[0].vocab.strings[key] for key in ids.tolist()]
        return self._values[attributes]


@dataclass(frozen=True)
class LiveCorpus:
    """Docs with their votes as arrays. An edit returns a new instance that shares the Docs."""

    nlp: Language
    plan: Plan
    sources: Mapping[str, Source]  # in pipeline order; `votes` are theirs
    docs: Sequence[Doc]
    votes: Votes
    lock: threading.RLock  # held while the Docs have span groups

    @classmethod
    def load(
        cls,
        nlp: Language,
        plan: Plan,
        shard_directory: ShardDirectory,
        gold: Sequence[Doc],
        report_progress: ReportProgress,
    ) -> tuple[LiveCorpus, TextIndex]:
        """Read all shards, and append the `gold` Docs (with votes) that the corpus lacks."""
        docs: list[Doc] = []
        vote_batches = []
        for shard in shard_directory.iter_shards(nlp.vocab):
            report_progress(f"Loading the corpus: {len(docs):,} documents")
            docs += shard.to_docs(nlp.vocab, groups=())
            vote_batches.append(shard.drop_groups([GOLD_GROUP]).votes)
        corpus_keys = {hash_text(get_text(doc)) for doc in docs} if gold else set()
        gold_only = [
            doc for key, doc in {hash_text(x): x for x in gold}.items() if key not in corpus_keys
        ]
        groups = {name for doc in gold_only for name in doc.spans} - {GOLD_GROUP}
        votes = Votes.concatenate([*vote_batches, Votes.from_docs(gold_only, groups)])
        for doc in gold_only:
            doc.spans.clear()
        pipes = ((name, nlp.get_pipe(name)) for name in plan.downstream)
        sources = {name: pipe for name, pipe in pipes if isinstance(pipe, Source)}
        texts = TextIndex(docs + gold_only, len(docs))
        return cls(nlp, plan, sources, texts.docs, votes, threading.RLock()), texts

    def select_docs(self, doc_indices: Ints) -> LiveCorpus:
        """Return the subcorpus with these ascending document indices."""
        if len(doc_indices) == len(self.docs):
            return self
        docs = [self.docs[doc_index] for doc_index in doc_indices.tolist()]
        return replace(self, docs=docs, votes=self.votes.select_docs(self._make_mask(doc_indices)))

    def _make_mask(self, doc_indices: Ints) -> Bools:
        mask = np.zeros(len(self.docs), dtype=bool)
        mask[doc_indices] = True
        return mask

    def split_batches(self, doc_indices: Ints, max_tokens: int = _BATCH_TOKENS) -> list[Ints]:
        """Split `doc_indices` into batches of about `max_tokens` tokens."""
        batch = self.votes.lengths[doc_indices].cumsum() // max_tokens
        return np.split(doc_indices, np.flatnonzero(np.diff(batch)) + 1)

    @contextmanager
    def attach_votes(self, doc_indices: Ints, groups: Collection[str]) -> Iterator[list[Doc]]:
        """Yield the Docs at ascending `doc_indices`, with the span groups `groups` set on them."""
        docs = [self.docs[doc_index] for doc_index in doc_indices.tolist()]
        selected = [name for name in self.votes.sources if name in groups]
        with self.lock:
            try:
                if selected:
                    votes = replace(self.votes, words=self.votes.words[:0])
                    votes.select_docs(self._make_mask(doc_indices)).with_sources(selected).to_docs(
                        docs
                    )
                yield docs
            finally:
                for doc in docs:
                    doc.spans.data.clear()

    def read_votes(self, aggregator: Aggregator) -> Votes:
        """Return the votes as `aggregator` reads them."""
        if not aggregator.task.needs_docs:
            return aggregator.read([], self.votes)
        groups = [aggregator.task.instance_group or ""]
        with self.attach_votes(np.arange(len(self.docs)), groups) as docs:
            return aggregator.read(docs, self.votes)

    def can_rerun(self, name: str) -> bool:
        """Return True if the source `name` and all downstream components only add votes."""
        names = list(self.plan.downstream)
        downstream = names[names.index(name) :]
        return all(x in self.sources and not can_change_tokens(self.nlp, x) for x in downstream)

    def replace_sources(
        self,
        new: Mapping[str, Source],
        report_progress: ReportProgress | None = None,
        skip_remote: bool = False,
    ) -> LiveCorpus:
        """Rerun the sources in `new`, and downstream sources where their input has changed.

        Previews set `skip_remote`, since a remote source may charge for each request.
        """
        corpus = replace(self, sources={**self.sources, **new})
        changed: dict[str, Ints] = {}
        names = list(self.plan.downstream)
        for name, source in corpus.sources.items():
            if skip_remote and source.remote:
                continue
            groups = {*source.reads, *source.exclude}
            if self.plan.downstream[name] is None:  # it may read any upstream group
                groups = set(self.votes.sources) - set(names[names.index(name) :])
            stale = [doc_indices for other, doc_indices in changed.items() if other in groups]
            stale += [np.arange(len(self.docs))] * (name in new)
            if stale and len(doc_indices := find_unique(np.concatenate(stale))):
                new_votes = corpus._run_source(source, doc_indices, groups, report_progress)
                votes, changed[name] = _splice_votes(corpus.votes, name, doc_indices, new_votes)
                corpus = replace(corpus, votes=votes)
        return corpus

    def _run_source(
        self,
        source: Source,
        doc_indices: Ints,
        groups: Collection[str],
        report_progress: ReportProgress | None,
    ) -> Votes:
        vote_batches, batches = [], self.split_batches(doc_indices)
        for batch_index, batch in enumerate(batches):
            if report_progress:
                report_progress(f"Running {source.name}: {batch_index / len(batches):.0%}")
            with self.attach_votes(batch, groups) as docs:
                source.annotate(docs)
                vote_batches.append(Votes.from_docs(docs, [source.name], with_words=False))
        return Votes.concatenate(vote_batches)


def _splice_votes(
    votes: Votes, name: str, doc_indices: Ints, new_votes: Votes
) -> tuple[Votes, Ints]:
    """Replace the votes of `name` on `doc_indices`. Also return the changed documents' indices."""
    labels = sorted({*votes.labels, *new_votes.labels})
    old, new = (table.with_sources([name]).with_labels(labels) for table in (votes, new_votes))
    new = replace(new, doc=doc_indices[new.doc].astype(np.int32))
    applied_mask = old.applied_mask.copy()
    applied_mask[doc_indices] = new.applied_mask
    replaced = np.isin(old.doc, doc_indices)

    def to_row_set(table: Votes) -> set[tuple[int, ...]]:
        return set(zip(*(getattr(table, column).tolist() for column in _COLUMNS), strict=True))

    differing = [doc for doc, *_ in to_row_set(old.select_votes(replaced)) ^ to_row_set(new)]
    columns: dict[str, Any] = {
        column: np.concatenate([getattr(old, column)[~replaced], getattr(new, column)])
        for column in (*_COLUMNS, "source")
    }
    merged = replace(old, applied_mask=applied_mask, reads=old.reads | new.reads, **columns)
    others = votes.with_sources([other for other in votes.sources if other != name])
    return others.merge_sources(merged), np.union1d(
        (applied_mask != old.applied_mask).nonzero()[0], differing
    ).astype(int)
