"""An estimator's result on a batch of documents, which is the input of every analysis."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..models.estimator import Estimator
from ..models.sources import Ballots
from ..tokens.posterior import UNVOTED, collect_predictions
from ..tokens.votes import Votes
from ..util.arrays import Bools, Floats, compute_row_max, sum_rows


class AggregationResult:
    """An estimator's posteriors and predictions for a batch of votes.

    The documents of `self.votes`, the posteriors and the predictions are the task's instances.
    `doc` and `start` have shape (instances,): each instance's Doc index and first token.
    """

    def __init__(self, estimator: Estimator, votes: Votes) -> None:
        self.estimator, self.n_docs = estimator, votes.n_docs
        self.posteriors = estimator.predict(votes)
        self.predictions = collect_predictions(self.posteriors, estimator.scheme)
        self.votes = estimator.task.assign_votes(votes)
        self.doc = np.arange(votes.n_docs) if votes.instances is None else votes.instances[:, 0]
        self.start = np.zeros_like(self.doc) if votes.instances is None else votes.instances[:, 1]

    def to_scoring_votes(self, votes: Votes) -> Votes:
        """Map votes to the offsets that statistics count: a text to classify is one token."""
        return votes.map_bounds(self.estimator.task.to_scoring_bounds)

    @cached_property
    def sorted_votes(self) -> Ballots:
        """The votes with a known label, sorted and in scoring offsets."""
        return Ballots(self.to_scoring_votes(self.votes), self.estimator.scheme)

    @cached_property
    def voted(self) -> Bools:
        """For each instance, whether it has a vote with a known label."""
        return np.bincount(self.sorted_votes.votes.doc, minlength=self.votes.n_docs) > 0

    def aggregate(self, name: str = "<aggregate>") -> Votes:
        """Return the accepted predictions, as the votes of one source called `name`."""
        doc, start, end, label = (
            column[self.predictions.accepted].astype(np.int32) for column in self.predictions[:4]
        )
        return replace(
            self.votes.replace_with_source(name, []),
            labels=self.estimator.scheme.labels,
            doc=doc,
            source=np.zeros_like(doc),
            start=start,
            end=end,
            label=label,
        )

    def compute_uncertainty(self) -> Floats:
        """Return each Doc's expected number of label errors, normalized for its length."""
        errors = np.zeros(self.votes.n_docs)
        for posterior in self.posteriors:
            confidence = posterior.calibrate(compute_row_max(posterior.probability))
            error = (sum_rows(posterior.probability).clip(0, 1) * (1 - confidence) ** 2)[:, 0]
            errors += np.bincount(posterior.doc, error * (posterior.status != UNVOTED), len(errors))
        return np.bincount(
            self.doc, errors / np.sqrt(self.sorted_votes.votes.lengths + 10), self.n_docs
        )
