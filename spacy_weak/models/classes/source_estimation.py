"""Estimates the accuracy and the redundancy of the sources of class labels.

A multipolar source chooses among all classes. Whether it votes is uninformative, and its votes
are modelled by a confusion matrix. A unipolar source votes for only some classes, so the evidence
is that it votes at all. It is modelled by its lift: its vote rate in a class over its mean rate.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ...util.arrays import Bools, Floats, Ints, make_coo_matrix, normalize_rows, sum_rows
from ..em import ClampedLabels
from ..sources import SourceStatistics
from .texts import Texts, find_row_maxima

_MIN_ABSTENTION_RATE = 0.05  # no unipolar source is assumed to vote on every text of a class
_MAX_EXPLAINED_CORRELATION = 0.7  # below 1, so that accurate copies remain copies
# A catch-all rule votes on more than this fraction of the texts, and this many times as often as
# all other sources vote for its class. The ratio is the start of a linear ramp of width 1.
_CATCH_ALL_RATE, _CATCH_ALL_RATIO = 0.5, 1.5
_MAX_CONFLICT_RATIO = 0.5  # precise rules conflict at most this often, relative to random ones
# A rule is indiscriminate if it fires on more than this fraction of all texts and of those with
# votes for other classes, and abstains on the latter at most this many times as often as overall.
_INDISCRIMINATE_RATE, _MAX_ABSTENTION_RATIO = 0.8, 1.5
_INDISCRIMINATE_DISCOUNT = 0.5  # of such a rule's prior accuracy, at a vote rate of 1
_BIAS_VOTE_RANGE = (2, 10)  # independent votes per text
_EPSILON = 1e-9


@dataclass(frozen=True)
class PriorConfig:
    """The hyperparameters of `NaiveBayes`. benchmarks/classes.py cross-validates them."""

    adjusted_accuracy: float = 0.6  # the prior mean of a source's chance-corrected accuracy
    pseudo_count: float = 10  # the strength of each prior, in votes
    # Sources have correlated errors, so the strength of a confusion matrix's prior also grows by
    # this fraction of the source's votes.
    shrinkage: float = 0.1
    # The further fraction where only unipolar sources overlap a multipolar one, whose confusion
    # matrix would absorb their biases.
    isolated_shrinkage: float = 3
    # The weight of the majority vote in the expected counts. Without it, EM converges to clusters
    # of correlated errors instead of the classes.
    majority_weight: float = 0.3
    # The fraction of the multipolar sources' shared bias that is removed where texts have many
    # votes. It rises linearly from 0 over `_BIAS_VOTE_RANGE`.
    bias_discount: float = 0.4
    baseline_agreement: float = 0.8  # sources that agree more than this may be copies
    word_weight: float = 2  # the weight of words that predict held-out sources perfectly


class SourceEstimator:
    """The M-step of `NaiveBayes`. Arrays by source or source label are indexed as in `sources`.

    source_label_index, redundancy_weight: arrays with shape (votes,).
    """

    def __init__(
        self,
        label_matrix: Texts,
        source_label_index: Ints,
        redundancy_weight: Floats,
        sources: SourceStatistics,
        prior_config: PriorConfig,
        clamped: ClampedLabels | None,
    ) -> None:
        votes, row, row_count = label_matrix.votes, label_matrix.row, len(label_matrix)
        source_count, size = len(sources.names) + 1, sources.source_label_count
        self.prior_config, (self.source, label) = prior_config, sources.source_labels
        self.consistent = label_matrix.is_consistent[label] * 1.0  # (source labels, states)
        # Only votes for exactly one state enter a confusion matrix.
        self.is_specific = sum_rows(self.consistent) == 1
        self.voted_state = csr_array(self.consistent * self.is_specific)
        self.source_matrix = make_coo_matrix(
            self.source, np.arange(size), (source_count, size)
        ).tocsr()
        self.vote_matrix = make_coo_matrix(source_label_index, row, (size, row_count))
        self.gold_counts = clamped and self.vote_matrix @ (
            clamped.gold_labels * clamped.is_clamped[:, None]
        )
        label_counts = np.bincount(source_label_index, minlength=size)[:, None]
        vote_counts = (self.source_matrix @ label_counts)[:, 0]

        def average_by_source(values: Floats) -> Floats:
            return np.bincount(votes.source, values, source_count) / vote_counts.clip(1)

        effective_counts = np.bincount(row, redundancy_weight, row_count)  # independent votes
        self.overlap = average_by_source((effective_counts - 1).clip(0)[row])[self.source, None]
        mean_weight = average_by_source(redundancy_weight) * sources.dependency_weights.mean(1)
        self.mean_weight = mean_weight[:, None]
        applied_counts = np.append(votes.applied_mask[label_matrix.doc_indices].sum(0), 0)
        applied_counts = applied_counts.clip(1)[self.source, None]
        self.applied_rate = applied_counts / max(row_count, 1)
        state_counts = self.source_matrix @ (label_counts * self.is_specific * self.consistent)
        self.unipolarity = _estimate_unipolarity(state_counts, vote_counts)[:, None]
        multipolar = redundancy_weight * (1 - self.unipolarity[votes.source, 0])
        multipolar_counts = np.bincount(row, multipolar, row_count)
        other_multipolar = multipolar_counts[row] - multipolar
        # Both counter correlated errors, so the bias discount replaces part of this weight.
        self.majority_weight = prior_config.majority_weight * (
            1 - self._compute_bias_discount(multipolar_counts[:, None])
        )
        # The fraction of a source's votes that no other multipolar source overlaps.
        self.isolation = 1 - average_by_source(other_multipolar.clip(0, 1))[:, None]
        # The votes of a catch-all rule are uninformative about the class balance. Rules for a
        # dominant class are frequent too, but other sources, except copies, are as frequent.
        independence = 1 - sources.correlation - np.eye(source_count)
        other_counts = sum_rows((independence @ state_counts)[self.source] * self.consistent)
        catch_all = (label_counts / other_counts.clip(_EPSILON) - _CATCH_ALL_RATIO).clip(0, 1)
        corpus_counts = np.append(votes.applied_mask.sum(0), 0)[self.source, None]
        coverage, unipolarity = label_counts / corpus_counts.clip(1), self.unipolarity[self.source]
        catch_all *= (coverage > _CATCH_ALL_RATE) * unipolarity
        self.indiscriminacy = unipolarity * self._find_indiscriminate_rules(
            label_matrix, coverage * (unipolarity > 0)
        )
        # The rule may instead detect a dominant class, on which the other rules fire by mistake.
        is_catch_all_state = (catch_all * self.consistent).any(0)
        may_detect_class = bool(catch_all[self.indiscriminacy == 0].any())
        self.is_balance_ambiguous = may_detect_class and not _has_few_conflicts(
            label_matrix, ~is_catch_all_state
        )
        informative = redundancy_weight * (1 - catch_all)[source_label_index, 0]
        self.informative_fraction = (np.bincount(row, informative) / effective_counts).clip(
            clamped.is_clamped if clamped else 0
        )
        self.multipolar_majority = label_matrix.majority((multipolar > 0.5) * 1.0)

    def estimate_class_balance(self, states: Floats, discount_catch_all: bool) -> Floats:
        """Estimate the prior from `states` (rows, states). With `discount_catch_all`, a row's
        uninformative fraction follows its multipolar sources, or is uniform if it has none."""
        if not discount_catch_all:
            return normalize_rows(states.sum(0, keepdims=True) + 1)[0]
        uninformative = (1 - self.informative_fraction) * sum_rows(states)[:, 0]
        fallback_counts = uninformative @ self.multipolar_majority
        return normalize_rows(self.informative_fraction[None] @ states + fallback_counts + 1)[0]

    def estimate_tables(self, states: Floats, prior: Floats) -> tuple[Floats, Floats]:
        """Return the log-odds of votes (source labels, states) and abstentions (sources, states).

        states: probabilities with shape (rows, states); a row of zeros is ignored.
        """
        counts, totals = self.vote_matrix @ states, np.ones(len(states)) @ states
        vote_rate = sum_rows(counts) / (self.applied_rate * max(totals.sum(), 1))
        lift = self._estimate_lift(
            counts, normalize_rows(totals[None] + _EPSILON), vote_rate, prior
        )
        multipolar = self.is_specific * (1 - self.unipolarity[self.source])
        abstention_rate = (1 - self.source_matrix @ (vote_rate * lift)).clip(_MIN_ABSTENTION_RATE)
        return (
            multipolar * np.log(self._estimate_confusion(counts)) + (1 - multipolar) * np.log(lift),
            self.unipolarity * self.mean_weight * np.log(abstention_rate),
        )

    def _find_indiscriminate_rules(self, label_matrix: Texts, coverage: Floats) -> Bools:
        """Return a mask of the frequent source labels whose vote rate is nearly independent of
        the votes for other states. The mask and `coverage` have shape (source labels, 1)."""
        mask = (coverage > _INDISCRIMINATE_RATE) & self.is_specific
        if not len(frequent := np.flatnonzero(mask)):
            return mask
        is_conflict = label_matrix.polarity.clip(0) @ self.consistent[frequent].T == 0
        is_conflict &= label_matrix.scheme.positive[:, None]
        conflicts = label_matrix.count_votes(np.ones(len(label_matrix.row))) @ is_conflict
        applied_mask = label_matrix.votes.applied_mask[:, self.source[frequent]]
        totals = (conflicts * applied_mask[label_matrix.doc_indices]).sum(0)
        rate = (self.vote_matrix @ conflicts)[frequent].diagonal() / totals.clip(1)
        max_abstention_rate = _MAX_ABSTENTION_RATIO * (1 - coverage[frequent, 0])
        mask[frequent, 0] = (rate > _INDISCRIMINATE_RATE) & (1 - rate <= max_abstention_rate)
        return mask

    def _compute_bias_discount(self, vote_counts: Floats) -> Floats:
        return np.interp(vote_counts, _BIAS_VOTE_RANGE, (0, self.prior_config.bias_discount))

    def _estimate_lift(
        self, counts: Floats, balance: Floats, vote_rate: Floats, prior: Floats
    ) -> Floats:
        """Return P(vote | state) / P(vote): (source labels, states)."""
        config, vote_counts = self.prior_config, sum_rows(counts)
        class_rate = (self.consistent @ prior[:, None]).clip(_EPSILON)
        # Votes beyond the frequency of the class must be random.
        accuracy = config.adjusted_accuracy * class_rate / np.maximum(class_rate, vote_rate)
        accuracy *= 1 - _INDISCRIMINATE_DISCOUNT * self.indiscriminacy * vote_rate
        prior_mean = accuracy * self.consistent / class_rate + 1 - accuracy
        if self.gold_counts is not None:
            prior_mean = _compute_posterior_mean(
                self.gold_counts / prior,
                sum_rows(self.gold_counts),
                prior_mean,
                config.pseudo_count,
            )
        # A vote without overlap only confirms itself, so its estimate stays at the prior mean.
        strength = config.pseudo_count + vote_counts / (self.overlap + _EPSILON)
        return _compute_posterior_mean(counts / balance, vote_counts, prior_mean, strength)

    def _estimate_confusion(self, counts: Floats) -> Floats:
        """Return P(vote | state, the source votes), less shared bias: (source labels, states).

        The prior mean is the pooled confusion matrix, rescaled to the accuracy of the source.
        """
        config, state_count = self.prior_config, counts.shape[1]
        counts = counts * self.is_specific
        totals = self.source_matrix @ counts
        chance = (1 - config.adjusted_accuracy) / state_count
        default = config.adjusted_accuracy * np.eye(state_count) + chance
        pool_weight = self.mean_weight * (1 - self.unipolarity) * (1 - self.isolation)
        pooled = self.voted_state.T @ (counts * pool_weight[self.source])
        pooled = pooled + config.pseudo_count * default
        correct_counts = self.source_matrix @ sum_rows(counts * self.consistent)
        accuracy = _compute_posterior_mean(
            correct_counts, sum_rows(totals), default[0, 0], config.pseudo_count
        )
        odds_ratio = _compute_odds(accuracy) / _compute_odds(pooled.trace() / pooled.sum())
        gain = (odds_ratio - 1)[self.source]
        pooled /= pooled.sum(0)
        prior_mean = (
            self.voted_state
            @ pooled
            * (1 + gain * self.consistent)
            / (1 + gain * pooled.diagonal())
        )
        shrinkage = config.shrinkage + config.isolated_shrinkage * self.isolation
        strength = config.pseudo_count + shrinkage * sum_rows(totals) / state_count
        confusion = _compute_posterior_mean(
            counts, totals[self.source], prior_mean, strength[self.source]
        ).clip(_EPSILON)
        # A bias that all sources share is indistinguishable from correlated errors, and naive
        # Bayes adds it once for each vote on a text.
        bias_fraction = self._compute_bias_discount(self.overlap + 1)
        return confusion * np.exp(bias_fraction * (self.voted_state @ _compute_bias(pooled)))


def _compute_bias(confusion: Floats) -> Floats:
    """Return half the log-odds by which state i leads state j after one vote for each of them.

    `confusion` is P(vote | state). It and the result have shape (states, states).
    """
    margin = np.log(confusion.diagonal()[:, None] / confusion)
    return (margin - margin.T) / 2


def _has_few_conflicts(label_matrix: Texts, state_mask: Bools) -> bool:
    """Return whether votes for two different states in `state_mask` share a text much less often
    than random votes would. With fewer than two states, return False."""
    counts = label_matrix.count_votes(np.ones(len(label_matrix.row)))
    counts = counts @ label_matrix.polarity.clip(0)[:, state_mask]
    observed = (sum_rows(counts) ** 2).sum() - (counts**2).sum()
    expected = (counts.sum() ** 2 - (counts.sum(0) ** 2).sum()) / label_matrix.votes.n_docs
    return bool(observed < _MAX_CONFLICT_RATIO * expected)


def _estimate_unipolarity(state_counts: Floats, vote_counts: Floats) -> Floats:
    """Return 0 for a source that votes for every state, up to 1 for one that votes for only one.

    `state_counts` is (sources, states). Rare states and sources with few votes count less.
    """
    frequency = normalize_rows(state_counts.sum(0, keepdims=True) + 1)[0]
    missing = (state_counts == 0) @ frequency / (1 - frequency[state_counts.argmax(1)] + _EPSILON)
    return missing.clip(0, 1) * (1 - (1 - 1 / len(frequency)) ** vote_counts)


def _compute_posterior_mean(
    counts: Floats, totals: Floats, prior_mean: Floats, prior_strength: Floats | float
) -> Floats:
    """Return the posterior mean of `counts / totals`. `prior_strength` is a pseudo-count."""
    return (counts + prior_strength * prior_mean) / (totals + prior_strength)


def _compute_odds(probability: Floats) -> Floats:
    return probability / np.maximum(1 - probability, _EPSILON)


def compute_text_redundancy_weights(label_matrix: Texts, correlation: Floats) -> Floats:
    """Return 1 / (1 + the summed correlation with the sources applied to the text): (votes,).

    `correlation` is (sources, sources). Summing only over the sources that agree would let a
    single dissenting source tie with a majority of any size.
    """
    correlated, source = np.flatnonzero(correlation.any(1)), label_matrix.votes.source
    applied_mask = label_matrix.votes.applied_mask[:, correlated]
    if applied_mask.all():
        return (1 / (1 + correlation.sum(1))).take(source)
    column = np.full(len(correlation), len(correlated))
    column[correlated] = np.arange(len(correlated))
    padded = np.pad(correlation[correlated][:, correlated], ((0, 0), (0, 1)))
    totals = applied_mask[label_matrix.doc_indices] @ padded
    return 1 / (1 + totals[label_matrix.row, column[source]])


def compute_residual_correlation(
    label_matrix: Texts, correlation: Floats, baseline_agreement: float
) -> Floats | None:
    """Return the part of `SourceStatistics.correlation` that the accuracy of the sources does not
    explain, or None if all of it is 0."""
    if not len(correlated := np.flatnonzero(correlation.any(1))):
        return None
    weight = label_matrix.settings.source_weights(label_matrix.votes)[label_matrix.votes.source]
    weight = weight * compute_text_redundancy_weights(label_matrix, correlation[:-1, :-1])
    is_majority = find_row_maxima(label_matrix.count_votes(weight) @ label_matrix.polarity)
    expected = _compute_expected_agreement(
        label_matrix, normalize_rows(1.0 * is_majority), correlated
    )
    explained = (expected - baseline_agreement) / (1 - baseline_agreement)
    explained = explained.clip(0, _MAX_EXPLAINED_CORRELATION)
    residual, pairs = correlation.copy(), np.ix_(correlated, correlated)
    residual[pairs] = ((correlation[pairs] - explained) / (1 - explained)).clip(0)
    return residual if residual.any() else None


def _compute_expected_agreement(label_matrix: Texts, states: Floats, sources: Ints) -> Floats:
    """Return the cosines between the votes of `sources` if they are independent given `states`."""
    votes, (row_count, state_count) = label_matrix.votes, states.shape
    source_count, label_count = len(votes.sources), len(votes.labels)
    cell = votes.source * label_count + votes.label
    counts = (
        make_coo_matrix(cell, label_matrix.row, (source_count * label_count, row_count)) @ states
    )
    counts = counts.reshape(source_count, label_count, state_count)[sources]
    applied_mask = votes.applied_mask[:, sources][label_matrix.doc_indices]
    rates = counts / (applied_mask.T @ states).clip(_EPSILON)[:, None]
    prior = states.mean(0)
    scale = np.sqrt(prior / (rates.sum(1) @ prior).clip(_EPSILON)[:, None])
    profiles = (rates * scale[:, None]).reshape(len(sources), -1)
    return profiles @ profiles.T
