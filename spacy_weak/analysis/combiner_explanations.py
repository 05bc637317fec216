"""The terms of a combiner's score, as explanations."""

from collections.abc import Mapping, Sequence

import numpy as np
from spacy.tokens import Doc, Span

from ..models.stacking import SPECIFIC_SEPARATOR, Features, Weights
from ..tokens.aggregate import ScoredSpan
from ..tokens.votes import Vote
from ..util.arrays import compute_log_odds
from .explanations import Contribution, Explanation

_MIN_NORMALIZER = 1e-6
_DESCRIPTIONS = {
    "bias": "the intercept",
    "baseline": "the combination without gold",
    "end_model": "the trained model's score",
    "end_model_probability": "the trained model's probability",
    "end_model_overlap": "the trained model's overlapping spans",
    "label_model": "the label model's score",
    "label_model_probability": "the label model's probability",
    "label_model_overlap": "the label model's overlapping spans",
    "accepted": "the label model's decision",
    "vote_count": "the number of votes",
    "veto": "a veto",
    "label": "the label {}",
    "overlap": "an overlapping vote of {}",
}


def explain_candidates(
    target: Doc | Span,
    candidates: Mapping[Vote, Features],
    weights: Weights,
    scored: Sequence[ScoredSpan],
    accepted: Sequence[ScoredSpan],
) -> list[Explanation]:
    """Explain the accepted candidates of a Doc, or the candidates that a Span selects."""
    selected = accepted
    if isinstance(target, Span):
        selected = [
            span
            for span in scored
            if span.start < target.end and target.start < span.end
            if target.label_ in ("", span.label)
        ]
    return [
        Explanation(
            *span,
            "accepted" if span in accepted else "rejected",
            "log-odds",
            _list_contributions(span, candidates[span[:3]], weights),
            [],
            target.doc,
        )
        for span in selected
    ]


def _list_contributions(
    span: ScoredSpan, features: Features, weights: Weights
) -> list[Contribution]:
    parts = []
    for name, feature in features.items():
        kind, _, subject = name.partition(SPECIFIC_SEPARATOR)
        value = float(weights.get(name, 0.0) * feature)
        if kind == "vote":
            parts.append(Contribution(subject, "voted", value, [span[:3]], "for"))
        elif value:
            parts.append(Contribution(_DESCRIPTIONS[kind].format(subject), "model", value))
    normalizer = float(compute_log_odds(np.array(span.score))) - sum(part.value for part in parts)
    if abs(normalizer) > _MIN_NORMALIZER:
        parts.append(Contribution("the other classes", "model", normalizer))
    return sorted(parts, key=lambda part: -abs(part.value))
