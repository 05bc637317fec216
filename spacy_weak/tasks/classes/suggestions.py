"""Suggested keywords for classes."""

from collections.abc import Iterator

import numpy as np

from ...analysis.phrase_suggestions import PhraseQuery, SuggestedPhrase
from ...matcher.candidates import WORD
from ...util.arrays import sum_by_group

_MIN_GAIN = 0.6  # 0 if a class has its prior among a word's texts, and 1 if it has all of them


def suggest_keywords(query: PhraseQuery) -> Iterator[SuggestedPhrase]:
    """Yield the words that predict one class in the labelled texts and occur in uncovered ones."""
    result, tokens, positives, is_for_source, *_ = query
    votes, aggregate, word = result.votes, result.aggregate(), tokens.word
    classes = np.zeros((votes.n_docs, len(aggregate.labels)))
    classes[aggregate.doc, aggregate.label] = result.voted[aggregate.doc]
    doc = np.arange(votes.n_docs).repeat(votes.lengths)
    token = np.unique(word * votes.n_docs + doc, return_index=True)[1]  # each word once per text
    class_counts = sum_by_group(word[token], classes[doc[token]], int(word.max()) + 1)
    prior = (classes.sum(0) + 1) / (result.voted.sum() + 2)
    text_counts = np.bincount(word[token], result.voted[doc[token]])
    gain = ((class_counts + 2 * prior) / (text_counts + 2)[:, None] - prior) / (1 - prior)
    gain[:, ~np.isin(aggregate.labels, np.take(positives.labels, np.unique(positives.label)))] = 0
    is_covered = (
        np.bincount(positives.doc, None, votes.n_docs) > 0 if is_for_source else result.voted
    )
    token = token[~is_covered[doc[token]] & (tokens.roles[token] >= WORD)]
    candidates, first_rows, counts = np.unique(word[token], return_index=True, return_counts=True)
    best_gain = gain[candidates].max(1, initial=0)
    for index in np.argsort(-(best_gain**4) * counts, kind="stable"):
        if counts[index] > 1 and best_gain[index] >= _MIN_GAIN:
            label = aggregate.labels[gain[candidates[index]].argmax()]
            yield SuggestedPhrase(int(token[first_rows[index]]), 1, int(counts[index]), label)
