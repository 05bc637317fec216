"""The segment model's parameters, its E-step (`SegmentBatch`) and its M-step (`SegmentFitter`)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array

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
    find_run_starts,
    make_coo_matrix,
    sum_rows,
)
from ...util.stored_fields import stored_field
from ..sources import SourceStatistics, VoteWeights
from ..terms import CONSTRAINT, Term, make_abstention_term, make_vote_term, sum_terms
from ..words import WordFeatures, WordTable
from .calibration import Calibration
from .candidates import Candidates
from .lattice import Lattice
from .shape_features import ShapeFeatures

_RELATION_COUNT = 3  # a vote equals the candidate, is inside it, or extends beyond it
# Added to the hashes of the words before and after a candidate.
_CONTEXT_SALTS = np.array([1 << 40, 2 << 40], dtype=np.uint64)
# The prior means: the fraction of votes that overlap an entity, their distribution over the
# relations, the fraction of them with the entity's label, and the precision of vetoes.
_PRIOR_PRECISION = 0.7
_PRIOR_RELATIONS = np.array([0.9, 0.07, 0.03])
_PRIOR_LABEL_ACCURACY = 0.9
_PRIOR_VETO_PRECISION = 0.9
# The prior's strength is a fraction of the source's votes plus a constant. It grows with the data
# because the sources are never fully independent.
_PRIOR_FRACTION, _PRIOR_VOTES = 0.05, 10
_MAX_RECALL = 0.85
_INFORMATIVE_ABSTENTION = 2.0  # the log-odds at which abstentions fully count against a vote


@dataclass(frozen=True)
class SegmentParameters:
    """The fitted log-odds tables of `SegmentModel`, and every constant that prediction uses."""

    stored_id = "SegmentParameters"

    sources: SourceStatistics = stored_field("panel")
    ignored_sources: list[str] = stored_field("ignored")  # those that vote at chance level
    prior: Floats = stored_field("prior")  # (1, labels)
    votes: Floats = stored_field("votes")  # (source labels * relations, labels)
    abstention: Floats = stored_field("silence")  # (sources + 1, labels)
    # (source labels,): the fraction of the votes that another source overlaps.
    overlap: Floats = stored_field("overlap")
    # The next four are learned only if the text is used.
    boundary_trim_keys: Hashes | None = stored_field("habits", None)
    shape_features: ShapeFeatures | None = stored_field("looks", None)
    words: WordTable | None = stored_field("words", None)
    merge_adjacent: bool = stored_field("joins", False)
    calibration: Calibration = stored_field("calibration", Calibration())
    # The weight of group votes, whose boundary errors tend to be correlated.
    underspecified_weight: float = stored_field("vague_weight", 0.4)
    # Abstentions count fully against a source whose `overlap` is at least this.
    reference_overlap: float = stored_field("usual_overlap", 0.5)
    # The weight of a negative shape score against a source whose `overlap` is 0.
    isolated_shape_weight: float = stored_field("lone_look_weight", 0.0)
    word_weight: float = stored_field("word_weight", 2.0)


def get_candidate_words(candidates: Candidates) -> tuple[Ints, Hashes, int, Hashes]:
    """Return the arguments `row`, `keys`, `row_count` and `context` of `WordFeatures`."""
    votes = candidates.sorted_votes.votes
    row, token = expand_ranges(candidates.global_start, candidates.global_end)
    neighbours = np.column_stack([candidates.global_start - 1, candidates.global_end])
    is_outside_doc = neighbours == votes.offsets[candidates.doc[:, None] + [0, 1]] - [1, 0]
    words = votes.words[:, 0].take(neighbours, mode="clip")
    context = np.where(is_outside_doc, np.uint64(0), words)
    return row, votes.words[token, 0], len(candidates), context + _CONTEXT_SALTS


class SpanAbstentions:
    """An implicit (candidates, sources) matrix of abstention weights. Only the cells in which the
    source has a positive vote are stored."""

    def __init__(
        self, candidates: Candidates, vote_weights: VoteWeights, sources: SourceStatistics
    ) -> None:
        votes = candidates.sorted_votes.votes
        self.applied_mask, self.doc = votes.applied_mask, candidates.doc
        self.shape = len(candidates), len(votes.sources)
        is_positive = candidates.sorted_votes.positive[candidates.vote]
        vote = candidates.vote[is_positive]
        cells = candidates.row[is_positive] * self.shape[1] + votes.source[vote]
        # Deduplicate the cells, each packed with its vote's redundancy weight in percent.
        percent = (vote_weights.redundancy_weight[vote] * 100).round().astype(np.intp)
        packed = np.sort(cells * 128 + percent)
        packed = packed[find_run_starts(packed >> 7)]
        self.row, self.source = np.divmod(packed >> 7, max(self.shape[1], 1))
        # (candidates,): the number of sources with an overlapping vote; copies count as one.
        self.effective_source_count = np.bincount(self.row, (packed & 127) / 100, len(candidates))
        # (documents, sources): correlated sources divide the weight of one abstention.
        correlation = sources.correlation[vote_weights.source_rows][:, vote_weights.source_rows]
        self.weight = (
            vote_weights.source_weight * votes.applied_mask / (1 + votes.applied_mask @ correlation)
        )
        self.non_abstain = make_coo_matrix(
            self.row, self.source, self.shape, self.weight[self.doc[self.row], self.source]
        )

    def __matmul__(self, table: Floats) -> Floats:
        return (self.weight @ table).take(self.doc, axis=0) - self.non_abstain @ table

    def toarray(self) -> Floats:
        return self.weight[self.doc] - self.non_abstain.toarray()

    @cached_property
    def _count_matrices(self) -> tuple[coo_array, coo_array, coo_array, Floats]:
        shape, rows = (self.shape[1] + 1, self.shape[0]), np.arange(self.shape[0])
        has_other_source = (self.effective_source_count - 1).clip(0, 1)
        return (
            make_coo_matrix(self.source, self.row, shape),
            make_coo_matrix(self.source, self.row, shape, has_other_source[self.row]),
            make_coo_matrix(self.doc, rows, (len(self.applied_mask), len(rows))),
            np.pad(self.applied_mask, ((0, 0), (0, 1))).T.astype(float),
        )

    def count_entities(self, counts: Floats) -> tuple[Floats, Floats]:
        """Sum `counts` (candidates, labels) where a source and another one vote, and where the
        source abstains. Both results have shape (sources + 1, labels)."""
        non_abstain, confirmed, by_doc, applied = self._count_matrices
        return confirmed @ counts, (applied @ (by_doc @ counts) - non_abstain @ counts).clip(0)


class SegmentBatch:
    """The features of some candidates: their weighted indices into the tables of `parameters`."""

    def __init__(
        self, candidates: Candidates, parameters: SegmentParameters, settings: Settings
    ) -> None:
        sorted_votes, sources = candidates.sorted_votes, parameters.sources
        self.candidates, self.votes, self._parameters = candidates, sorted_votes.votes, parameters
        self.vote_weights = sources.compute_vote_weights(sorted_votes, settings)
        is_underspecified = sorted_votes.positive & ~sorted_votes.scheme.specific[self.votes.label]
        label_weight = np.where(is_underspecified, parameters.underspecified_weight, 1)
        self.weight = self.vote_weights.weight * label_weight
        self.lattice = Lattice(candidates.global_start, candidates.global_end, candidates.cluster)
        self.constraint = np.where(candidates.allowed, 0.0, LOG_ZERO)
        self.abstentions = SpanAbstentions(candidates, self.vote_weights, sources)
        self.has_several_labels = sum_rows(candidates.allowed)[:, 0] > 1

        row, vote = candidates.row, candidates.vote
        start, end = sorted_votes.global_start[vote], sorted_votes.global_end[vote]
        row_start, row_end = candidates.global_start[row], candidates.global_end[row]
        overlap_start, overlap_end = np.maximum(start, row_start), np.minimum(end, row_end)
        intersection = overlap_end - overlap_start
        relation = 2 - (intersection == end - start) - candidates.is_exact
        # A positive vote counts by the fraction of it inside the candidate, and a veto by the
        # fraction of the candidate that it covers. More than half counts fully.
        length = np.where(sorted_votes.positive[vote], end - start, candidates.length[row])
        fraction = intersection / length
        self.pair_weight = np.where(fraction > 0.5, 1, fraction)
        indices = self.vote_weights.source_label_index[vote]
        shape = len(candidates), sources.source_label_count * _RELATION_COUNT
        self.vote_matrix = make_coo_matrix(
            row, indices * _RELATION_COUNT + relation, shape, self.pair_weight * self.weight[vote]
        )
        self.pair_source = self.votes.source[vote]
        self.exact_row = row[candidates.is_exact]
        self.exact_source_label = indices[candidates.is_exact]

    @cached_property
    def shape_matrix(self) -> coo_array:
        """The shape feature counts: (candidates, features)."""
        assert self._parameters.shape_features is not None
        return self._parameters.shape_features.extract_features(self.candidates)

    @cached_property
    def word_features(self) -> WordFeatures:
        assert self._parameters.words is not None
        words = get_candidate_words(self.candidates)
        return WordFeatures(self._parameters.words, *words, self.has_several_labels)

    def compute_terms(
        self, parameters: SegmentParameters, excluded_counts: Floats | None = None
    ) -> list[Term]:
        """Return the score terms. `excluded_counts` is as in `WordFeatures.compute_scores`."""
        # A source with little overlap covers other entities than the rest do. Their abstentions
        # and the shapes of their entities are then no evidence against its votes.
        overlap = np.zeros(len(self.candidates))
        np.maximum.at(overlap, self.exact_row, parameters.overlap[self.exact_source_label])
        relevance = np.minimum(overlap / parameters.reference_overlap, 1)[:, None]
        source_count, source_rows = len(self.votes.sources), self.vote_weights.source_rows
        terms = [
            Term(CONSTRAINT, self.constraint),
            Term("prior", parameters.prior),
            make_vote_term(parameters.votes, self.vote_matrix, self.pair_source, source_count),
            make_abstention_term(parameters.abstention[source_rows], self.abstentions, relevance),
        ]
        if parameters.shape_features:
            scores = parameters.shape_features.compute_scores(self.shape_matrix)
            negative_weight = np.maximum(relevance, parameters.isolated_shape_weight)
            terms.append(Term("shape", np.where(scores < 0, negative_weight * scores, scores)))
        if parameters.words and self.has_several_labels.any():
            # The best allowed label scores 0, so that words never make a span more probable.
            scores = self.word_features.compute_scores(parameters.words, excluded_counts)
            scores -= compute_row_max(scores + self.constraint)
            terms.append(Term("words", parameters.word_weight * scores))
        return terms

    def compute_posterior(self, scores: Floats) -> Floats:
        """Return the marginals over sets of non-overlapping spans: (candidates, labels)."""
        label_probabilities, log_weight = compute_softmax(scores)
        return label_probabilities * self.lattice.compute_marginals(log_weight)[:, None]


class SegmentFitter:
    """Estimates the tables from the expected labels of the candidates.

    majority: the majority vote, with shape (candidates, labels); 0 in clamped rows.
    """

    def __init__(self, batch: SegmentBatch, sources: SourceStatistics, majority: Floats) -> None:
        candidates, matrix, size = batch.candidates, batch.vote_matrix, sources.source_label_count
        self.batch, self.scheme = batch, candidates.sorted_votes.scheme
        self.label = sources.source_labels[1]
        self.count_matrix = make_coo_matrix(
            matrix.col, matrix.row, matrix.shape[::-1], batch.pair_weight
        )
        indices = batch.vote_weights.source_label_index
        self.vote_counts = np.bincount(indices, minlength=size)[:, None, None]
        has_overlap = (batch.abstentions.effective_source_count[batch.exact_row] - 1).clip(0, 1)
        totals = np.bincount(batch.exact_source_label, minlength=size) + _PRIOR_VOTES
        self.overlap = np.bincount(batch.exact_source_label, has_overlap, size) / totals
        has_inexact_vote = np.bincount(candidates.row, ~candidates.is_exact, len(candidates)) > 0
        self.unopposed = majority * ~(batch.has_several_labels | has_inexact_vote)[:, None]
        self.is_unpooled: Bools | None = None  # (labels,), set in the first step

    def run_step(
        self, parameters: SegmentParameters, counts: Floats
    ) -> tuple[SegmentParameters, Floats]:
        """Estimate the parameters from `counts` (candidates, labels), and their posterior."""
        batch = self.batch
        entity_counts = np.ones(len(counts)) @ counts
        prior = np.log(
            (entity_counts + 0.5) / (batch.votes.n_tokens + 0.5 * len(entity_counts) + 2)
        )
        # The recall on entities that another source also found. It is low for complementary
        # sources, whose abstentions are then uninformative.
        confirmed, abstained = batch.abstentions.count_entities(counts)
        recall = confirmed / (confirmed + abstained + _PRIOR_VOTES)
        abstention = np.log1p(-np.minimum(recall, _MAX_RECALL))
        parameters = replace(
            parameters,
            prior=prior[None],
            votes=self._estimate_vote_table(self._floor_counts(counts, abstention), -prior),
            abstention=abstention,
            overlap=self.overlap,
            shape_features=parameters.shape_features
            and self._estimate_shape_features(parameters.shape_features, counts, entity_counts),
            words=parameters.words and batch.word_features.count_words(parameters.words, counts),
        )
        scores = sum_terms(batch.compute_terms(parameters, counts))
        return parameters, batch.compute_posterior(scores)

    def _floor_counts(self, counts: Floats, abstention: Floats) -> Floats:
        """Raise the counts of unopposed votes towards `_PRIOR_PRECISION`, as far as the other
        sources' abstentions are uninformative. Otherwise any uncertainty would lower the
        source's precision, and so grow in each iteration."""
        penalty = -(self.batch.abstentions @ abstention[self.batch.vote_weights.source_rows])
        uninformative = 1 - (penalty / _INFORMATIVE_ABSTENTION).clip(0, 1)
        return counts + uninformative * (_PRIOR_PRECISION * self.unopposed - counts).clip(0)

    def _estimate_vote_table(self, counts: Floats, lift: Floats) -> Floats:
        """Return the log-odds that a vote is correct, plus `lift`, the negative log-probability
        of being correct by chance: (source labels * relations, labels)."""
        label_count, polarity = counts.shape[1], self.scheme.polarity[self.label]
        hits = (self.count_matrix @ counts).reshape(len(self.label), _RELATION_COUNT, label_count)
        strength = _PRIOR_FRACTION * self.vote_counts + _PRIOR_VOTES
        voted_labels = (polarity > 0) / sum_rows(polarity > 0).clip(1)
        expected = _PRIOR_LABEL_ACCURACY * voted_labels + (1 - _PRIOR_LABEL_ACCURACY) / label_count
        tp = hits + strength * _PRIOR_PRECISION * _PRIOR_RELATIONS[:, None] * expected[:, None, :]
        fp = (self.vote_counts - hits.sum((1, 2), keepdims=True)).clip(0)
        fp = fp + strength * (1 - _PRIOR_PRECISION)
        is_vetoed = (polarity < 0)[:, None, :]
        veto_errors = (hits * is_vetoed).sum((1, 2), keepdims=True)
        veto_tp = (self.vote_counts - veto_errors).clip(0) + strength * _PRIOR_VETO_PRECISION
        veto_fp = veto_errors + strength * (1 - _PRIOR_VETO_PRECISION)
        veto_odds = (np.log(veto_tp / veto_fp) + lift).clip(0)
        is_positive = self.scheme.positive[self.label, None, None]
        table = np.where(is_positive, np.log(tp / fp) + lift, -veto_odds * is_vetoed)
        return table.reshape(-1, label_count)

    def _estimate_shape_features(
        self, features: ShapeFeatures, counts: Floats, entity_counts: Floats
    ) -> ShapeFeatures:
        """Estimate shape log-odds pooled over labels. Use per-label estimates where the pooled
        ones score a label's majority-vote spans below 0, as for phrases among names."""
        odds = features.estimate_odds(self._transposed_shape_matrix @ sum_rows(counts))
        if self.is_unpooled is None:
            support = 0.05 + (self.batch.abstentions.effective_source_count - 1).clip(0, 2)
            self.is_unpooled = (support * (self.batch.shape_matrix @ odds)[:, 0]) @ counts < 0
        if self.is_unpooled.any():
            label_odds = features.estimate_odds(self._transposed_shape_matrix @ counts)
            odds = np.where(self.is_unpooled, label_odds, odds)
        return replace(features, odds=odds, has_entities=entity_counts >= 1)

    @cached_property
    def _transposed_shape_matrix(self) -> coo_array:
        return self.batch.shape_matrix.T
