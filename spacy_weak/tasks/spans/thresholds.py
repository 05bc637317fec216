"""The thresholds that combine an end model's spans with the label model's, without gold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from ...tokens.aggregate import ScoredSpan
from ...tokens.labels import OUTSIDE, VETO
from ...util.stored_fields import stored_field
from .tags import select_disjoint
from .targets import SpanTargets

_CONFIDENT = 0.6  # a tagger's span from this probability on counts as found
_MIN_PRECISION = 0.4  # an added span raises F1 if its chance is over half the F1
_REJECTED_BELOW = 0.2  # under this probability, the end model rejects a span
# Small counts shrink towards this rate, and a label's counts towards those of all labels.
_PRIOR_FALSE_POSITIVE_RATE, _PRIOR_SPANS, _LABEL_PRIOR_SPANS = 0.45, 20, 10
# The end model overrides low-scoring spans only if all of these hold.
_MIN_UNDECIDED = 0.03  # the sources often conflict
_MAX_LABEL_MODEL_ONLY = 0.07  # it finds nearly all that they find
_MIN_CONTRAST = 3  # disagreements on the low-scoring half, per disagreement on the rest (plus 2)


@dataclass(frozen=True)
class AgreementStats:
    """Counts of spans on which the end model and the label model agree and disagree."""

    spans: int = stored_field("spans", 0)  # accepted by the label model
    undecided: int = stored_field("undecided", 0)
    end_model_only: dict[str, int] = stored_field("added", default_factory=dict)  # by label
    label_model_only: dict[str, int] = stored_field("overlooked", default_factory=dict)
    median_score: float = stored_field("middle_score", 0.0)
    # On the label model's spans that score less than `median_score`, and on the others.
    uncertain_disagreements: int = stored_field("doubtful_objections", 0)
    confident_disagreements: int = stored_field("sure_objections", 0)

    @property
    def end_model_only_rate(self) -> float:
        return sum(self.end_model_only.values()) / max(self.spans, 1)


@dataclass(frozen=True)
class CombinerThresholds:
    """`add_from` has, by label, the minimum probability for adding an end model's span. A label
    model's span that scores under `overrule_below` may be overridden."""

    add_from: dict[str, float] = stored_field("add_from", default_factory=dict)
    overrule_below: float = stored_field("overrule_below", 0.0)


def compute_agreement(
    all_targets: Sequence[SpanTargets], predicted: Sequence[list[ScoredSpan]]
) -> AgreementStats:
    """`predicted` has the end model's candidates for each text."""
    scores = [span[3] for targets in all_targets for span in targets.entities]
    middle = median(scores or [0.0])
    end_model_only, label_model_only = Counter[str](), Counter[str]()
    disagreements = Counter[bool]()
    for targets, spans in zip(all_targets, predicted, strict=True):
        confident_spans = filter_vetoed(targets, [span for span in spans if span[3] >= _CONFIDENT])
        end_model_only.update(
            span[2] for span in select_disjoint(confident_spans, targets.entities)
        )
        by_token = index_by_token(spans)
        for entity in targets.entities:
            overlapping = find_overlapping(entity, by_token)
            label_model_only[entity[2]] += sum(span[3] for span in overlapping) < 1 - _CONFIDENT
            disagreements[entity[3] < middle] += _reconcile_span(entity, overlapping) != [entity]
    undecided = sum(len(targets.undecided) for targets in all_targets)
    uncertain, confident = disagreements[True], disagreements[False]
    return AgreementStats(
        len(scores),
        undecided,
        dict(end_model_only),
        dict(label_model_only),
        middle,
        uncertain,
        confident,
    )


def estimate_thresholds(stats: AgreementStats) -> CombinerThresholds:
    """Estimate per-label thresholds for adding end-model spans. Assumes that the end model has as
    many false positives as false negatives."""
    end_model_only, label_model_only = (
        sum(stats.end_model_only.values()),
        sum(stats.label_model_only.values()),
    )
    precision = stats.median_score  # the fraction of the label model's spans that are entities
    false_positive_rate = (
        precision * label_model_only + _PRIOR_FALSE_POSITIVE_RATE * _PRIOR_SPANS
    ) / (end_model_only + _PRIOR_SPANS)
    add_from = {}
    for label in sorted({*stats.end_model_only, *stats.label_model_only}):
        false_positives = (
            precision * stats.label_model_only.get(label, 0)
            + _LABEL_PRIOR_SPANS * false_positive_rate
        )
        added_precision = 1 - false_positives / (
            stats.end_model_only.get(label, 0) + _LABEL_PRIOR_SPANS
        )
        if added_precision > _MIN_PRECISION:
            add_from[label] = max(_MIN_PRECISION / added_precision, _CONFIDENT)
    overrides = (
        stats.undecided >= _MIN_UNDECIDED * stats.spans
        and label_model_only <= _MAX_LABEL_MODEL_ONLY * stats.spans
        and stats.uncertain_disagreements >= _MIN_CONTRAST * (stats.confident_disagreements + 2)
    )
    return CombinerThresholds(add_from, stats.median_score if overrides else 0.0)


def combine_spans(
    targets: SpanTargets, predicted: list[ScoredSpan], thresholds: CombinerThresholds
) -> list[ScoredSpan]:
    """Return the label model's entities, with the end model's overrides and additions."""
    predicted = filter_vetoed(targets, predicted)
    by_token, entities = index_by_token(predicted), []
    for entity in targets.entities:
        if entity[3] < thresholds.overrule_below:
            entities += _reconcile_span(entity, find_overlapping(entity, by_token))
        else:
            entities.append(entity)
    additions = [span for span in predicted if span[3] >= thresholds.add_from.get(span[2], 2)]
    return sorted(entities + select_disjoint(additions, entities))


def _reconcile_span(entity: ScoredSpan, overlapping: list[ScoredSpan]) -> list[ScoredSpan]:
    """Return the span, the end model's relabelling of it, or nothing.

    Where the two differ on its bounds, the rules are right more often.
    """
    if any(span[:3] == entity[:3] and span[3] >= _REJECTED_BELOW for span in overlapping):
        return [entity]
    if relabelled_spans := [
        span for span in overlapping if span[:2] == entity[:2] and span[3] >= _CONFIDENT
    ]:
        return relabelled_spans[:1]
    return [entity] if sum(span[3] for span in overlapping) >= 1 - _CONFIDENT else []


def filter_vetoed[T: tuple](targets: SpanTargets, spans: list[T]) -> list[T]:
    """Return the spans that no negative vote rules out."""
    vetoes = {
        (token, label) for start, end, label in targets.negative for token in range(start, end)
    }
    return [
        span
        for span in spans
        if not any(
            (token, OUTSIDE) in vetoes or (token, VETO + span[2]) in vetoes
            for token in range(span[0], span[1])
        )
    ]


def index_by_token[T: tuple](spans: Sequence[T]) -> dict[int, list[T]]:
    """Return the spans that cover each token."""
    by_token: dict[int, list[T]] = {}
    for span in spans:
        for token in range(span[0], span[1]):
            by_token.setdefault(token, []).append(span)
    return by_token


def find_overlapping[T: tuple](entity: tuple, by_token: dict[int, list[T]]) -> list[T]:
    """Return the spans of an `index_by_token` that overlap `entity`."""
    return sorted(
        {span for token in range(entity[0], entity[1]) for span in by_token.get(token, ())}
    )
