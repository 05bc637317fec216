"""Scores as sums of log-odds terms, and the contribution of each term to a prediction."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import coo_array

from ..util.arrays import Floats, Ints, compute_log_odds

CONSTRAINT = "constraint"  # the evidence type of a term that only masks states


class Term(NamedTuple):
    """The scores from one type of evidence."""

    evidence_type: str
    scores: Floats  # (rows, states), or (1, states) for all rows
    # Maps `Contrast.difference` to the contribution of each source: (rows, sources).
    split_by_source: Callable[[Floats], Floats] | None = None


class Contrast(NamedTuple):
    """The posterior given that some predictions are correct, minus that given they are not."""

    difference: Floats  # (rows, states)
    prediction_index: Ints  # (rows,): the prediction that each row belongs to, or -1


class AbstentionMatrix(Protocol):
    """An implicit matrix of the weight of each abstention, with shape (rows, sources)."""

    def __matmul__(self, table: Floats) -> Floats: ...

    def toarray(self) -> Floats: ...


def make_vote_term(table: Floats, vote_matrix: coo_array, source: Ints, source_count: int) -> Term:
    """Return the term `vote_matrix @ table`. `source` has the source of each matrix entry."""

    def split_by_source(difference: Floats) -> Floats:
        row, column = vote_matrix.row, vote_matrix.col
        values = vote_matrix.data * (table[column] * difference[row]).sum(1)
        return coo_array((values, (row, source)), (len(difference), source_count)).toarray()

    return Term("vote", vote_matrix @ table, split_by_source)


def make_abstention_term(
    table: Floats, abstentions: AbstentionMatrix, scale: Floats | float = 1.0
) -> Term:
    """Return the term `scale * (abstentions @ table)`. `table` is (sources, states), and `scale`
    a scalar or (rows, 1)."""
    return Term(
        "silence",
        scale * (abstentions @ table),
        lambda difference: scale * abstentions.toarray() * (difference @ table.T),
    )


def sum_terms(terms: Sequence[Term]) -> Floats:
    """Return the total scores: (rows, states)."""
    return sum((term.scores for term in terms[1:]), terms[0].scores)


def compute_contributions(
    terms: Sequence[Term],
    contrast: Contrast,
    probability: Floats,
    calibrate: Callable[[Floats], Floats] = np.asarray,
) -> dict[str, Floats]:
    """Decompose the calibrated log-odds of each prediction by evidence type.

    A contribution is the expected score of a term if the prediction is correct, minus that if it
    is not. Each has shape (predictions, sources) or (predictions, 1). `probability` has shape
    (predictions,), and the predictions must not compete with each other.
    """
    parts: dict[str, Floats] = {}
    difference = contrast.difference
    for evidence_type, scores, split_by_source in terms:
        if evidence_type == CONSTRAINT:
            continue
        values = (
            split_by_source(difference)
            if split_by_source
            else (scores * difference).sum(1, keepdims=True)
        )
        part = np.zeros((len(probability) + 1, values.shape[1]))
        np.add.at(part, contrast.prediction_index, values)
        parts[evidence_type] = part[:-1]
    odds, evidence = compute_log_odds(probability), sum(part.sum(1) for part in parts.values())
    # Where the probability saturates, the sum of the contributions is the more precise total.
    total = np.where((np.abs(odds) > 25) & (evidence * odds > 0), evidence, odds)
    parts["alternatives"] = (total - evidence)[:, None]
    shift, scale = compute_log_odds(calibrate(np.full(len(odds), 0.5))), np.ones(len(odds))
    np.divide(
        compute_log_odds(calibrate(probability)) - shift,
        total,
        out=scale,
        where=np.abs(total) > 1e-9,
    )
    parts = {evidence_type: part * scale[:, None] for evidence_type, part in parts.items()}
    parts["prior"] = parts.get("prior", 0) + shift[:, None]
    return parts
