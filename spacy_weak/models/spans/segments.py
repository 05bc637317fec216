"""The segment model, the default of `weak_hmm`; see docs/explanation/label-models.md."""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from ...tokens.posterior import Evidence, Posterior
from ...tokens.votes import GoldVotes, Votes
from ...util.arrays import LOG_ZERO, Floats, Ints, sum_rows
from ..em import EMLabelModel, append_gold
from ..sources import Ballots, SourceStatistics
from ..terms import Contrast, compute_contributions, sum_terms
from ..words import WordTable
from . import preprocessing
from .blank_tokens import ignore_separators, remove_separators
from .candidates import Candidates
from .decisions import (
    MAX_EXPLAINED_CLUSTER_SIZE,
    decide_spans,
    explain_in_rounds,
    find_adjacent_spans,
    merge_adjacent_spans,
)
from .majority import compute_majority_labels
from .segment_em import SegmentBatch, SegmentFitter, SegmentParameters, get_candidate_words
from .shape_features import ShapeFeatures

_BASELINE_AGREEMENT = 0.55  # of accurate, independent sources
_MAX_TOTAL_CORRELATION = 8  # many sources that agree without being copies are probably accurate
_MIN_VOTES_FOR_TEXT = 50
# Entities with the same label are rarely adjacent. Below this rate, adjacent spans are mostly
# fragments of one entity; above it, the texts contain lists.
_MAX_ADJACENCY_RATE = 0.03


