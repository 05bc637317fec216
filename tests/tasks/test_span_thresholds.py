from dataclasses import replace

from spacy_weak.tasks.spans.targets import SpanTargets
from spacy_weak.tasks.spans.thresholds import (
    AgreementStats,
    CombinerThresholds,
    combine_spans,
    compute_agreement,
    estimate_thresholds,
)
from spacy_weak.tokens.aggregate import ScoredSpan

RULES = SpanTargets(
    [
        ScoredSpan(a, b, "A", p)
        for a, b, p in [(0, 1, 0.9), (1, 2, 0.5), (2, 3, 0.5), (3, 5, 0.5), (9, 10, 0.9)]
    ],
    undecided=[(5, 6, "A")],
    negative=[(7, 8, "!B")],
)
TAGGED = [
    (0, 1, "A", 0.9),
    (1, 2, "B", 0.9),  # another label
    (4, 5, "A", 0.9),  # other bounds
    (5, 6, "B", 0.8),
    (6, 7, "A", 0.7),
    (7, 8, "B", 0.9),  # vetoed
]


def test_the_comparison_counts():
    found = compute_agreement([RULES], [TAGGED])
    assert (found.spans, found.end_model_only, found.label_model_only) == (
        5,
        {"A": 1, "B": 1},
        {"A": 2},
    )
    assert found.uncertain_disagreements + found.confident_disagreements == 3


def test_no_trust_changes_nothing():
    assert estimate_thresholds(AgreementStats()) == CombinerThresholds()
    assert combine_spans(RULES, TAGGED, CombinerThresholds()) == RULES.entities


def test_full_trust_relabels_drops_and_adds():
    found = combine_spans(
        RULES, TAGGED, CombinerThresholds({"A": 0.75, "B": 0.75}, overrule_below=0.8)
    )
    expected = [(0, 1, "A"), (1, 2, "B"), (3, 5, "A"), (5, 6, "B"), (9, 10, "A")]
    assert [span[:3] for span in found] == expected


def test_a_label_is_trusted_only_if_more_is_added_than_overlooked():
    found = AgreementStats(
        1000,
        end_model_only={"A": 100, "B": 50},
        label_model_only={"A": 10, "B": 50},
        median_score=0.9,
    )
    assert list(estimate_thresholds(found).add_from) == ["A"]


def test_only_a_good_tagger_overrules_and_only_noisy_rules():
    found = AgreementStats(
        1000, 80, {}, {"A": 40}, 0.8, uncertain_disagreements=90, confident_disagreements=10
    )
    assert estimate_thresholds(found).overrule_below == 0.8
    for change in (
        {"undecided": 0},
        {"label_model_only": {"A": 120}},
        {"confident_disagreements": 40},
    ):
        assert estimate_thresholds(replace(found, **change)).overrule_below == 0
