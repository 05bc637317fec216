"""The span aggregators' factories and label models. The models are imported on first use."""

from collections.abc import Callable
from functools import partial

from spacy.language import Language
from spacy.util import registry

from ...errors import validate_choice
from ...ty import AGGREGATOR_DEFAULTS, FITTING_DEFAULTS, MakeModel
lazy from ...models.spans.majority import SpanMajority
lazy from ...models.spans.segments import SegmentModel
lazy from ...models.spans.tokens import TokenModel
lazy from .aggregator import SpanAggregator

_SPAN_DEFAULTS = {
    **AGGREGATOR_DEFAULTS,
    "annotate_ents": False,
    "scorer": {"@scorers": "spacy_weak.span_scorer.v1"},
}
_SPAN_SCORES = {"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None}


@registry.misc("spacy_weak.Segments.v1")
def get_segment_model() -> MakeModel:
    return SegmentModel


@registry.misc("spacy_weak.TokenHMM.v1")
def get_token_model(states: str = "BIO") -> MakeModel:
    return partial(TokenModel, tagging=states)


@Language.factory(
    "weak_hmm",
    assigns=["doc.spans"],
    default_config={
        **_SPAN_DEFAULTS,
        **FITTING_DEFAULTS,
        "states": "segments",
        "threshold": 0.3,
        "uncertain_threshold": 0.0,
    },
    default_score_weights=_SPAN_SCORES,
)
def make_hmm(
    nlp: Language,
    name: str,
    labels: list[str],
    label_groups: dict[str, list[str]],
    sources: list[str] | None,
    weights: dict[str, float],
    multilabel: bool,
    exclusive_labels: list[list[str]],
    annotate_ents: bool,
    scorer: Callable | None,
    label_model: Callable | None,
    dependencies: dict[str, list[str]],
    gamma: float,
    n_iter: int,
    use_text: bool,
    states: str,
    threshold: float,
    uncertain_threshold: float,
) -> "SpanAggregator":
    config = dict(locals())
    validate_choice("states", config.pop("states"), ["segments", "IO", "BIO", "BILUO"])
    if label_model is None:
        paper = states != "segments"
        config["label_model"] = get_token_model(states) if paper else get_segment_model()
    return SpanAggregator(**config)


@Language.factory(
    "weak_majority",
    assigns=["doc.spans"],
    default_config={**_SPAN_DEFAULTS, "threshold": 0.0},
    default_score_weights=_SPAN_SCORES,
)
def make_majority(
    nlp: Language,
    name: str,
    labels: list[str],
    label_groups: dict[str, list[str]],
    sources: list[str] | None,
    weights: dict[str, float],
    multilabel: bool,
    exclusive_labels: list[list[str]],
    annotate_ents: bool,
    scorer: Callable | None,
    threshold: float,
) -> "SpanAggregator":
    return SpanAggregator(label_model=SpanMajority, **locals())
