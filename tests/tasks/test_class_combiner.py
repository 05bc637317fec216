"""The classifier overrules the label model only where it has earned that."""

import numpy as np
import pytest

from spacy_weak.errors import WeakError
from spacy_weak.tasks.classes.targets import ClassTargets
from spacy_weak.tasks.classes.weights import CombinerWeights

LABELS = ["A", "B"]


def voted(label, *sources, **fields):
    return ClassTargets(
        accepted={label: 0.8}, votes=[(source, label) for source in sources], **fields
    )


def sure_of(label):
    return np.array([0.97 if x == label else 0.03 for x in LABELS])


def learned(*cells):
    """Each cell is a lesson, what the classifier says of it, and how often that happens."""
    rows = [(item, sure_of(predicted)) for item, predicted, count in cells for _ in range(count)]
    items, scores = zip(*rows, strict=True)
    return CombinerWeights.learn(items, np.array(scores), LABELS)


def verdict(trust, item, predicted):
    return LABELS[trust.combine(item, sure_of(predicted)).argmax()]


def test_it_overrules_only_a_rule_that_it_contradicts_unusually_often():
    good, bad, other = voted("A", "good"), voted("A", "bad"), voted("B", "other")
    trust = learned(
        (good, "A", 97), (good, "B", 3), (bad, "A", 50), (bad, "B", 50), (other, "B", 100)
    )
    assert [verdict(trust, x, "B") for x in (good, bad, voted("A", "good", "bad"))] == list("ABA")
    assert [verdict(trust, ClassTargets(), predicted) for predicted in LABELS] == LABELS
    assert verdict(trust, ClassTargets(votes=[("veto", "!B")]), "B") == "A"


@pytest.mark.parametrize("errors", [0.05, 0.2, 0.5])
def test_a_classifier_that_errs_at_random_changes_no_label(errors):
    chance = np.random.default_rng(0)
    items = [voted(LABELS[n % 2], f"rule {n % 6}") for n in range(1200)]
    predicted = [LABELS[(n + (chance.random() < errors)) % 2] for n in range(1200)]
    trust = CombinerWeights.learn(items, np.array(list(map(sure_of, predicted))), LABELS)
    assert [verdict(trust, *x) for x in zip(items, predicted, strict=True)] == LABELS * 600


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize(("misses", "adds"), [(0, True), (30, False)])
def test_it_adds_to_silence_unless_it_also_misses_much(multilabel, misses, adds):
    rule = voted("A", "rule", is_multilabel=multilabel)
    silent = ClassTargets(is_multilabel=multilabel, accepted={} if multilabel else {"B": 1.0})
    trust = learned(
        (rule, "A", 100 - misses), (rule, "B", misses), (silent, "A", 60), (silent, "B", 400)
    )
    assert (trust.combine(silent, sure_of("A"))[0] > 0.5) == adds


def test_the_component_has_to_be_fitted(nlp):
    nlp.add_pipe("weak_class_blend")
    with pytest.raises(WeakError, match="spacy weak combine"):
        nlp("Hello")
