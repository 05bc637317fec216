"""The token HMM of Lison et al. (2021), section 4, with IO, BIO or BILUO states."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from ...errors import WeakError, validate_choice
from ...tokens.labels import MISSING_LABEL, LabelScheme
from ...tokens.posterior import Evidence, Posterior
from ...tokens.votes import GoldVotes, Votes
from ...ty import Settings
from ...util.arrays import (
    Bools,
    Floats,
    Ints,
    expand_ranges,
    find_run_starts,
    find_unique,
    lookup_sorted,
    normalize_rows,
    sum_by_group,
)
from ...util.stored_fields import stored_field
from ..em import ClampedLabels, EMLabelModel, append_gold
from ..multinomial import Emissions, Observations
from ..sources import Ballots, SourceStatistics
from ..terms import Contrast, compute_contributions, sum_terms
from .blank_tokens import ignore_separators, remove_separators
from .candidates import Candidates
from .decisions import decide_spans, explain_in_rounds
from .majority import compute_majority_labels
lazy from .chain import Chain

# For each tagging scheme, the prefix of a span's only, first, inner and last token.
PREFIXES = {"IO": (0, 0, 0, 0), "BIO": (0, 0, 1, 1), "BILUO": (3, 0, 1, 2)}
_TRANSITION_PRIOR = 0.5
_UNKNOWN_SOURCE_ABSTENTIONS = 1000  # pseudo-count in state O: few false positives


@dataclass(frozen=True)
class TokenParameters:
    """The fitted tables of `TokenModel`. `transitions` has shape (states, states)."""

    stored_id = "TokenParameters"

    tagging: str = stored_field("tagging")
    sources: SourceStatistics = stored_field("panel")
    emissions: Emissions = stored_field("emissions")
    transitions: Floats = stored_field("transitions")


class TagStates:
    """The states of a tagging scheme: 0 is O, followed by each prefix of each label."""

    def __init__(self, tagging: str, label_count: int) -> None:
        self.tagging, self.label_count = tagging, label_count
        self.prefixes = np.array(PREFIXES[tagging])
        self.prefix_count = len(set(PREFIXES[tagging]))
        self.label = np.arange(label_count).repeat(self.prefix_count)  # of each state but O
        self.prefix = np.tile(np.arange(self.prefix_count), label_count)

    def get_prefixes(self, before: Ints, after: Ints) -> Ints:
        """Return the prefix of tokens with `before` and `after` other tokens in their span."""
        return self.prefixes[np.where(after > 0, 1 + (before > 0), 3 * (before > 0))]

    def get_states(self, prefix: Ints) -> Ints:
        """Return the state for each prefix and label: (len(prefix), labels)."""
        return 1 + prefix[:, None] + np.arange(self.label_count) * self.prefix_count

    @cached_property
    def valid_transitions(self) -> Bools:
        """The transitions that the tagging scheme allows: (states, states)."""
        only, first, inner, last = (np.append(False, self.prefix == p) for p in self.prefixes)
        label = np.append(-1, self.label)
        outside = label < 0
        continues_span = (first | inner)[:, None] & (inner | last) & (label[:, None] == label)
        return continues_span | (outside | only | last)[:, None] & (outside | only | first)


class TokenRows:
    """A shortened chain with the same posterior as the full one. A token with no vote must be O,
    so the rows are the voted tokens, with one O row before, between and after their runs."""

    def __init__(
        self,
        candidates: Candidates,
        states: TagStates,
        sources: SourceStatistics,
        settings: Settings,
    ) -> None:
        sorted_votes, votes = candidates.sorted_votes, candidates.sorted_votes.votes
        self.candidates, self.states, self.vote_weights = (
            candidates,
            states,
            sources.compute_vote_weights(sorted_votes, settings),
        )
        vote, token = expand_ranges(sorted_votes.global_start, sorted_votes.global_end)
        self.tokens = find_unique(token[sorted_votes.positive[vote]])
        self.doc = votes.offsets.searchsorted(self.tokens, "right") - 1
        indices = np.arange(len(self.doc))
        self.token_rows = indices + find_run_starts(self.tokens - indices + self.doc).cumsum()
        self.row_count = int(self.token_rows.max(initial=-1)) + 2
        applied_mask = np.zeros((self.row_count, len(votes.sources)), dtype=bool)
        applied_mask[self.token_rows] = votes.applied_mask[self.doc]
        vote, row, prefix = self.get_span_tokens(sorted_votes.global_start, sorted_votes.global_end)
        symbol = self.vote_weights.source_label_index[vote] * states.prefix_count + prefix
        symbol_count = sources.source_label_count * states.prefix_count
        self.observations = Observations(
            votes.source, self.vote_weights, row, vote, symbol, symbol_count, applied_mask
        )
        has_vote = (
            sum_by_group(row, sorted_votes.scheme.polarity[votes.label[vote]] > 0, self.row_count)
            > 0
        )
        self.allowed = np.column_stack([np.ones(self.row_count, bool), has_vote[:, states.label]])
        # The counts that the omitted tokens contribute to state O.
        self.dropped_abstentions = votes.lengths @ votes.applied_mask - applied_mask.sum(0)
        self.dropped_transitions = max(votes.n_tokens + votes.n_docs + 1 - self.row_count, 0)

    def get_span_tokens(self, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the span index, row and prefix of each voted token. The offsets are global."""
        span, token = expand_ranges(starts, ends)
        prefix = self.states.get_prefixes(token - starts[span], ends[span] - 1 - token)
        index = lookup_sorted(self.tokens, token)
        is_voted = index < len(self.tokens)
        return span[is_voted], self.token_rows[index[is_voted]], prefix[is_voted]

    def encode_tags(self, starts: Ints, ends: Ints, labels: Floats) -> Floats:
        """Convert non-overlapping spans with `labels` (spans, labels) to (rows, states)."""
        span, row, prefix = self.get_span_tokens(starts, ends)
        states = np.zeros(self.allowed.shape)
        states[row[:, None], self.states.get_states(prefix)] = labels[span]
        states[:, 0] = (1 - states.sum(1)).clip(0)
        return states

    def compute_span_probabilities(self, posterior: Floats) -> Floats:
        """Return the minimum over the probabilities of a span's tags, and of its not extending
        into a competing candidate: (candidates, labels)."""
        candidates = self.candidates
        if not len(candidates):
            return np.zeros(candidates.allowed.shape)
        span, row, prefix = self.get_span_tokens(candidates.global_start, candidates.global_end)
        span_starts = find_run_starts(span).nonzero()[0]
        minimum = np.minimum.reduceat(
            posterior[row[:, None], self.states.get_states(prefix)], span_starts
        )
        _, first, inner, last = self.states.prefixes
        cluster_end = np.maximum.reduceat(
            candidates.global_end, find_run_starts(candidates.cluster).nonzero()[0]
        )
        cluster_start = candidates.global_start[find_run_starts(candidates.cluster)]
        for can_extend, neighbour_row, is_ambiguous in (
            (
                candidates.global_end < cluster_end[candidates.cluster],
                row[span_starts] + candidates.length,
                inner == last,
            ),
            (
                candidates.global_start > cluster_start[candidates.cluster],
                row[span_starts] - 1,
                inner == first,
            ),
        ):
            if is_ambiguous:
                inner_probability = posterior[
                    neighbour_row[:, None], self.states.get_states(np.array([inner]))
                ]
                minimum = np.minimum(minimum, 1 - inner_probability * can_extend[:, None])
        return minimum * candidates.allowed

    def compute_token_probabilities(self, posterior: Floats) -> Floats:
        """Sum `posterior` (rows, states) over the prefixes: (all tokens, labels)."""
        shape = (len(self.tokens), self.states.label_count, self.states.prefix_count)
        probabilities = np.zeros((self.candidates.sorted_votes.votes.n_tokens, shape[1]))
        probabilities[self.tokens] = posterior[self.token_rows, 1:].reshape(shape).sum(2)
        return probabilities


