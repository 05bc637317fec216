"""Semi-supervised expectation-maximization (EM), and the base class of the models that use it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..tokens.labels import LabelScheme
from ..tokens.votes import GoldVotes, Votes
from ..ty import Settings
from ..util.arrays import Bools, Floats

_TOLERANCE = 5e-4  # the mean change of a row's probabilities at which EM stops
_MAX_GOLD_COPIES = 3  # oversampling, so that a few gold documents have an effect


class ClampedLabels(NamedTuple):
    """The rows whose expected counts EM replaces with the gold."""

    is_clamped: Bools  # (rows,)
    gold_labels: Floats  # (rows, states)


class EMLabelModel[P]:
    """A label model whose parameters, of type `P`, are fitted by EM."""

    parameters: P | None = None

    def __init__(self, scheme: LabelScheme, settings: Settings) -> None:
        self.scheme, self.settings = scheme, settings

    def get_parameters(self) -> P:
        """Return the parameters of a fitted model."""
        assert self.parameters is not None
        return self.parameters

    def run_em(
        self,
        step: Callable[[P, Floats], tuple[P, Floats]],
        parameters: P,
        posterior: Floats,
        votes: Votes,
        clamped: ClampedLabels | None,
        momentum: float = 0.0,
    ) -> tuple[P, Floats]:
        """Iterate until convergence, at most `n_iter` times. Return the parameters and posterior.

        step: maps the parameters and the expected counts to new parameters and their posterior.
        posterior: the initial probabilities, with shape (rows, states).
        votes: with a single source EM could only drift from its votes, so it stops after one step.
        momentum: extrapolates the counts in the direction of their last change.
        """
        has_several_sources = np.count_nonzero(np.bincount(votes.source)) > 1
        previous = posterior
        for _ in range(max(self.settings.n_iter, 1) if has_several_sources else 1):
            counts = (posterior + momentum * (posterior - previous)).clip(0, 1)
            if clamped is not None:
                counts = np.where(clamped.is_clamped[:, None], clamped.gold_labels, counts)
            previous = posterior
            parameters, posterior = step(parameters, counts)
            if np.abs(posterior - previous).sum() <= _TOLERANCE * len(previous):
                break
        return parameters, posterior


def append_gold(votes: Votes, gold: GoldVotes | None) -> tuple[Votes, Votes | None, int]:
    """Append copies of the gold documents to the corpus.

    Return the votes and the gold annotation of all these documents, and the number of copies.
    """
    if gold is None:
        return votes, None, 0
    gold_size = len(gold.votes.doc) + len(gold.reference.doc)
    copy_count = int(np.clip(len(votes.doc) // max(gold_size, 1), 1, _MAX_GOLD_COPIES))
    references = Votes.concatenate([votes.with_sources([]), *[gold.reference] * copy_count])
    return Votes.concatenate([votes, *[gold.votes] * copy_count]), references, copy_count
