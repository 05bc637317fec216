"""The majority vote over whole spans."""

from dataclasses import replace
from typing import Self

import numpy as np

from ...tokens.labels import LabelScheme
from ...tokens.posterior import Evidence, Posterior
from ...tokens.votes import GoldVotes, Votes
from ...ty import Settings
from ...util.arrays import Floats, Ints, compute_row_max, make_coo_matrix, sum_rows
from ..sources import Ballots
from .blank_tokens import ignore_separators
from .candidates import Candidates
from .decisions import TIE_TOLERANCE, make_posterior


class SpanMajority:
    """The weighted majority vote. A span's probability is its fraction of the overlapping votes."""

    parameter_type = parameters = None

    def __init__(self, scheme: LabelScheme, settings: Settings) -> None:
        self.scheme, self.settings = scheme, settings

    def fit(self, votes: Votes, gold: GoldVotes | None = None) -> Self:
        """Return the model unchanged."""
        return self

    @ignore_separators
    def predict(self, votes: Votes) -> Posterior:
        """Return the posterior, with a row for each candidate."""
        candidates = Candidates(Ballots(votes, self.scheme))
        votes = candidates.sorted_votes.votes
        weight = self.settings.source_weights(votes).take(votes.source)
        total_weight = np.bincount(candidates.row, weight[candidates.vote], len(candidates)).clip(
            TIE_TOLERANCE
        )
        support, vetoes = candidates.count_support(weight)
        fraction = support / total_weight[:, None]
        rows, net_votes = _select_winners(candidates, support, vetoes, decimals=9)
        is_confident = (net_votes[rows] > 0).any(1) & (
            fraction[rows, net_votes[rows].argmax(1)] >= self.settings.threshold
        )

        def explain_predictions(rows: Ints, labels: Ints) -> dict[str, Floats]:
            requested_label = np.full(len(candidates), -1)
            requested_label[rows] = labels
            row, label = candidates.row, requested_label[candidates.row]
            is_supporting = (
                candidates.is_exact
                & (self.scheme.polarity[candidates.label, label] > 0)
                & candidates.allowed[row, label]
            )
            shape = len(candidates), len(votes.sources)
            fractions = make_coo_matrix(
                row,
                votes.source[candidates.vote],
                shape,
                is_supporting * weight[candidates.vote] / total_weight[row],
            )
            return {"vote": fractions.tocsr()[rows].toarray()}

        evidence = Evidence(votes, weight, explain_predictions, unit="share")
        return replace(
            make_posterior(candidates, fraction, rows, net_votes, is_confident), evidence=evidence
        )


def compute_majority_labels(candidates: Candidates, weight: Floats) -> Floats:
    """Return the majority vote as initial probabilities for EM: (candidates, labels)."""
    # Rounding to one decimal makes the copies of a source tie with a single source.
    rows, net_votes = _select_winners(candidates, *candidates.count_support(weight), decimals=1)
    winner_votes: Floats = net_votes[rows]
    is_top = winner_votes == compute_row_max(winner_votes)
    confidence = np.where(winner_votes > 0, 1, 0.5)
    top_labels = is_top * confidence
    labels = np.zeros(net_votes.shape)
    labels[rows] = top_labels / sum_rows(top_labels > 0)
    return labels


def _select_winners(
    candidates: Candidates, support: Floats, vetoes: Floats, decimals: int
) -> tuple[Ints, Floats]:
    """Select non-overlapping rows by net votes, then by length, then by position.

    Also return the net votes, with shape (candidates, labels) and -1 for a label with no vote.
    """
    net_votes = np.where(support > 0, support - vetoes, -1).round(decimals)
    best = compute_row_max(net_votes)[:, 0]
    order = np.lexsort((-candidates.length, -best))
    is_eligible = best[order] >= 0
    return candidates.select_greedily(order[is_eligible]), net_votes
