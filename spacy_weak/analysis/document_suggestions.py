"""The selection of documents to annotate, behind `Analysis.worth_labelling`."""

import heapq
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
from spacy.tokens import Doc

from ..tokens.doc_utils import hash_text
from ..tokens.sampling import compute_sampling_keys
from ..tokens.votes import Votes
lazy from .lf_analysis import Analysis


def suggest_documents(analysis: Analysis, limit: int) -> list[Doc]:
    """Return up to `limit` Docs to annotate. A smaller limit returns a prefix of the list."""
    order = _rank_by_word_coverage(analysis.sample)
    return list(islice(_iter_distinct_docs(analysis, order, max(limit, 1)), max(limit, 0)))


def _iter_distinct_docs(analysis: Analysis, order: Iterator[int], batch_size: int) -> Iterator[Doc]:
    """Yield the sample's Docs in `order` and then the others, with each text hash once."""
    text_hashes, sample_indices = {hash_text("")}, analysis.sample_indices
    others = np.setdiff1d(np.arange(len(analysis.lengths)), sample_indices, assume_unique=True)
    doc_indices = chain((int(sample_indices[index]) for index in order), map(int, others))
    while batch := list(islice(doc_indices, batch_size)):
        docs = dict(zip(sorted(batch), analysis.fetch(sorted(batch)), strict=True))
        for doc in map(docs.__getitem__, batch):
            if (text_hash := hash_text(doc)) not in text_hashes:
                text_hashes.add(text_hash)
                yield doc
        batch_size *= 2


def _rank_by_word_coverage(votes: Votes) -> Iterator[int]:
    """Yield all document indices, greedily by the weight of their uncovered words per token.

    A word's weight is the log of its document frequency, until a yielded document covers it.
    """
    vocabulary, word_ids = np.unique(votes.words[:, 0], return_inverse=True)
    doc_words = [np.unique(ids) for ids in np.split(word_ids, votes.offsets[1:-1])]
    weights = np.log(np.bincount(np.concatenate(doc_words), minlength=len(vocabulary)))
    lengths = votes.lengths.clip(1).tolist()
    tie_breakers = compute_sampling_keys(np.arange(votes.n_docs)).tolist()

    def make_heap_entry(index: int) -> tuple[float, float, int]:
        return -float(weights[doc_words[index]].sum()) / lengths[index], tie_breakers[index], index

    heap = sorted(map(make_heap_entry, range(votes.n_docs)))
    while heap:
        # Gains only decrease, so the top entry is the best one if it is up to date.
        index = heap[0][2]
        if (entry := make_heap_entry(index)) == heap[0]:
            heapq.heappop(heap)
            weights[doc_words[index]] = 0
            yield index
        else:
            heapq.heapreplace(heap, entry)
