"""The cosine similarity of texts to each label's examples. Vectors have norm 1, or are zero."""

from collections.abc import Sequence

import numpy as np

from ..util.arrays import Floats, Ints


def score_by_centroid(vectors: Floats, examples: Floats) -> Floats:
    """Return the cosine similarity of each vector to the mean of `examples`."""
    centroid = examples.mean(0)
    return vectors @ centroid / (np.linalg.norm(centroid) or 1)


def score_by_centroid_and_nearest(vectors: Floats, examples: Floats) -> Floats:
    """Average the similarities to the centroid and the nearest example, for diverse examples."""
    return (score_by_centroid(vectors, examples) + (vectors @ examples.T).max(1)) / 2


def select_best_labels(label_scores: Sequence[Floats]) -> tuple[Ints, Floats, Floats]:
    """Return each text's best label index, its score, and its margin over the second best.

    The margin is negative without a positive score, so a zero vector passes no threshold.
    """
    scores = np.column_stack(label_scores)
    ordered = np.sort(np.pad(scores, ((0, 0), (1, 0)), constant_values=-np.inf), axis=1)
    best, second = ordered[:, -1], ordered[:, -2]
    return scores.argmax(1), best, np.where(best > 0, best - second, -1)
