"""The classifier's loss: targets and sample weights.

Arrays have the shape (texts, heads, classes). Exclusive classes are one head. Otherwise each label
is a head with two classes, negative and positive.
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .targets import ClassTargets, SourceLabel

# A rule repeats its mistakes, so n texts that it labels count as much as n ** (1 - _DAMPING).
_DAMPING = 0.7
_COUNT_SMOOTHING = 10  # added to each rule's count, so that a rule with one text can't dominate
_FREQUENCY_SMOOTHING = 0.02  # the same for a class, as a share of all weight
_ABSTENTION_WEIGHT = (
    0.3  # the weight of "no" for a text without any label, where labels aren't exclusive
)
_GOLD_WEIGHT = 2.0
_MIN_CONTESTED_WEIGHT = 0.05  # of the weight that a text would have without conflicting votes
_SHARPNESS = (
    10  # the label model's uncertainty would otherwise let a rare class absorb a common one
)


class TargetArrays(NamedTuple):
    posterior: np.ndarray
    weight: np.ndarray  # of the posterior; 0 where the head has no target
    allowed: np.ndarray  # 0 for classes known to be incorrect
    is_gold: np.ndarray


def stack_targets(rows: Iterable[TargetArrays]) -> TargetArrays:
    """Stack the rows of single texts into a batch."""
    return TargetArrays(*map(np.stack, zip(*rows, strict=True)))


def to_heads(scores: np.ndarray, multilabel: bool) -> np.ndarray:
    """Convert (texts, labels) to (texts, heads, classes)."""
    return np.stack([1 - scores, scores], axis=2) if multilabel else scores[:, None, :]


def compute_balance_factors(totals: np.ndarray, count: np.ndarray, power: float) -> np.ndarray:
    """Return factors that balance the classes' total weights, and make them sum to `count`."""
    frequencies = totals / totals.sum(axis=1, keepdims=True).clip(1e-9)
    factors = (frequencies + _FREQUENCY_SMOOTHING) ** -power
    total = (factors * totals).sum(axis=1, keepdims=True)
    return np.where(total > 0, factors * count / total.clip(1e-9), 1.0)


class SampleWeighter:
    """Sample weights that damp high-coverage sources and balance the classes."""

    def __init__(self, labels: Sequence[str], multilabel: bool, items: Sequence[ClassTargets]):
        self.labels, self.multilabel = list(labels), multilabel
        self._texts = Counter(rule for item in items for rule in _list_rules(item))
        shape = (len(labels), 2) if multilabel else (1, len(labels))
        totals, count = np.zeros(shape), np.zeros((shape[0], 1))
        for item in items:
            totals += (support := self._compute_support(item))
            count += support.any(axis=1, keepdims=True)
        # With several labels, "no" is so common that full balance would cost precision.
        self._balance = compute_balance_factors(totals, count, 0.5 if multilabel else 1)

    def _compute_support(self, item: ClassTargets) -> np.ndarray:
        """Return the weight of the weak label before balancing, with shape (heads, classes)."""
        yes = np.zeros(len(self.labels))
        for label in set(item.accepted).intersection(self.labels):
            # Against a "no" that weighs 1 a text, damping would only shrink the label.
            yes[self.labels.index(label)] = 1 if self.multilabel else self._sum_rules(item, label)
        if not self.multilabel:
            return yes[None]
        no = (yes == 0) * (1 if item.accepted else _ABSTENTION_WEIGHT * bool(item.cats))
        no[self._get_mask(item.undecided)] = 0
        return np.stack([no, yes], axis=1)

    def _sum_rules(self, item: ClassTargets, label: str) -> float:
        """Return the damped weights of the rules for `label`, less those for other labels."""
        weights = np.zeros(2)
        for rule in _list_rules(item):
            if rule[1] in self.labels:
                weights[int(rule[1] != label)] += (
                    self._texts[rule] + _COUNT_SMOOTHING
                ) ** -_DAMPING
        return max(weights[0] - weights[1], _MIN_CONTESTED_WEIGHT * weights[0])

    def _get_mask(self, labels: Container[str]) -> np.ndarray:
        return np.array([label in labels for label in self.labels])

    def make_row(self, item: ClassTargets) -> TargetArrays:
        gold = item.gold.get_known_classes(self.labels, not self.multilabel)
        known = self._get_mask(gold)
        scores = np.array([gold.get(x, item.cats.get(x, 0.0)) for x in self.labels])
        is_incorrect = np.where(known, scores == 0, self._get_mask(item.vetoed_labels))
        support = self._compute_support(item) * self._balance
        if self.multilabel:
            # Where all sources abstain, the posterior is only the prior.
            scores = scores * (known | self._get_mask(item.accepted))
            allowed, is_gold = np.stack([np.ones_like(is_incorrect), ~is_incorrect], axis=1), known
        else:
            allowed, is_gold = ~is_incorrect[None], np.array([known.all() and scores.any()])
        posterior = to_heads(scores[None], self.multilabel)[0] * allowed
        posterior **= np.where(is_gold, 1, _SHARPNESS)[:, None]
        posterior /= posterior.sum(axis=1, keepdims=True).clip(1e-30)
        weight = np.where(is_gold, _GOLD_WEIGHT, (support * allowed).sum(axis=1))
        return TargetArrays(posterior, weight, allowed, is_gold)


def _list_rules(item: ClassTargets) -> list[SourceLabel]:
    """Return the votes, and one from a source named "" for an accepted label that has none."""
    supporting = (rule for label in item.accepted for rule in item.get_supporting_votes(label))
    return sorted({*item.votes, *supporting})


def compute_class_loss(scores: np.ndarray, targets: TargetArrays) -> tuple[float, np.ndarray]:
    """Return the cross-entropy, summed over the texts, and its gradient for the logits."""
    expected = targets.posterior * targets.weight[..., None]
    # Where nothing else is known, the probability of incorrect classes moves to the others.
    vetoed = ~targets.allowed.all(2) & (targets.weight == 0)
    rest = (scores + 1e-9) * targets.allowed
    expected += rest / rest.sum(2, keepdims=True).clip(1e-12) * vetoed[..., None]
    loss = -(expected * np.log(scores.clip(1e-9))).sum()
    return float(loss), scores * expected.sum(2, keepdims=True) - expected