class SegmentModel(EMLabelModel[SegmentParameters]):
    """A log-linear model over the sets of non-overlapping candidate spans."""

    parameter_type = SegmentParameters

    def fit(self, votes: Votes, gold: GoldVotes | None = None) -> Self:
        """Learn the preprocessing, fit the tables by EM, and calibrate the scores on the gold."""
        votes, gold = remove_separators(votes, gold)
        corpus_doc_count = votes.n_docs
        votes, references, copy_count = append_gold(votes, gold)
        parameters, candidates = self._initialize_parameters(votes, corpus_doc_count)
        batch = SegmentBatch(candidates, parameters, self.settings)
        clamped = candidates.clamp_labels(references) if references else None
        majority = compute_majority_labels(candidates, batch.weight)
        unclamped = majority * ~clamped.is_clamped[:, None] if clamped else majority
        fitter = SegmentFitter(batch, parameters.sources, unclamped)
        parameters, probability = self.run_em(
            fitter.run_step, parameters, majority, batch.votes, clamped, momentum=1.0
        )
        if clamped is not None:
            rows = (clamped.is_clamped & (sum_rows(probability)[:, 0] > 0.2)).nonzero()[0]
            best = rows, probability[rows].argmax(1)
            calibration = parameters.calibration.fit_gold(
                probability[best], clamped.gold_labels[best], copy_count
            )
            parameters = replace(parameters, calibration=calibration)
        if parameters.shape_features is not None:
            posterior = decide_spans(candidates, probability, self.settings, parameters.calibration)
            _, is_adjacent = find_adjacent_spans(posterior)
            is_rare = 0 < is_adjacent.sum() < _MAX_ADJACENCY_RATE * len(is_adjacent)
            parameters = replace(parameters, merge_adjacent=bool(is_rare))
        self.parameters = parameters
        return self

    def _initialize_parameters(
        self, votes: Votes, corpus_doc_count: int
    ) -> tuple[SegmentParameters, Candidates]:
        """Return the parameters that need no posterior, and the preprocessed candidates."""
        ignored_sources = preprocessing.find_sources_at_chance(
            votes.with_sources(sorted(votes.sources)), self.scheme
        )
        votes = self.settings.drop_inactive(votes, ignored_sources)
        use_text = self.settings.use_text and self._can_use_text_features(votes)
        sorted_votes = self._sort_votes(votes, use_text)
        sources = SourceStatistics.from_votes(sorted_votes, self.settings, _BASELINE_AGREEMENT)
        sources = sources.limit_correlation(_MAX_TOTAL_CORRELATION)
        parameters = SegmentParameters(sources, ignored_sources, *np.zeros((4, 0)))
        if not use_text:
            return parameters, Candidates(sorted_votes)
        rows = sources.get_source_rows(sorted_votes.votes)
        # The copies of a gold document must not add up to a systematic boundary error.
        is_corpus_vote = sorted_votes.votes.doc < corpus_doc_count
        weight = sources.compute_redundancy_weights(sorted_votes, rows) * is_corpus_vote
        trim_keys = preprocessing.learn_trim_keys(sorted_votes, rows, weight)
        candidates = Candidates(preprocessing.trim_boundaries(sorted_votes, rows, trim_keys))
        has_several_labels = len(self.scheme.labels) > 1
        parameters = replace(
            parameters,
            boundary_trim_keys=trim_keys,
            shape_features=ShapeFeatures.from_votes(votes),
            words=WordTable.from_rows(*get_candidate_words(candidates))
            if has_several_labels
            else None,
        )
        return parameters, candidates

    def _can_use_text_features(self, votes: Votes) -> bool:
        """Return True if two or more sources together cast `_MIN_VOTES_FOR_TEXT` positive votes."""
        votes = votes.with_labels(self.scheme.vote_labels)
        sources = votes.source[self.scheme.positive[votes.label]]
        return len(sources) >= _MIN_VOTES_FOR_TEXT and bool(sources.min() < sources.max())

    def _sort_votes(self, votes: Votes, use_text: bool) -> Ballots:
        if use_text:
            votes = preprocessing.add_abbreviation_votes(votes, self.scheme)
        return Ballots(votes, self.scheme)

    def make_batch(self, votes: Votes) -> SegmentBatch:
        """Apply the fitted preprocessing to `votes`, and extract the candidates' features."""
        parameters = self.get_parameters()
        votes = self.settings.drop_inactive(votes, parameters.ignored_sources)
        trim_keys = parameters.boundary_trim_keys
        sorted_votes = self._sort_votes(votes, use_text=trim_keys is not None)
        if trim_keys is not None:
            rows = parameters.sources.get_source_rows(sorted_votes.votes)
            sorted_votes = preprocessing.trim_boundaries(sorted_votes, rows, trim_keys)
        return SegmentBatch(Candidates(sorted_votes), parameters, self.settings)

    @ignore_separators
    def predict(self, votes: Votes) -> Posterior:
        """Return the posterior, with a row for each candidate."""
        parameters, batch = self.get_parameters(), self.make_batch(votes)
        terms = batch.compute_terms(parameters)
        scores = sum_terms(terms)
        probability = batch.compute_posterior(scores)

        def explain_predictions(rows: Ints, labels: Ints) -> dict[str, Floats]:
            contrast = _compute_contrast(batch, scores, rows, labels)
            return compute_contributions(
                terms, contrast, probability[rows, labels], parameters.calibration
            )

        explain = partial(explain_in_rounds, batch.candidates, explain_predictions)
        evidence = Evidence(
            batch.votes, batch.weight, explain, at_chance=parameters.ignored_sources
        )
        posterior = decide_spans(
            batch.candidates, probability, self.settings, parameters.calibration
        )
        if parameters.merge_adjacent:
            posterior = merge_adjacent_spans(posterior)
        return replace(posterior, evidence=evidence)


def _compute_contrast(batch: SegmentBatch, scores: Floats, rows: Ints, labels: Ints) -> Contrast:
    """Compare the posteriors with the cells (`rows`, `labels`) forced, and with them masked."""
    forced, masked = scores.copy(), scores.copy()
    forced[rows, labels] = np.abs(scores * batch.candidates.allowed).sum() + 50
    masked[rows, labels] = LOG_ZERO
    cluster = batch.candidates.split_clusters(MAX_EXPLAINED_CLUSTER_SIZE)
    prediction_index = np.full(len(cluster), -1)
    prediction_index[cluster[rows]] = np.arange(len(rows))
    difference = batch.compute_posterior(forced) - batch.compute_posterior(masked)
    return Contrast(difference, prediction_index[cluster])
