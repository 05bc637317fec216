"""The default model of `weak_naive_bayes`, as described in docs/explanation/label-models.md."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from ...tokens.labels import LabelScheme
from ...tokens.posterior import Posterior
from ...tokens.votes import GoldVotes, Votes
from ...ty import Settings
from ...util.arrays import (
    LOG_ZERO,
    Bools,
    Floats,
    Hashes,
    Ints,
    compute_row_max,
    compute_softmax,
    expand_ranges,
    find_unique,
    make_coo_matrix,
    normalize_rows,
    sum_by_group,
    sum_rows,
)
from ...util.stored_fields import stored_field
from ..em import ClampedLabels, EMLabelModel, append_gold
from ..sources import SourceStatistics
from ..terms import Term, make_abstention_term, make_vote_term, sum_terms
from ..words import WordFeatures, WordTable
from .decisions import decide_from_terms
from .source_estimation import (
    PriorConfig,
    SourceEstimator,
    compute_residual_correlation,
    compute_text_redundancy_weights,
)
from .texts import TextAbstentions, Texts, find_row_maxima

_UNSUPPORTED_MARGIN = float(np.log(2))
# With fewer texts, or fewer distinct pairs of overlapping votes, accuracy is not identifiable.
_MIN_TEXTS, _MIN_OVERLAPS = 20, 5
_MIN_CONFLICTS = 5  # with fewer conflicting texts, there is no evidence that sources make errors
_FOLD_COUNT = 3
_MIN_Z_SCORE = 2  # of the sign test in `_is_override_confirmed`


@dataclass(frozen=True)
class BayesParameters:
    """The fitted tables of `NaiveBayes`, and every constant that prediction uses."""

    stored_id = "BayesParameters"

    sources: SourceStatistics = stored_field("panel")
    votes: Floats = stored_field("votes")  # (source labels, states), in log-odds
    prior: Floats = stored_field("prior")  # (states,)
    # The minimum log-odds by which a class with no vote trails the best class with a vote. With
    # 0, `votes` may select such a class, but the prior and the abstentions may not.
    unsupported_margin: float = stored_field("lead", 0.0)
    abstention: Floats | None = stored_field("silence", None)  # (sources + 1, states), log-odds
    residual_correlation: Floats | None = stored_field("sharing", None)  # as `sources.correlation`
    words: WordTable | None = stored_field("words", None)
    word_weight: float = stored_field("word_weight", 0.0)
    # Whether the words may select a class that has no vote.
    words_override_votes: bool = stored_field("words_overrule", False)


class TextBatch:
    """The features of a label matrix: its weighted indices into the tables of `parameters`."""

    def __init__(self, label_matrix: Texts, parameters: BayesParameters) -> None:
        self.label_matrix, sources = label_matrix, parameters.sources
        self.vote_weights = sources.compute_vote_weights(
            label_matrix.sorted_votes, label_matrix.settings
        )
        self.redundancy_weight: Floats = np.ones(len(label_matrix.row))
        if parameters.residual_correlation is not None:
            rows = self.vote_weights.source_rows
            self.redundancy_weight = compute_text_redundancy_weights(
                label_matrix, parameters.residual_correlation[rows][:, rows]
            )
        self.weight = self.vote_weights.weight * self.redundancy_weight
        shape = len(label_matrix), sources.source_label_count
        self.vote_matrix = make_coo_matrix(
            label_matrix.row, self.vote_weights.source_label_index, shape, self.weight
        )
        self.word_features = None
        if parameters.words and len(label_matrix.votes.words):
            self.word_features = WordFeatures(parameters.words, *_get_text_words(label_matrix))

    @cached_property
    def abstentions(self) -> TextAbstentions:
        votes = self.label_matrix.votes
        applied_mask = votes.applied_mask.take(self.label_matrix.doc_indices, axis=0)
        return TextAbstentions(applied_mask, self.label_matrix.row, votes.source)

    @cached_property
    def vote_counts(self) -> Floats:
        """The weighted vote counts: (rows, vote labels)."""
        return self.label_matrix.count_votes(self.weight)

    @cached_property
    def consistent_mask(self) -> Bools:
        """The states that a vote or veto is consistent with, or all if none: (rows, states)."""
        return _select_positive_or_all(self.vote_counts @ self.label_matrix.is_consistent)

    @cached_property
    def supported_mask(self) -> Bools:
        """The states that have a positive vote, or all if none: (rows, states)."""
        return _select_positive_or_all(self.vote_counts @ self.label_matrix.polarity.clip(0))

    @cached_property
    def eligible_mask(self) -> Bools:
        """`supported_mask`, or `consistent_mask` in rows where each supported state is vetoed."""
        counts, polarity = self.vote_counts, self.label_matrix.polarity
        is_unopposed = (counts @ (polarity > 0) > 0) & (counts @ (polarity < 0) == 0)
        return np.where(sum_rows(is_unopposed) > 0, self.supported_mask, self.consistent_mask)

    def compute_terms(
        self, parameters: BayesParameters, excluded_counts: Floats | None = None
    ) -> list[Term]:
        """Return the score terms. `excluded_counts` is as in `WordFeatures.compute_scores`."""
        votes, weights = self.label_matrix.votes, self.vote_weights
        terms = [
            make_vote_term(parameters.votes, self.vote_matrix, votes.source, len(votes.sources))
        ]
        if parameters.abstention is not None:
            table = parameters.abstention[weights.source_rows] * weights.source_weight[:, None]
            terms.append(make_abstention_term(table, self.abstentions))
        prior = Term("prior", np.log(parameters.prior)[None])
        word_terms = self._compute_word_terms(parameters, excluded_counts)
        # Any score that would select a class with no vote is subtracted from that class's prior.
        if parameters.unsupported_margin:
            limited_terms = [] if parameters.words_override_votes else word_terms
            scores = sum_terms([*terms, prior, *limited_terms])
            excess = _compute_excess(scores, self.eligible_mask, parameters.unsupported_margin)
        else:
            mask = self.consistent_mask if parameters.abstention is None else self.supported_mask
            excess = _compute_excess(sum_terms([*terms[1:], prior]), mask)
        return [*terms, Term("prior", prior.scores - excess), *word_terms]

    def compute_states(
        self, parameters: BayesParameters, excluded_counts: Floats | None = None
    ) -> Floats:
        """Return the softmax of the summed `compute_terms`: (rows, states)."""
        return compute_softmax(sum_terms(self.compute_terms(parameters, excluded_counts)))[0]

    def _compute_word_terms(
        self, parameters: BayesParameters, excluded_counts: Floats | None
    ) -> list[Term]:
        if not (parameters.words and self.word_features):
            return []
        scores = self.word_features.compute_scores(parameters.words, excluded_counts)
        scores = parameters.word_weight * scores
        # To override the votes, the words must also outweigh the lower prior of their class.
        log_prior, mask = np.log(parameters.words.prior), self.consistent_mask
        scores += np.minimum(log_prior - _compute_masked_max(log_prior, mask), 0) * ~mask
        if not parameters.words_override_votes:
            scores -= _compute_excess(scores, mask)
        return [Term("words", scores)]


class NaiveBayes(EMLabelModel[BayesParameters]):
    """Naive Bayes over the votes, the abstentions and the words of a text."""

    parameter_type = BayesParameters

    def __init__(
        self, scheme: LabelScheme, settings: Settings, prior_config: PriorConfig | None = None
    ) -> None:
        super().__init__(scheme, settings)
        self.prior_config = prior_config or PriorConfig()

    def fit(self, votes: Votes, gold: GoldVotes | None = None) -> Self:
        """Fit the tables of the sources, and then the word table."""
        votes, references, copy_count = append_gold(votes, gold)
        label_matrix = Texts(votes, self.scheme, self.settings)
        clamped = label_matrix.clamp_labels(references) if references else None
        sources = SourceStatistics.from_votes(
            label_matrix.sorted_votes, self.settings, self.prior_config.baseline_agreement
        )
        fit_sources = partial(self._fit_sources, label_matrix, sources, clamped)
        # Only gold can show that the only vote on a text is incorrect.
        parameters, states = fit_sources(0.0 if clamped else _UNSUPPORTED_MARGIN)
        if clamped and not _is_override_confirmed(
            TextBatch(label_matrix, parameters), states, clamped, copy_count
        ):
            parameters, states = fit_sources(_UNSUPPORTED_MARGIN)
        has_words = len(label_matrix) >= _MIN_TEXTS and len(votes.words)
        if self.settings.use_text and has_words and not label_matrix.has_none_state:
            parameters = self._fit_words(label_matrix, sources, clamped, parameters, states)
        self.parameters = parameters
        return self

    def predict(self, votes: Votes) -> Posterior:
        """Return the posterior, with a row for each document."""
        parameters, label_matrix = self.get_parameters(), Texts(votes, self.scheme, self.settings)
        batch = TextBatch(label_matrix, parameters)
        terms = batch.compute_terms(parameters)
        return decide_from_terms(label_matrix, terms, parameters.prior, batch.weight)

    def _fit_sources(
        self,
        label_matrix: Texts,
        sources: SourceStatistics,
        clamped: ClampedLabels | None,
        unsupported_margin: float,
    ) -> tuple[BayesParameters, Floats]:
        is_identifiable = (
            len(label_matrix) >= _MIN_TEXTS and _count_overlaps(label_matrix) >= _MIN_OVERLAPS
        )
        residual_correlation = None
        if is_identifiable:
            residual_correlation = compute_residual_correlation(
                label_matrix, sources.correlation, self.prior_config.baseline_agreement
            )
        parameters = BayesParameters(
            # `residual_correlation` replaces the measured correlation.
            replace(sources, correlation=np.zeros_like(sources.correlation)),
            votes=np.zeros(0),
            prior=label_matrix.get_fixed_prior(),
            unsupported_margin=unsupported_margin,
            residual_correlation=residual_correlation,
        )
        batch = TextBatch(label_matrix, parameters)
        indices = batch.vote_weights.source_label_index
        estimator = SourceEstimator(
            label_matrix, indices, batch.redundancy_weight, sources, self.prior_config, clamped
        )
        initial = label_matrix.majority(batch.weight)
        fixed_prior = (
            None if self.settings.prior == "auto" else label_matrix.estimate_prior(initial)
        )
        is_clamped = clamped.is_clamped[:, None] if clamped else False
        majority = normalize_rows(1.0 * find_row_maxima(initial))
        # The weights have the shape of the counts, since broadcasting over few states is slow.
        majority_weight = np.where(is_clamped, np.zeros_like(majority), estimator.majority_weight)

        def run_step(
            discount_catch_all: bool, previous: BayesParameters, counts: Floats
        ) -> tuple[BayesParameters, Floats]:
            counts = counts + majority_weight * (majority - counts)
            counts = counts if is_identifiable else counts * is_clamped
            prior = fixed_prior
            if prior is None:
                prior = estimator.estimate_class_balance(counts, discount_catch_all)
            votes, abstention = estimator.estimate_tables(counts, prior)
            updated = replace(
                previous,
                votes=votes,
                prior=prior,
                abstention=abstention if abstention.any() else None,
            )
            return updated, batch.compute_states(updated)

        def fit_tables(discount_catch_all: bool) -> tuple[BayesParameters, Floats]:
            step = partial(run_step, discount_catch_all)
            return self.run_em(step, parameters, initial, label_matrix.votes, clamped)

        if not estimator.is_balance_ambiguous:
            return fit_tables(True)
        average = _average_parameters(fit_tables(True)[0], fit_tables(False)[0])
        return average, batch.compute_states(average)

    def _fit_words(
        self,
        label_matrix: Texts,
        sources: SourceStatistics,
        clamped: ClampedLabels | None,
        parameters: BayesParameters,
        states: Floats,
    ) -> BayesParameters:
        """Fit the word table. The sources' tables stay fixed, because words duplicate keyword
        rules and would inflate their accuracy."""
        table = WordTable.from_rows(*_get_text_words(label_matrix))
        batch = TextBatch(label_matrix, replace(parameters, words=table))
        features = batch.word_features
        assert features is not None
        if not (accuracy := _cross_validate_words(batch, features, table, sources.correlation)):
            return parameters
        is_uncontradicted = batch.vote_counts @ ~label_matrix.is_consistent == 0
        has_conflicts = np.count_nonzero(sum_rows(is_uncontradicted) == 0) >= _MIN_CONFLICTS
        config = self.prior_config
        parameters = replace(
            parameters,
            word_weight=config.word_weight * accuracy,
            words_override_votes=bool(accuracy > config.adjusted_accuracy and has_conflicts),
        )

        def run_step(previous: BayesParameters, counts: Floats) -> tuple[BayesParameters, Floats]:
            updated = replace(previous, words=features.count_words(table, counts))
            return updated, batch.compute_states(updated, counts)

        return self.run_em(run_step, parameters, states, label_matrix.votes, clamped)[0]


def _average_parameters(first: BayesParameters, second: BayesParameters) -> BayesParameters:
    """Return the parameters whose log-odds are the mean of those of two fits on the same votes."""
    abstention = first.abstention
    if abstention is not None and second.abstention is not None:
        abstention = (abstention + second.abstention) / 2
    prior = np.sqrt(first.prior * second.prior)
    votes = (first.votes + second.votes) / 2
    return replace(first, votes=votes, abstention=abstention, prior=prior / prior.sum())


def _get_text_words(label_matrix: Texts) -> tuple[Ints, Hashes, int]:
    """Return the arguments `row`, `keys` and `row_count` of `WordFeatures`."""
    offsets, doc_indices = label_matrix.votes.offsets, label_matrix.doc_indices
    row, token = expand_ranges(offsets[doc_indices], offsets[doc_indices + 1])
    return row, label_matrix.votes.words[token, 0], len(label_matrix)


def _count_overlaps(label_matrix: Texts) -> int:
    """Count the distinct pairs of source labels that are adjacent among the votes on a text."""
    votes, row = label_matrix.votes, label_matrix.row
    keys = votes.source.astype(np.int64) * len(votes.labels) + votes.label
    pairs = keys[:-1] * (keys.max(initial=0) + 1) + keys[1:]
    return len(find_unique(pairs[row[:-1] == row[1:]]))


def _is_override_confirmed(
    batch: TextBatch, states: Floats, clamped: ClampedLabels, copy_count: int
) -> bool:
    """Return whether `states` is correct on significantly more than half of the gold rows where
    it selects a class with no vote. Each gold text has `copy_count` rows."""
    rows, predicted = np.arange(len(states)), states.argmax(1)
    is_override = clamped.is_clamped & ~batch.eligible_mask[rows, predicted]
    signs = np.where(clamped.gold_labels[rows, predicted] > 0, 1, -1)[is_override]
    return bool(signs.sum() > _MIN_Z_SCORE * np.sqrt(len(signs) * copy_count))


def _cross_validate_words(
    batch: TextBatch, features: WordFeatures, table: WordTable, correlation: Floats
) -> float:
    """Return the chance-corrected balanced accuracy, in [0, 1], with which the words predict the
    votes of held-out sources.

    Holding out texts would leak, since the keyword of a keyword rule predicts its vote.
    """
    label_matrix = batch.label_matrix
    votes, row, source_count = label_matrix.votes, label_matrix.row, len(label_matrix.votes.sources)
    targets = normalize_rows(label_matrix.polarity.clip(0))[votes.label]
    targets *= (batch.weight / np.bincount(row, batch.weight)[row])[:, None]
    # The folds are stratified by each source's most frequent class, and copies share a fold.
    by_source = sum_by_group(votes.source, targets, source_count)
    rank = np.lexsort((by_source.sum(1), by_source.argmax(1))).argsort()
    source_fold = rank[(correlation[:-1, :-1] + np.eye(source_count) > 0).argmax(1)] % _FOLD_COUNT
    all_counts = sum_by_group(row, targets, len(label_matrix))
    correct_counts = np.zeros(label_matrix.state_count)
    for fold in range(_FOLD_COUNT):
        is_holdout = source_fold[votes.source] == fold
        holdout_counts = sum_by_group(row[is_holdout], targets[is_holdout], len(label_matrix))
        train_counts = (all_counts - holdout_counts).clip(0)
        scores = features.compute_scores(features.count_words(table, train_counts), train_counts)
        correct_counts += (holdout_counts * normalize_rows(1.0 * find_row_maxima(scores))).sum(0)
    totals = all_counts.sum(0)
    if (class_count := np.count_nonzero(totals)) < 2:
        return 0.0
    # Add-one smoothing shrinks the accuracy on a few texts towards chance.
    accuracy = ((correct_counts + 1) / (totals + class_count))[totals > 0].mean()
    return max(float(accuracy * class_count - 1) / (class_count - 1), 0.0)


def _select_positive_or_all(support: Floats) -> Bools:
    return (support > 0) | (compute_row_max(support) <= 0)


def _compute_masked_max(scores: Floats, mask: Bools) -> Floats:
    return compute_row_max(np.where(mask, scores, LOG_ZERO))


def _compute_excess(scores: Floats, mask: Bools, margin: float = 0.0) -> Floats:
    """Return what each state outside `mask` must lose to trail the best one in it by `margin`."""
    return np.maximum(scores - _compute_masked_max(scores, mask) + margin, 0) * ~mask
