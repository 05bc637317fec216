"""Decodes the state probabilities of a label matrix into a label for each text."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...tokens.labels import OUTSIDE
from ...tokens.posterior import ACCEPTED, REJECTED, UNDECIDED, UNVOTED, Evidence, Posterior
from ...util.arrays import LOG_ZERO, Floats, Ints, compute_row_max, compute_softmax, sum_rows
from ..terms import Contrast, Term, compute_contributions, sum_terms
from .texts import Texts


def decide_classes(
    texts: Texts, states: Floats, prior: Floats | None = None, weight: Floats | None = None
) -> Posterior:
    """Accept each row's most probable label. It is undecided if it is below `threshold`, or if
    another state is within `margin`.

    states: the probabilities, with shape (rows of `texts`, states).
    prior: the probabilities of the texts with no vote, with shape (states,).
    weight: the weight of each vote, with shape (votes,).
    """
    settings, scheme, votes = texts.settings, texts.scheme, texts.votes
    label_count, best = len(scheme.labels), compute_row_max(states)
    is_unique = sum_rows(states >= best - max(settings.margin, 1e-9))[:, 0] == 1
    is_decided = is_unique & (best[:, 0] >= settings.threshold)
    is_outside = votes.label == scheme.vote_index[OUTSIDE]
    if not texts.has_none_state and is_outside.any():
        # A text is undecided if its votes for "O" weigh as much as its positive votes.
        weight = np.ones(len(is_outside)) if weight is None else weight
        net = np.bincount(texts.row, weight * (texts.sorted_votes.positive * 1.0 - is_outside))
        is_decided &= (np.bincount(texts.row, weight * is_outside) == 0) | (net > 1e-9)
    status = np.full(votes.n_docs, UNVOTED)
    status[texts.doc_indices] = np.where(
        is_decided, np.where(states.argmax(1) < label_count, ACCEPTED, REJECTED), UNDECIDED
    )
    probability = np.zeros((votes.n_docs, label_count))
    if not texts.has_none_state:
        probability[:] = (texts.get_fixed_prior() if prior is None else prior)[:label_count]
    probability[texts.doc_indices] = states[:, :label_count]
    doc = np.arange(votes.n_docs)
    return Posterior(
        scheme, doc, np.zeros_like(doc), votes.lengths, probability, probability.argmax(1), status
    )


def decide_from_terms(
    label_matrix: Texts, terms: Sequence[Term], prior: Floats, weight: Floats
) -> Posterior:
    """Apply `decide_classes` to the softmax of the summed `terms`, and attach the evidence."""
    scores = sum_terms(terms)
    states = compute_softmax(scores)[0]

    def explain_predictions(doc_indices: Ints, labels: Ints) -> dict[str, Floats]:
        rows = label_matrix.doc_indices.searchsorted(doc_indices)
        other_scores = scores[rows]
        other_scores[np.arange(len(rows)), labels] = LOG_ZERO
        contrast = Contrast(np.zeros(scores.shape), np.full(len(scores), -1))
        one_hot = np.eye(label_matrix.state_count)[labels]
        contrast.difference[rows] = one_hot - compute_softmax(other_scores)[0]
        contrast.prediction_index[rows] = np.arange(len(rows))
        return compute_contributions(terms, contrast, states[rows, labels])

    return replace(
        decide_classes(label_matrix, states, prior, weight),
        evidence=Evidence(label_matrix.votes, weight, explain_predictions),
    )


def assign_default_label(posteriors: list[Posterior], label: str | None) -> list[Posterior]:
    """Assign `label`, in place, to the nonempty texts that have no vote in any posterior."""
    if label is None:
        return posteriors
    mask = np.all([p.status == UNVOTED for p in posteriors], axis=0) & (posteriors[0].end > 0)
    for posterior in posteriors:
        posterior.probability[mask] = np.array(posterior.scheme.labels) == label
        if label in posterior.scheme.labels:
            posterior.label[mask] = posterior.scheme.labels.index(label)
            posterior.status[mask] = ACCEPTED
    return posteriors


def stack_probabilities(posteriors: Sequence[Posterior], labels: Sequence[str]) -> Floats:
    """Return the probabilities of all posteriors in the order of `labels`: (texts, labels)."""
    columns = {
        label: column
        for posterior in posteriors
        for label, column in zip(posterior.scheme.labels, posterior.probability.T, strict=True)
    }
    return np.array([columns[label] for label in labels]).T
