"""The candidates of the span combiner, and their features."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import log, log1p

from ...tokens.aggregate import ScoredSpan, SourceVote
from ...tokens.votes import Vote
from .targets import SpanTargets
from .thresholds import filter_vetoed, find_overlapping, index_by_token

# The means of the weights' prior, which select about what the baseline does.
# Their names are stored with a combiner.
PRIOR_WEIGHTS = frozendict(
    bias=-2.0, baseline=2.0, end_model=0.5, end_model_probability=0.5, accepted=1.0
)
_MIN_END_MODEL_PROBABILITY = 0.05
_MIN_PROBABILITY, _LOGIT_SCALE = 0.01, 4.0  # they bound a score's feature to about ±1


def list_span_candidates(
    targets: SpanTargets,
    predicted: list[ScoredSpan],
    votes: Sequence[SourceVote],
    baseline: Sequence[ScoredSpan],
    labels: Collection[str],
) -> dict[Vote, dict[str, float]]:
    """Return the features of each span that either model or a source proposes.

    A veto excludes a span unless the label model accepted it.
    """
    end_model, accepted, posterior, selected = (
        {span[:3]: span.score for span in spans}
        for spans in (predicted, targets.entities, targets.posterior, baseline)
    )
    proposed = [
        *(span for span in predicted if span.score >= _MIN_END_MODEL_PROBABILITY),
        *targets.posterior,
        *(vote for vote in votes if vote[2] in labels),
    ]
    predicted_index, accepted_index = index_by_token(predicted), index_by_token(targets.entities)
    vote_index = index_by_token(votes)
    candidates = {}
    for key in sorted({*accepted, *(span[:3] for span in filter_vetoed(targets, proposed))}):
        overlapping = (x for x in find_overlapping(key, predicted_index) if x[:3] != key)
        features = defaultdict[str, float](
            float,
            {
                "bias": 1.0,
                "baseline": key in selected,
                "end_model": _scale_logit(end_model.get(key, 0.0)),
                "end_model_probability": end_model.get(key, 0.0),
                "end_model_overlap": min(sum(span.score for span in overlapping), 1.0),
                "accepted": key in accepted,
                "label_model": _scale_logit(accepted.get(key, 0.5)),
                "label_model_probability": posterior.get(key, 0.0),
                "label_model_overlap": any(
                    span[:3] != key for span in find_overlapping(key, accepted_index)
                ),
                f"label:{key[2]}": 1.0,
            },
        )
        vote_count = 0
        for vote in find_overlapping(key, vote_index):
            features[f"{'vote' if vote[:3] == key else 'overlap'}:{vote[3]}"] = 1.0
            vote_count += vote[:3] == key
        candidates[key] = {**features, "vote_count": log1p(vote_count)}
    return candidates


def _scale_logit(probability: float) -> float:
    probability = min(max(probability, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    return log(probability / (1 - probability)) / _LOGIT_SCALE
