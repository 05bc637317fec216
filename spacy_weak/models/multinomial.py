"""One multinomial emission for each source: equations 1 and 3 of Lison et al. (2021).

The token HMM and multinomial naive Bayes differ only in their rows and states. A symbol is a
source label, combined with a tag prefix in the token HMM.
"""

from dataclasses import dataclass

import numpy as np

from ..util.arrays import LOG_ZERO, Bools, Floats, Ints, make_coo_matrix, sum_by_group
from ..util.stored_fields import stored_field
from .sources import SourceStatistics, VoteWeights
from .terms import CONSTRAINT, Term, make_vote_term

# Pseudo-counts of a vote that is consistent with the state, one that is not, and an abstention.
_CONSISTENT_COUNT, _INCONSISTENT_COUNT, _ABSTENTION_COUNT = 1.0, 0.01, 1.0


@dataclass(frozen=True)
class Emissions:
    """The emission log-probabilities."""

    votes: Floats = stored_field("votes")  # (symbols, states)
    abstention: Floats = stored_field("silence")  # (sources + 1, states)


class Observations:
    """The symbols that the sources emit on each row.

    row, vote, symbol: parallel arrays; the vote with index `vote` emits `symbol` on `row`.
    vote_source: the source of each vote, with shape (votes,).
    applied_mask: whether each source was applied, with shape (rows, sources).
    """

    def __init__(
        self,
        vote_source: Ints,
        vote_weights: VoteWeights,
        row: Ints,
        vote: Ints,
        symbol: Ints,
        symbol_count: int,
        applied_mask: Bools,
    ) -> None:
        self.vote_weights, self.source = vote_weights, vote_source[vote]
        shape = len(applied_mask), symbol_count
        self.symbols = make_coo_matrix(row, symbol, shape, vote_weights.weight[vote])
        self.abstentions = applied_mask.astype(np.float32)
        self.abstentions[row, self.source] = 0

    def estimate_emissions(
        self,
        counts: Floats,
        sources: SourceStatistics,
        is_consistent: Bools,
        extra_abstentions: Floats | float = 0,
    ) -> Emissions:
        """Run the M-step on `counts` (rows, states). `is_consistent` is (symbols, states)."""
        source = sources.source_labels[0].repeat(len(is_consistent) // sources.source_label_count)
        votes = (
            make_coo_matrix(self.symbols.col, self.symbols.row, self.symbols.shape[::-1]) @ counts
        )
        votes += np.where(is_consistent, _CONSISTENT_COUNT, _INCONSISTENT_COUNT)
        abstentions = np.pad(self.abstentions.T @ counts, ((0, 1), (0, 0)))
        abstentions = abstentions + extra_abstentions + _ABSTENTION_COUNT
        totals = abstentions + sum_by_group(source, votes, len(abstentions))
        abstentions[-1] = totals[-1]  # the abstention of an unknown source is uninformative
        return Emissions(np.log(votes / totals[source]), np.log(abstentions / totals))

    def compute_terms(self, emissions: Emissions, allowed_mask: Bools) -> list[Term]:
        """Return the log-likelihood terms. `allowed_mask` has shape (rows, states)."""
        weights = self.vote_weights
        table = emissions.abstention[weights.source_rows] * weights.source_weight[:, None]
        return [
            Term(CONSTRAINT, np.where(allowed_mask, 0.0, LOG_ZERO)),
            make_vote_term(emissions.votes, self.symbols, self.source, len(table)),
            Term(
                "silence",
                self.abstentions @ table,
                lambda difference: self.abstentions * (difference @ table.T),
            ),
        ]
