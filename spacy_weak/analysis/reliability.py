"""Estimates of each source's precision from the posteriors, without gold."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..models.sources import Ballots
from ..tokens.posterior import Posterior
from ..util.arrays import (
    Bools,
    Floats,
    Ints,
    expand_ranges,
    find_overlapping_pairs,
    find_unique,
    sum_by_group,
)
from .aggregation_result import AggregationResult

_DUPLICATE_COSINE = 0.97  # sources whose votes are this similar cannot verify each other
_MAX_INTERVAL_WIDTH = 0.5  # an estimate with a wider interval is not reported
_Z_95 = 1.96
_SUM_COUNT = 7  # the first columns of `Reliability.sums`, which `get_row` names


class Reliability:
    """Sums by source and vote label, over any number of batches.

    A vote is verified if an unrelated source votes on its tokens. The interval assumes that the
    posterior is accurate for verified votes, and allows the others to be all correct or all
    incorrect.
    """

    def __init__(self, labels: list[str]) -> None:
        self.labels = labels
        # After the first _SUM_COUNT columns: the summed posterior probability of each label.
        self.sums: dict[tuple[str, str], Floats] = defaultdict(
            lambda: np.zeros(_SUM_COUNT + len(labels))
        )

    def add_batch(self, result: AggregationResult) -> None:
        """Add the votes of one batch."""
        sorted_votes, votes, scheme = (
            result.sorted_votes,
            result.sorted_votes.votes,
            result.sorted_votes.scheme,
        )
        width, size = len(votes.labels), len(votes.sources) * len(votes.labels)
        cell = votes.source * width + votes.label
        label_sums, weight_sums = np.zeros((size, len(self.labels))), np.zeros((size, 2))
        # For each vote: the raw and the calibrated probability of the labels that it concerns.
        mass = np.zeros((2, len(cell)))
        source_indices = {name: index for index, name in enumerate(votes.sources)}
        for posterior in result.posteriors:
            vote, row = _pair_with_candidates(result, posterior)
            columns = np.searchsorted(self.labels, posterior.scheme.labels)
            probability = posterior.probability[row]
            label_sums[:, columns] = sum_by_group(cell[vote], probability, size)
            is_concerned = scheme.polarity[votes.label[vote][:, None], columns] != 0
            mass += [
                np.bincount(vote, (values * is_concerned).sum(1), len(cell))
                for values in (probability, posterior.calibrate(probability))
            ]
            if posterior.evidence:
                used = posterior.evidence.votes  # these may include the model's own sources
                source = np.array([source_indices.get(name, -1) for name in used.sources], int)
                label = np.array([scheme.vote_index[name] for name in used.labels])
                is_input = source[used.source] >= 0
                cells = (source[used.source] * width + label[used.label])[is_input]
                weight_sums[:, 0] += np.bincount(cells, None, size)
                weight_sums[:, 1] += np.bincount(cells, posterior.evidence.weight[is_input], size)
        correct, score = np.where(sorted_votes.positive, mass.clip(0, 1), 1 - mass.clip(0, 1))
        verified = _find_verified_votes(sorted_votes)
        by_vote = np.column_stack(
            [np.ones(len(cell)), correct, verified, verified * correct, verified * score]
        )
        sums = np.hstack([sum_by_group(cell, by_vote, size), weight_sums, label_sums])
        for index in sums[:, 0].nonzero()[0].tolist():
            self.sums[votes.sources[index // width], votes.labels[index % width]] += sums[index]

    def get_row(self, source: str, labels: list[str]) -> dict[str, Any]:
        """Return the reliability and the mean weight of a source's votes for any of `labels`."""
        sums = sum((self.sums[source, x][:_SUM_COUNT] for x in labels), np.zeros(_SUM_COUNT))
        count, correct, verified, *verified_correct, weighted_count, weight = sums.tolist()
        row = {
            "reliability": None,
            "reliability_interval": None,
            "weight": weight / weighted_count if weighted_count else None,
        }
        if verified and weighted_count:
            # The raw probabilities ignore correlated errors, and the calibrated ones allow for
            # them. The interval covers both.
            low = _compute_wilson_bound(min(verified_correct) / verified, verified, -_Z_95)
            high = _compute_wilson_bound(max(verified_correct) / verified, verified, _Z_95)
            low, high = verified * low / count, 1 - verified * (1 - high) / count
            if high - low <= _MAX_INTERVAL_WIDTH:
                return row | {"reliability": correct / count, "reliability_interval": [low, high]}
        return row

    def get_confusion(self, source: str, label: str) -> dict[str, float]:
        """Return the mean posterior of the candidates on which `source` votes `label`."""
        sums = self.sums[source, label]
        return dict(zip(self.labels, (sums[_SUM_COUNT:] / max(sums[0], 1)).tolist(), strict=True))


def _pair_with_candidates(result: AggregationResult, posterior: Posterior) -> tuple[Ints, Ints]:
    """Return (vote, posterior row) pairs: a positive vote with the candidate that has its bounds,
    and a negative vote with each candidate that it overlaps."""
    sorted_votes, offset = result.sorted_votes, result.sorted_votes.votes.offsets[posterior.doc]
    start, end = offset + result.estimator.task.to_scoring_bounds(posterior.start, posterior.end)
    vote, row = find_overlapping_pairs(
        sorted_votes.global_start, sorted_votes.global_end, start, end
    )
    is_exact = (sorted_votes.global_start[vote] == start[row]) & (
        sorted_votes.global_end[vote] == end[row]
    )
    mask = is_exact | ~sorted_votes.positive[vote]
    return vote[mask], row[mask]


def _find_verified_votes(sorted_votes: Ballots) -> Bools:
    """Return whether an unrelated source overlaps each vote. Sources are related if one reads or
    duplicates the other, directly or transitively."""
    votes, equal_counts = sorted_votes.votes, sorted_votes.count_agreements()
    norms = np.sqrt(np.outer(equal_counts.diagonal(), equal_counts.diagonal()))
    is_related = equal_counts > _DUPLICATE_COSINE * norms
    for index, name in enumerate(votes.sources):
        is_related[index] |= np.isin(votes.sources, votes.reads.get(name, []))
    cluster = connected_components(is_related, directed=False)[1][votes.source]
    vote, token = expand_ranges(sorted_votes.global_start, sorted_votes.global_end)
    width = max(len(is_related), 1)
    cluster_counts = np.bincount(find_unique(token * width + cluster[vote]) // width)
    return np.bincount(vote, cluster_counts[token] > 1, len(cluster)) > 0


def _compute_wilson_bound(proportion: float, count: float, z: float) -> float:
    """Return a bound of the Wilson score interval: the lower one for a negative `z`. Unlike in
    SciPy, `count` may be fractional."""
    margin = z * (proportion * (1 - proportion) / count + z**2 / (4 * count**2)) ** 0.5
    return float((proportion + z**2 / (2 * count) + margin) / (1 + z**2 / count))