class TokenModel(EMLabelModel[TokenParameters]):
    """An HMM over token tags, with one multinomial emission for each source."""

    parameter_type = TokenParameters

    def __init__(self, scheme: LabelScheme, settings: Settings, tagging: str) -> None:
        validate_choice("states", tagging, PREFIXES)
        super().__init__(scheme, settings)
        self.states = TagStates(tagging, len(scheme.labels))

    def fit(self, votes: Votes, gold: GoldVotes | None = None) -> Self:
        """Fit the emissions and transitions by Baum-Welch, starting from the majority vote."""
        votes, gold = remove_separators(votes, gold)
        votes, references, _ = append_gold(votes, gold)
        candidates = Candidates(Ballots(votes, self.scheme))
        sources = SourceStatistics.from_votes(candidates.sorted_votes, self.settings)
        rows = TokenRows(candidates, self.states, sources, self.settings)
        majority = compute_majority_labels(candidates, rows.vote_weights.weight)
        is_selected = majority.any(1)
        initial = rows.encode_tags(
            candidates.global_start[is_selected],
            candidates.global_end[is_selected],
            majority[is_selected],
        )
        pseudo_counts = _TRANSITION_PRIOR * self.states.valid_transitions
        pseudo_counts[0, 0] += rows.dropped_transitions
        extra_abstentions = np.outer(
            np.append(rows.dropped_abstentions, _UNKNOWN_SOURCE_ABSTENTIONS),
            np.arange(initial.shape[1]) == 0,
        )
        is_consistent = self._compute_consistency(sources)

        def run_step(parameters: TokenParameters, counts: Floats) -> tuple[TokenParameters, Floats]:
            emissions = rows.observations.estimate_emissions(
                counts, sources, is_consistent, extra_abstentions
            )
            chain = Chain(parameters.transitions, pseudo_counts)
            scores = sum_terms(rows.observations.compute_terms(emissions, rows.allowed))
            posterior = chain.compute_posterior(scores, learn=True) if len(candidates) else counts
            return replace(parameters, emissions=emissions, transitions=chain.transmat_), posterior

        transition_counts = (
            initial[:-1].T @ initial[1:]
        ) * self.states.valid_transitions + pseudo_counts
        empty = TokenParameters(
            self.states.tagging,
            sources,
            Emissions(*np.zeros((2, 0))),
            normalize_rows(transition_counts),
        )
        clamped = self._clamp_labels(rows, references) if references else None
        self.parameters, _ = self.run_em(
            run_step, empty, initial, candidates.sorted_votes.votes, clamped
        )
        return self

    def _compute_consistency(self, sources: SourceStatistics) -> Bools:
        """Return whether each symbol is correct in each state: (symbols, states)."""
        label = sources.source_labels[1].repeat(self.states.prefix_count)
        prefix = np.arange(len(label))[:, None] % self.states.prefix_count
        polarity, positive = self.scheme.polarity[label][:, self.states.label], self.scheme.positive
        is_consistent = np.where(
            positive[label, None], (polarity > 0) & (prefix == self.states.prefix), polarity == 0
        )
        return np.column_stack([~positive[label], is_consistent])

    def _clamp_labels(self, rows: TokenRows, gold: Votes) -> ClampedLabels:
        def encode_gold(labels: list[str]) -> Floats:
            subset = gold.with_labels(labels)
            offset, one_hot = (
                subset.offsets[subset.doc],
                np.eye(len(self.scheme.labels))[subset.label],
            )
            return rows.encode_tags(offset + subset.start, offset + subset.end, one_hot)

        is_clamped = np.zeros(rows.row_count, dtype=bool)
        is_clamped[rows.token_rows] = gold.applied_mask[rows.doc, 0]
        return ClampedLabels(
            is_clamped & (encode_gold([MISSING_LABEL])[:, 0] > 0), encode_gold(self.scheme.labels)
        )

    @ignore_separators
    def predict(self, votes: Votes) -> Posterior:
        """Return the posterior, with a row for each candidate."""
        parameters = self.get_parameters()
        if parameters.tagging != self.states.tagging:
            raise WeakError(
                f"The model was fitted with states = {parameters.tagging!r}; "
                f"got {self.states.tagging!r}. "
                "Restore that setting, or fit it again."
            )
        candidates = Candidates(Ballots(votes, self.scheme))
        rows = TokenRows(candidates, self.states, parameters.sources, self.settings)
        terms = rows.observations.compute_terms(parameters.emissions, rows.allowed)
        posterior = Chain(parameters.transitions).compute_posterior(sum_terms(terms))
        probability = rows.compute_span_probabilities(posterior)

        def explain_predictions(selected: Ints, labels: Ints) -> dict[str, Floats]:
            """Contrast the tags of each span with O on the same tokens."""
            starts, ends = candidates.global_start[selected], candidates.global_end[selected]
            difference = rows.encode_tags(starts, ends, np.eye(len(self.scheme.labels))[labels])
            difference[:, 0] -= 1
            span, row, _ = rows.get_span_tokens(starts, ends)
            prediction_index = np.full(rows.row_count, -1)
            prediction_index[row] = span
            return compute_contributions(
                terms, Contrast(difference, prediction_index), probability[selected, labels]
            )

        return replace(
            decide_spans(candidates, probability, self.settings),
            evidence=Evidence(
                candidates.sorted_votes.votes,
                rows.vote_weights.weight,
                partial(explain_in_rounds, candidates, explain_predictions),
            ),
            token_probabilities=partial(rows.compute_token_probabilities, posterior),
        )
