"""Coverage, overlap, conflict and agreement of the sources."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ..models.estimator import Estimator
from ..models.sources import Ballots
from ..scorer import Matches, References, Spans, match_predictions
from ..tokens.labels import LabelScheme
from ..tokens.votes import Votes
from ..util.arrays import Bools, Floats, Ints, expand_ranges, find_run_starts, find_unique
from .aggregation_result import AggregationResult

ALL = ""  # the label key for the total over a source's labels


def compute_conflict_matrix(estimator: Estimator) -> Bools:
    """Return (vote labels, vote labels): True where both cannot be correct for one token."""
    scheme = estimator.scheme
    supports, rules_out = (scheme.polarity > 0).astype(float), (scheme.polarity < 0).astype(float)
    can_cooccur = np.ones((len(scheme.labels),) * 2)
    for exclusive_set in estimator.label_model.schemes:
        indices = np.searchsorted(scheme.labels, exclusive_set.labels)
        can_cooccur[np.ix_(indices, indices)] = np.eye(len(indices))
    both_positive = np.outer(scheme.positive, scheme.positive)
    is_negated = np.outer(scheme.positive, ~scheme.positive) & (supports @ (1 - rules_out).T == 0)
    return both_positive & (supports @ can_cooccur @ supports.T == 0) | is_negated | is_negated.T


def match_source_votes(sorted_votes: Ballots, references: References) -> tuple[Matches, Bools]:
    """Match votes to `references`, and mask the correct votes.

    A positive vote is correct if it matches a reference exactly, and a negative vote if it
    contradicts none.
    """
    spans = Spans(sorted_votes.global_start, sorted_votes.global_end, sorted_votes.votes.label)
    matches = match_predictions(spans, references, sorted_votes.scheme.polarity)
    is_violated = np.bincount(matches.prediction, matches.is_compatible, len(spans.start)) > 0
    return matches, np.where(sorted_votes.positive, matches.is_correct, ~is_violated)


class VoteOverlaps:
    """The overlaps and conflicts of each vote with other sources and with the aggregate.

    `alone`, `contradicted` and `accepted` have a row for each of the result's sorted votes.
    `vote`, `token` and the other masks have a row for each token of each vote, sorted by token,
    source and label.
    """

    def __init__(self, result: AggregationResult, conflict_matrix: Bools) -> None:
        sorted_votes, votes = result.sorted_votes, result.sorted_votes.votes
        vote, token = expand_ranges(sorted_votes.global_start, sorted_votes.global_end)
        token_source = token * len(votes.sources) + votes.source[vote]
        order = (token_source * len(votes.labels) + votes.label[vote]).argsort()
        self.result, self.vote, self.token = result, vote[order], token[order]
        label = votes.label[self.vote]
        self.is_first_of_source = find_run_starts(token_source[order])  # on this token
        self.is_distinct = self.is_first_of_source | find_run_starts(label)
        self.has_overlap, self.has_conflict = self._compare_sources(label, conflict_matrix)
        self.is_alone = np.bincount(self.vote, self.has_overlap, len(votes.doc)) == 0
        self.is_contradicted = np.bincount(self.vote, self.has_conflict, len(votes.doc)) > 0
        self.aggregate = result.to_scoring_votes(result.aggregate())
        references = References(self.aggregate, sorted_votes.scheme.labels)
        _, self.accepted = match_source_votes(sorted_votes, references)

    def _compare_sources(self, label: Ints, conflict_matrix: Bools) -> tuple[Bools, Bools]:
        """Return, for each row, whether another source labels its token, and whether one
        conflicts with it."""
        used, column = np.unique(label, return_inverse=True)

        def count_labels(is_group_start: Bools) -> Floats:
            """Return (rows, used labels): the label counts in each row's group."""
            group, size = is_group_start.cumsum() - 1, int(is_group_start.sum())
            counts = np.bincount(group * len(used) + column, self.is_distinct, size * len(used))
            return counts.reshape(size, len(used)).astype(np.float32)[group]

        other_counts = count_labels(find_run_starts(self.token)) - count_labels(
            self.is_first_of_source
        )
        conflict_counts = other_counts @ conflict_matrix[np.ix_(used, used)].astype(np.float32)
        has_overlap = other_counts @ self.result.estimator.scheme.positive[used] > 0
        return has_overlap, conflict_counts[np.arange(len(label)), column] > 0


