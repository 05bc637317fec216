"""The naive Bayes of Lison et al. (2021): their HMM's emissions, with no transitions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...tokens.posterior import Posterior
from ...tokens.votes import GoldVotes, Votes
from ...util.arrays import Floats, compute_softmax, sum_by_group
from ...util.stored_fields import stored_field
from ..em import EMLabelModel, append_gold
from ..multinomial import Emissions, Observations
from ..sources import SourceStatistics
from ..terms import Term, sum_terms
from .decisions import decide_from_terms
from .texts import Texts


@dataclass(frozen=True)
class MultinomialParameters:
    """The fitted tables of `MultinomialBayes`."""

    stored_id = "MultinomialParameters"

    sources: SourceStatistics = stored_field("panel")
    emissions: Emissions = stored_field("emissions")
    prior: Floats = stored_field("prior")  # (states,)


class MultinomialBayes(EMLabelModel[MultinomialParameters]):
    """Naive Bayes with one multinomial over the votes and the abstention of each source."""

    parameter_type = MultinomialParameters

    def fit(self, votes: Votes, gold: GoldVotes | None = None) -> Self:
        """Fit the emissions by EM, starting from the majority vote."""
        votes, references, _ = append_gold(votes, gold)
        label_matrix = Texts(votes, self.scheme, self.settings)
        sources = SourceStatistics.from_votes(label_matrix.sorted_votes, self.settings)
        observations = _make_observations(label_matrix, sources)
        is_consistent = label_matrix.is_consistent[sources.source_labels[1]]

        def run_step(
            previous: MultinomialParameters, counts: Floats
        ) -> tuple[MultinomialParameters, Floats]:
            emissions = observations.estimate_emissions(counts, sources, is_consistent)
            # The prior is estimated only in the first step, so that EM cannot collapse it.
            prior = previous.prior if len(previous.prior) else label_matrix.estimate_prior(counts)
            updated = MultinomialParameters(sources, emissions, prior)
            terms = _compute_terms(label_matrix, observations, updated)
            return updated, compute_softmax(sum_terms(terms))[0]

        empty = MultinomialParameters(sources, Emissions(*np.zeros((2, 0))), np.zeros(0))
        initial = label_matrix.majority(observations.vote_weights.weight)
        clamped = label_matrix.clamp_labels(references) if references else None
        self.parameters, _ = self.run_em(run_step, empty, initial, label_matrix.votes, clamped)
        return self

    def predict(self, votes: Votes) -> Posterior:
        """Return the posterior, with a row for each document."""
        parameters, label_matrix = self.get_parameters(), Texts(votes, self.scheme, self.settings)
        observations = _make_observations(label_matrix, parameters.sources)
        terms = _compute_terms(label_matrix, observations, parameters)
        weight = observations.vote_weights.weight
        return decide_from_terms(label_matrix, terms, parameters.prior, weight)


def _make_observations(label_matrix: Texts, sources: SourceStatistics) -> Observations:
    weights = sources.compute_vote_weights(label_matrix.sorted_votes, label_matrix.settings)
    return Observations(
        label_matrix.votes.source,
        weights,
        row=label_matrix.row,
        vote=np.arange(len(label_matrix.row)),
        symbol=weights.source_label_index,
        symbol_count=sources.source_label_count,
        applied_mask=label_matrix.votes.applied_mask[label_matrix.doc_indices],
    )


def _compute_terms(
    label_matrix: Texts, observations: Observations, parameters: MultinomialParameters
) -> list[Term]:
    is_consistent = label_matrix.is_consistent[label_matrix.votes.label]
    allowed_mask = sum_by_group(label_matrix.row, is_consistent, len(label_matrix)) > 0
    allowed_mask |= ~allowed_mask.any(1, keepdims=True)
    prior = Term("prior", np.log(parameters.prior)[None])
    return [*observations.compute_terms(parameters.emissions, allowed_mask), prior]
