"""How far a classifier may overrule the label model, learned without gold.

The result is the label model's probabilities times the classifier's to the power of its trust.
The classifier errs on every rule's texts, so it earns trust only where it contradicts the labels
more often than its own errors explain.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Self

import numpy as np

from ...util.stored_fields import stored_field
from .loss import to_heads
from .targets import ClassTargets, SourceLabel

_MAX_LABEL_MODEL_CONFIDENCE, _MAX_END_MODEL_CONFIDENCE = 0.95, 0.99
_ABSTENTION_WEIGHT = 0.7  # how sure "no" or the default label is, where no source voted
_ADDED_FOR_EACH_MISS = 3  # training favours rare labels, so errors are mostly false alarms


@dataclass(frozen=True)
class CombinerWeights:
    """Each trust is from 0, where the label model has the last word, to 1."""

    labels: list[str] = stored_field("labels")
    multilabel: bool = stored_field("multilabel")
    against: dict[str, dict[str, float]] = stored_field(
        "against"
    )  # by label and source: against that source's vote
    adding: list[float] = stored_field(
        "adding"
    )  # by label: against silence, which means "no" or the default label
    undecided: float = stored_field(
        "undecided"
    )  # against `frequencies`, where exclusive classes are left undecided
    frequencies: list[float] = stored_field("shares")

    @classmethod
    def learn(cls, items: Sequence[ClassTargets], scores: np.ndarray, labels: list[str]) -> Self:
        """`scores` has the classifier's probabilities: texts by labels."""
        multilabel = any(item.is_multilabel for item in items)
        predicted = (
            scores >= 0.5 if multilabel else np.eye(len(labels), dtype=bool)[scores.argmax(1)]
        )
        texts: Counter[SourceLabel] = Counter()
        contradicted: Counter[SourceLabel] = Counter()
        decided, missed, added = np.zeros((3, len(labels)))
        for item, row in zip(items, predicted, strict=True):
            voted = np.isin(labels, item.voted_labels)
            for index in voted.nonzero()[0]:
                texts.update(rules := item.get_supporting_votes(labels[index]))
                contradicted.update(() if row[index] else rules)
            decided, missed = decided + voted, missed + (voted & ~row)
            if multilabel or list(item.accepted) != item.voted_labels:
                added += row & ~np.isin(labels, list(item.accepted))
        # The rule that is contradicted least shows how often the classifier errs on that label.
        errors = dict.fromkeys(labels, 1.0)
        for rule, count in texts.items():
            errors[rule[1]] = min(errors[rule[1]], _compute_upper_bound(contradicted[rule]) / count)
        against: dict[str, dict[str, float]] = {label: {} for label in labels}
        for (source, label), count in texts.items():
            against[label][source] = _compute_unexplained_fraction(
                contradicted[source, label], errors[label] * count
            )
        adding = [
            _compute_unexplained_fraction(more, _ADDED_FOR_EACH_MISS * fewer)
            for more, fewer in zip(added.tolist(), missed.tolist(), strict=True)
        ]
        # Agreement beyond chance, class by class.
        recall = 1 - (missed[decided > 0] / decided[decided > 0]).mean() if decided.any() else 1
        adjusted_accuracy = max((recall * len(labels) - 1) / max(len(labels) - 1, 1), 0)
        frequencies = (decided + 1) / (decided + 1).sum()
        return cls(
            labels, multilabel, against, adding, float(adjusted_accuracy), frequencies.tolist()
        )

    def combine(self, item: ClassTargets, scores: np.ndarray) -> np.ndarray:
        """One text's probabilities. `scores` has the classifier's."""
        if self.multilabel:
            rules, weight = self._weigh_each_label(item)
        else:
            rules, weight = self._weigh_one_class(item, scores)
        rules = rules * ~np.isin(self.labels, list(item.vetoed_labels))
        model = to_heads(scores[None], self.multilabel)[0].clip(1 - _MAX_END_MODEL_CONFIDENCE)
        joint = (to_heads(rules[None], self.multilabel)[0] + 1e-9) * model ** weight[:, None]
        joint /= joint.sum(axis=1, keepdims=True)
        return joint[:, 1] if self.multilabel else joint[0]

    def _weigh_each_label(self, item: ClassTargets) -> tuple[np.ndarray, np.ndarray]:
        rules, weight = np.full(len(self.labels), 1 - _ABSTENTION_WEIGHT), np.array(self.adding)
        for index, label in enumerate(self.labels):
            if label in item.accepted:
                rules[index] = np.clip(
                    item.accepted[label], _ABSTENTION_WEIGHT, _MAX_LABEL_MODEL_CONFIDENCE
                )
                weight[index] = self._get_override_weight(item, label)
            elif label in item.undecided:
                rules[index], weight[index] = 0.5, self.undecided
        return rules, weight

    def _weigh_one_class(
        self, item: ClassTargets, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if not item.accepted:
            return np.array(self.frequencies), np.array([self.undecided])
        label, count = next(iter(item.accepted)), len(self.labels)
        if item.voted_labels:
            vote_confidence, weight = item.accepted[label], self._get_override_weight(item, label)
        else:
            vote_confidence, weight = _ABSTENTION_WEIGHT, self.adding[scores.argmax()]
        vote_confidence = np.clip(vote_confidence, 1.05 / count, _MAX_LABEL_MODEL_CONFIDENCE)
        rules = np.where(
            np.array(self.labels) == label,
            vote_confidence,
            (1 - vote_confidence) / max(count - 1, 1),
        )
        return rules, np.array([weight])

    def _get_override_weight(self, item: ClassTargets, label: str) -> float:
        """One dependable rule is enough to keep a label."""
        return min(
            self.against[label].get(source, 0.0) for source, _ in item.get_supporting_votes(label)
        )


def _compute_upper_bound(count: float) -> float:
    """A count, allowing for chance."""
    return count + 1 + sqrt(count + 1)


def _compute_unexplained_fraction(count: float, expected: float) -> float:
    """The share of `count` contradictions, allowing for chance, that go beyond those expected."""
    least = count - sqrt(count)
    return 1 - expected / least if least > expected else 0.0
