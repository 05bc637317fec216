"""The majority vote on whole texts."""

from dataclasses import replace
from typing import Self

import numpy as np

from ...tokens.labels import LabelScheme
from ...tokens.posterior import Evidence, Posterior
from ...tokens.votes import GoldVotes, Votes
from ...ty import Settings
from ...util.arrays import Floats, Ints, expand_ranges, make_coo_matrix, sum_rows
from .decisions import decide_classes
from .texts import Texts


class ClassMajority:
    """The weighted majority vote. It has no parameters."""

    parameter_type = parameters = None

    def __init__(self, scheme: LabelScheme, settings: Settings) -> None:
        self.scheme, self.settings = scheme, settings

    def fit(self, votes: Votes, gold: GoldVotes | None = None) -> Self:
        """Return the model unchanged."""
        return self

    def predict(self, votes: Votes) -> Posterior:
        """Return each label's fraction of the net votes, with a row for each document."""
        label_matrix = Texts(votes, self.scheme, self.settings)
        votes = label_matrix.votes
        weight = self.settings.source_weights(votes).take(votes.source)
        posterior = decide_classes(label_matrix, label_matrix.majority(weight), weight=weight)

        def explain_predictions(doc_indices: Ints, labels: Ints) -> dict[str, Floats]:
            prediction, vote = expand_ranges(
                votes.doc.searchsorted(doc_indices), votes.doc.searchsorted(doc_indices, "right")
            )
            signed_weight = (
                label_matrix.polarity[votes.label[vote], labels[prediction]] * weight[vote]
            )
            net_weight = make_coo_matrix(
                prediction,
                votes.source[vote],
                (len(doc_indices), len(votes.sources)),
                signed_weight,
            ).toarray()
            score, is_positive = (
                posterior.probability[doc_indices, labels][:, None],
                sum_rows(net_weight) > 1e-9,
            )
            fractions = (
                net_weight * is_positive * score / np.where(is_positive, sum_rows(net_weight), 1)
            )
            return {"vote": fractions, "alternatives": score - sum_rows(fractions)}

        return replace(
            posterior, evidence=Evidence(votes, weight, explain_predictions, unit="share")
        )
