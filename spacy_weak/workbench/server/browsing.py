"""Searches the corpus, and selects the next texts to annotate."""

import re
from dataclasses import dataclass, field

import numpy as np

from ...runs.project import Split
from ...tokens.gold import Gold
from ...util.arrays import Ints
from ..document_views import DocumentBatch, plan_excerpt
from ..regions import FacetQuery
from ..responses import DocumentScope, DocumentView
from .watcher import ProjectState


@dataclass(frozen=True)
class DocumentQuery:
    """Selects the documents of `scope` that contain `pattern` and a match of `facets`.

    key: a text hash, which replaces `scope`.
    start: the first token that an excerpt may contain.
    """

    scope: DocumentScope = "corpus"
    pattern: re.Pattern[str] | None = None
    facets: FacetQuery = field(default_factory=dict)
    key: str = ""
    start: int = 0


def compile_search(search: str, whole_words: bool) -> re.Pattern[str] | None:
    """Compile literal text, ignoring case and the kind of whitespace, as static/spans.js does."""
    if not (words := search.split()):
        return None
    pattern = r"\s+".join(map(re.escape, words))
    return re.compile(rf"(?<!\w){pattern}(?!\w)" if whole_words else pattern, re.IGNORECASE)


def get_gold_by_index(state: ProjectState, *splits: Split) -> dict[int, Gold]:
    """Return the gold of `splits` by ascending document index. An earlier split has priority."""
    index_by_key, entries = state.snapshot.texts.index_by_key, state.gold.entries
    golds = {
        index_by_key[key]: entry.gold
        for split in reversed(splits)
        for key, entry in entries[split].items()
        if entry.gold and key in index_by_key
    }
    return dict(sorted(golds.items()))


def make_batch(state: ProjectState, doc_indices: Ints) -> DocumentBatch:
    """Label these documents, with their current gold, which may be newer than the snapshot."""
    snapshot = state.snapshot
    corpus = snapshot.corpus.select_docs(doc_indices)
    entries = (state.gold.get_entry(snapshot.texts.keys[i]) for i in doc_indices.tolist())
    return DocumentBatch(
        snapshot.estimator,
        corpus.docs,
        corpus.read_votes(snapshot.aggregator),
        [entry.gold if entry else None for entry in entries],
        list(map(state.end_model.predictions.get, doc_indices.tolist())),
    )


def search_docs(state: ProjectState, query: DocumentQuery) -> tuple[Ints, int]:
    """Return the ascending indices of the documents that `query` selects, and its match count."""
    snapshot, texts = state.snapshot, state.snapshot.texts
    doc_indices = np.array([texts.get_index(query.key)]) if query.key else _list_scope(state, query)
    if query.pattern and not query.key:
        has_match = [bool(query.pattern.search(texts.texts[i])) for i in doc_indices.tolist()]
        doc_indices = doc_indices[np.array(has_match, dtype=bool)]
    if not query.facets:
        return doc_indices, 0
    if "end_model" in query.facets:
        doc_indices = doc_indices[np.isin(doc_indices, list(state.end_model.predictions.copy()))]
    # Gold and end-model predictions change between snapshots, so their items are recomputed.
    uses_snapshot = query.scope in ("corpus", "all") and "end_model" not in query.facets
    is_cached = (doc_indices < texts.corpus_size) & uses_snapshot
    matches = snapshot.find_matches(query.facets) if is_cached.any() else doc_indices[:0]
    matches = matches[np.isin(matches, doc_indices)]
    if len(uncached := doc_indices[~is_cached]):
        positions, _ = make_batch(state, uncached).regions.find_matches(query.facets)
        matches = np.concatenate([matches, uncached[positions]])
    return doc_indices if query.key else np.unique(matches), len(matches)


def _list_scope(state: ProjectState, query: DocumentQuery) -> Ints:
    snapshot = state.snapshot
    match query.scope:
        case "corpus":
            return np.arange(snapshot.texts.corpus_size)
        case "all":
            return np.arange(len(snapshot.texts.docs))
        case "dev":  # the documents that the summary's scores cover
            golds = snapshot.dev_gold
        case "train":
            golds = get_gold_by_index(state, "train")
        case "gold":
            golds = get_gold_by_index(state, "dev", "train")
    return np.array(list(golds), dtype=int)


def make_document_views(
    state: ProjectState, doc_indices: Ints, query: DocumentQuery
) -> list[DocumentView]:
    """Return each document's excerpt, which extends over its matches from `query.start` on."""
    if not len(doc_indices):
        return []
    batch, excerpts = make_batch(state, doc_indices), []
    match_docs, match_tokens = (
        batch.regions.find_matches(query.facets) if query.facets else (doc_indices[:0],) * 2
    )
    tokens_by_doc = []
    for position, doc in enumerate(batch.docs):
        tokens = match_tokens[match_docs == position].tolist()
        if query.pattern:
            text = state.snapshot.texts.texts[doc_indices[position]]
            characters = [match.start() for match in query.pattern.finditer(text)]
            token_offsets = doc.to_array("IDX").astype(int)
            tokens += (token_offsets.searchsorted(characters, "right") - 1).tolist()
        tokens_by_doc.append(sorted(token for token in tokens if token >= query.start))
        is_from_start = query.key and not query.start
        excerpts.append(plan_excerpt([0] * bool(is_from_start) + tokens_by_doc[-1], query.start))
    views = batch.make_views(*zip(*excerpts, strict=True))
    for view, tokens in zip(views, tokens_by_doc, strict=True):
        end = max(view["start"] + len(view["words"]), 1)
        view["remaining_match_count"] = sum(token >= end for token in tokens)
        entry = state.gold.get_entry(view["key"])
        view.update(
            {
                "split": entry.split if entry else None,
                "version": state.gold.get_version(view["key"]),
            }
        )
    return views
