"""A linear classifier on the frozen encoder, which corrects weak labels before training.

It is too simple to memorize the rules, so where it disagrees with them, that means something.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.sparse import coo_array
lazy from scipy.special import log_softmax, softmax

from .loss import TargetArrays, compute_balance_factors
from .targets import ClassTargets

_PENALTY = 5e-4
_ITERATIONS = 12
_SHARPNESS = 2
_DROPPED_FRACTION = 0.3  # of each class, unless its confidence is at least:
_ALWAYS_SELECTED_CONFIDENCE = 0.97
_BEST_SOURCE_ACCURACY = 0.85  # assumed for the best source of each label
_RELIABLE_ACCURACY = 0.8
_COUNT_SMOOTHING = 5  # added to each rule's, as if the probe agreed with them


@dataclass
class LinearProbe:
    """Logistic regression with a logit for each label."""

    weights: np.ndarray  # labels by the encoder's width
    bias: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, targets: TargetArrays, multilabel: bool) -> LinearProbe:
        mean, scale = vectors.mean(0), (vectors.std(0) + 1e-4) * np.sqrt(vectors.shape[1])
        inputs = np.column_stack([(vectors - mean) / scale, np.full(len(vectors), 0.2, "f")])
        weight = targets.weight / targets.weight.sum(0).clip(1e-9)
        expected = targets.posterior * weight[..., None]
        count = expected.shape[1 if multilabel else 2]

        def compute_loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients = flat.reshape(-1, count).astype("f")
            logits = inputs @ coefficients
            logits = np.stack([0 * logits, logits], 2) if multilabel else logits[:, None]
            logs = log_softmax(logits, axis=2)
            errors = np.exp(logs) * weight[..., None] - expected
            gradient = inputs.T @ (errors[:, :, 1] if multilabel else errors[:, 0]).astype("f")
            gradient[:-1] += _PENALTY * coefficients[:-1]
            total = _PENALTY / 2 * (coefficients[:-1] ** 2).sum() - (expected * logs).sum()
            return total, gradient.ravel().astype(float)

        start, options = np.zeros(inputs.shape[1] * count), {"maxiter": _ITERATIONS}
        solution = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options).x
        coefficients = solution.reshape(-1, count)
        weights = coefficients[:-1].T / scale
        return cls(weights, coefficients[-1] * inputs[0, -1] - weights @ mean)

    def compute_logits(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.weights.T + self.bias


def compute_pseudo_labels(
    items: Sequence[ClassTargets], labels: Sequence[str], weak: TargetArrays, logits: np.ndarray
) -> TargetArrays:
    """Run one round of self-training for exclusive classes. Each text gets the class that the
    probe and the votes make most probable, and the uncertain ones get no weight."""
    logits = np.where(weak.allowed[:, 0], _SHARPNESS * logits, -1e9)
    evidence, is_supported = _compute_vote_evidence(items, labels, softmax(logits, axis=1))
    scores = softmax(logits + evidence, axis=1)
    best, confidence = scores.argmax(1), scores.max(1)
    thresholds = [
        min(np.quantile(confidence[best == label], _DROPPED_FRACTION), _ALWAYS_SELECTED_CONFIDENCE)
        if label in best
        else 0
        for label in range(len(labels))
    ]
    chosen = np.eye(len(labels))[best]
    is_selected = (
        (confidence >= np.take(thresholds, best)) & weak.allowed[:, 0].any(1) & ~weak.is_gold[:, 0]
    )
    is_selected &= ~is_supported.any(1) | (is_supported * chosen).any(
        1
    )  # no label against a reliable source
    totals = (chosen * is_selected[:, None]).sum(0, keepdims=True)
    weight = is_selected * compute_balance_factors(totals, is_selected.sum(), 0.5)[0, best]
    return weak._replace(
        posterior=np.where(weak.is_gold[..., None], weak.posterior, chosen[:, None]),
        weight=np.where(weak.is_gold, weak.weight, weight[:, None]),
    )


def _compute_vote_evidence(
    items: Sequence[ClassTargets], labels: Sequence[str], scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the votes' log-odds, and whether a reliable source voted, as (texts, labels).

    A rule counts for less the less the probe agrees with it, compared with the best rule of its
    label: that one shows the probe's own errors.
    """
    rules: dict[tuple[str, str], int] = {}
    cells = [
        (text, rules.setdefault(rule, len(rules)))
        for text, item in enumerate(items)
        for label in {*item.accepted, *(label for _, label in item.votes)}.intersection(labels)
        for rule in item.get_supporting_votes(label)
    ]
    cell_indices = np.array(cells, dtype=int).reshape(-1, 2).T
    votes = coo_array((np.ones(len(cells)), cell_indices), (len(items), len(rules))).tocsr()
    voted = np.eye(len(labels))[[labels.index(label) for _, label in rules]]
    agreeing, texts = ((votes.T @ scores) * voted).sum(1), votes.sum(0)
    best = (voted * (agreeing / (texts + _COUNT_SMOOTHING))[:, None]).max(0, initial=1e-9)
    accuracy = (
        (agreeing / (voted @ best) + _COUNT_SMOOTHING)
        / (texts + _COUNT_SMOOTHING)
        * _BEST_SOURCE_ACCURACY
    )
    accuracy = accuracy.clip(1e-9, _BEST_SOURCE_ACCURACY)
    odds = accuracy * (len(labels) - 1) / (1 - accuracy)
    is_supported = votes @ (voted * (accuracy >= _RELIABLE_ACCURACY)[:, None]) > 0
    return votes @ (voted * np.log(odds).clip(0)[:, None]), is_supported
