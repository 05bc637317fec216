"""The output of a label model: probabilities, their explanation, and decoded predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..util.arrays import Bools, Floats, Ints
from .labels import LabelScheme
from .votes import Votes

# The values of `Posterior.status`. UNVOTED is for a text on which every source abstained.
UNVOTED, REJECTED, UNDECIDED, ACCEPTED = range(4)


@dataclass(frozen=True)
class Evidence:
    """The terms from which a label model computed its probabilities.

    `explain(rows, labels)` returns, by evidence type, the terms that sum to the score of each (row,
    label) in `unit`. The types "vote" and "silence" have a column for each source, and the others
    one column.
    """

    votes: Votes  # after preprocessing, and without the sources that the model ignores
    weight: Floats  # of each of those votes
    explain: Callable[[Ints, Ints], dict[str, Floats]]
    unit: str = "log-odds"  # or "share"
    at_chance: Sequence[str] = ()  # the sources whose estimated accuracy is at chance level


@dataclass(frozen=True)
class Posterior:
    """Label probabilities, with a row for each candidate span or text, sorted by position."""

    scheme: LabelScheme
    doc: Ints
    start: Ints
    end: Ints
    probability: Floats  # shape (candidates, `scheme.labels`)
    label: Ints  # index in `scheme.vote_labels`: the best label, or a group if only that has votes
    status: Ints
    calibrate: Callable[[Floats], Floats] = np.asarray  # maps probabilities to output scores
    evidence: Evidence | None = None
    # Returns shape (tokens, labels), for a model whose states are tokens and not spans.
    token_probabilities: Callable[[], Floats] | None = None

    def get_best_labels(self, rows: Ints) -> Ints:
        """Return `label[rows]`, with each group replaced by the most probable label."""
        label = self.label[rows]
        return np.where(label < len(self.scheme.labels), label, self.probability[rows].argmax(1))


class Predictions(NamedTuple):
    """The accepted and undecided candidates. `label` indexes `LabelScheme.vote_labels`."""

    doc: Ints
    start: Ints
    end: Ints
    label: Ints
    score: Floats
    accepted: Bools


def collect_predictions(posteriors: Sequence[Posterior], scheme: LabelScheme) -> Predictions:
    """Merge the posteriors of an aggregator's models, sorted, with the labels of `scheme`."""
    if not posteriors:
        return Predictions._make([*np.zeros((5, 0), dtype=int), np.zeros(0, dtype=bool)])
    parts = []
    for posterior in posteriors:
        rows = (posterior.status >= UNDECIDED).nonzero()[0]
        label = np.array([scheme.vote_index[name] for name in posterior.scheme.vote_labels])
        score = posterior.calibrate(posterior.probability[rows, posterior.get_best_labels(rows)])
        position = posterior.doc[rows], posterior.start[rows], posterior.end[rows]
        accepted = posterior.status[rows] == ACCEPTED
        parts.append(Predictions(*position, label[posterior.label[rows]], score, accepted))
    if len(parts) == 1:
        return parts[0]
    merged = Predictions(*map(np.concatenate, zip(*parts, strict=True)))
    # Several models may leave the same group's span undecided.
    _, first_rows = np.unique(np.column_stack(merged[:4]), axis=0, return_index=True)
    return Predictions._make(column[first_rows] for column in merged)