class VoteStatistics:
    """Counts of votes, overlaps and conflicts, summed over any number of batches."""

    def __init__(self, scheme: LabelScheme) -> None:
        self.scheme = scheme
        self.totals: Counter[str] = Counter()
        # By source: the documents and tokens that it was applied to.
        self.applied: dict[str, Counter[str]] = defaultdict(Counter)
        self.counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # by source, label
        self.agreements: Counter[tuple[str, str]] = Counter()  # equal votes, by pair of sources
        self.accepted_counts = np.zeros(len(scheme.labels), dtype=int)
        # By label: the tokens with a vote for it. A vote for a label group does not count.
        self.covered_counts = np.zeros(len(scheme.labels), dtype=int)

    def add_batch(self, overlaps: VoteOverlaps) -> Ints:
        """Add the counts of one batch. Return each Doc's number of tokens with a conflict."""
        result, scheme, label_count = overlaps.result, self.scheme, len(self.scheme.labels)
        votes = result.sorted_votes.votes
        self.totals.update(
            docs=result.n_docs,
            tokens=result.votes.n_tokens,
            scored_tokens=votes.n_tokens,
            instances=votes.n_docs,
            undecided=int((~result.predictions.accepted).sum()),
            unvoted=int((~result.voted).sum()),
        )
        self.accepted_counts += np.bincount(overlaps.aggregate.label, minlength=label_count)
        for name, mask in zip(votes.sources, votes.applied_mask.T, strict=True):
            self.applied[name].update(docs=int(mask.sum()), tokens=int(votes.lengths[mask].sum()))
        equal_counts = result.sorted_votes.count_agreements()
        for row, column in np.argwhere(equal_counts).tolist():
            pair = votes.sources[row], votes.sources[column]
            self.agreements[pair] += int(equal_counts[row, column])

        source, label = votes.source[overlaps.vote], votes.label[overlaps.vote]
        is_specific = scheme.specific[label]
        covered = (overlaps.token * label_count + scheme.polarity.argmax(1)[label])[is_specific]
        self.covered_counts += np.bincount(
            find_unique(covered) % label_count, minlength=label_count
        )

        is_first = overlaps.is_first_of_source
        by_vote = {
            "votes": np.ones_like(overlaps.is_alone),
            "only": overlaps.is_alone,
            "accepted": overlaps.accepted,
        }
        by_token = {
            "tokens": overlaps.is_distinct,
            "overlaps": overlaps.has_overlap & overlaps.is_distinct,
            "conflicts": overlaps.has_conflict & overlaps.is_distinct,
        }
        # In a source's total, a token counts once, however many labels the source votes on it.
        group = is_first.cumsum() - 1
        merged = {name: np.bincount(group, mask) > 0 for name, mask in by_token.items()}
        self._add_counts(votes, votes.source, votes.label, by_vote)
        self._add_counts(votes, source, label, by_token)
        self._add_counts(votes, votes.source, None, by_vote)
        self._add_counts(votes, source[is_first], None, merged)
        conflict_tokens = find_unique(overlaps.token[overlaps.has_conflict])
        instance = votes.offsets.searchsorted(conflict_tokens, "right") - 1
        return np.bincount(result.doc[instance], minlength=result.n_docs)

    def _add_counts(
        self, votes: Votes, source: Ints, label: Ints | None, masks: dict[str, Bools]
    ) -> None:
        """Sum each mask by source and label; if `label` is None, by source under the key ALL."""
        width = len(votes.labels)
        cells = source * width + (0 if label is None else label)
        sums = np.array([np.bincount(cells, mask) for mask in masks.values()], dtype=int)
        for cell in sums[0].nonzero()[0].tolist():
            key = votes.sources[cell // width], ALL if label is None else votes.labels[cell % width]
            self.counts[key].update(dict(zip(masks, sums[:, cell].tolist(), strict=True)))

    def get_row(self, source: str, label: str) -> dict[str, Any]:
        """Return the statistics of a source's votes for `label`, which may be ALL."""
        counts = self.counts.get((source, label), Counter())
        return {
            "votes": counts["votes"],
            "coverage": compute_ratio(counts["tokens"], self.applied[source]["tokens"]),
            "overlap": compute_ratio(counts["overlaps"], counts["tokens"]),
            "conflict": compute_ratio(counts["conflicts"], counts["tokens"]),
            "only": counts["only"],
            "accepted": compute_ratio(counts["accepted"], counts["votes"]),
        }


def compute_ratio(numerator: float | np.integer, denominator: float | np.integer) -> float | None:
    """Divide, or return None if `denominator` is 0."""
    return float(numerator / denominator) if denominator else None
