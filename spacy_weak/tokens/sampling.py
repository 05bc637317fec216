"""Deterministic uniform samples of a corpus, for work whose cost must not grow with it."""

from collections.abc import Iterable

import numpy as np

from ..util.arrays import Floats, Ints
from .votes import Votes


def compute_sampling_keys(doc_indices: Ints) -> Floats:
    """Map document indices to a low-discrepancy sequence in [0, 1).

    The documents below any threshold are evenly spaced. Unlike every n-th document, they don't
    alias with a periodic corpus.
    """
    return doc_indices * ((5**0.5 - 1) / 2) % 1


def sample_uniformly(batches: Iterable[Votes], max_tokens: int) -> tuple[Votes, Ints]:
    """Return a sample and its document indices, halving the rate until it has `max_tokens`."""
    samples: list[Votes] = []
    sample_indices = [np.zeros(0, dtype=int)]
    rate, doc_count, token_count = 1.0, 0, 0
    for batch in batches:
        indices = np.arange(batch.n_docs) + doc_count
        mask = compute_sampling_keys(indices) < rate
        samples.append(batch if rate == 1 else batch.select_docs(mask))
        sample_indices.append(indices[mask])
        doc_count, token_count = doc_count + batch.n_docs, token_count + samples[-1].n_tokens
        while token_count > max_tokens and sum(map(len, sample_indices)) > 1:
            rate, indices = rate / 2, np.concatenate(sample_indices)
            mask = compute_sampling_keys(indices) < rate
            samples, sample_indices = (
                [Votes.concatenate(samples).select_docs(mask)],
                [indices[mask]],
            )
            token_count = samples[0].n_tokens
    return Votes.concatenate(samples), np.concatenate(sample_indices)
