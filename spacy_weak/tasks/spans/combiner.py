"""`weak_span_blend`: combines the label model's entities with an end model's."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ...errors import WeakError, describe_doc
from ...models.stacking import Weights
from ...pipeline.aggregator import Aggregator
from ...pipeline.combiner import Candidates, Combiner
from ...tokens.aggregate import (
    ScoredSpan,
    SourceVote,
    get_aggregate_name,
    read_aggregate,
    read_posterior,
)
from ...tokens.gold import Gold
from ...util.stored_fields import deserialize_dataclass, serialize_dataclass
from .end_model import Tagger, write_entities
from .features import PRIOR_WEIGHTS, list_span_candidates
from .tags import select_disjoint
from .targets import SpanTargets, make_span_targets
from .thresholds import (
    AgreementStats,
    CombinerThresholds,
    combine_spans,
    compute_agreement,
    estimate_thresholds,
)
lazy from ...task import Output
lazy from .task import SpanTask

# A higher rate than on the holdout set means that the sources have changed since training.
_MAX_END_MODEL_ONLY_INCREASE = 0.1
_MIN_SCORE = 0.42  # accepting a span raises F1 if its probability is over about half of F1


@Language.factory(
    "weak_span_blend",
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type"],
    default_config={
        "aggregate": None,
        "tagger": "weak_tagger",
        "scorer": {"@scorers": "spacy_weak.span_scorer.v1"},
    },
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_span_combiner(
    nlp: Language, name: str, aggregate: str | None, tagger: str, scorer: Callable | None
) -> "SpanCombiner":
    return SpanCombiner(nlp, name, aggregate, tagger, scorer)


class SpanCombiner(Combiner):
    """Until it is fitted, it returns the label model's entities."""

    def __init__(
        self, nlp: Language, name: str, aggregate: str | None, tagger: str, scorer: Callable | None
    ) -> None:
        super().__init__(nlp, name, aggregate, scorer)
        self.tagger, self.trust = tagger, CombinerThresholds()

    @property
    def labels(self) -> tuple[str, ...]:
        pipes = (pipe for _, pipe in self.nlp.components)
        models = (pipe for pipe in pipes if isinstance(pipe, Aggregator | Tagger))
        names = (self.aggregate, self.tagger)
        used = (x for x in models if x.name in names or self.aggregate is None)
        return tuple(sorted({label for pipe in used for label in pipe.labels}))

    def get_prior(self) -> Weights:
        return PRIOR_WEIGHTS

    def fit_baseline(self, docs: Sequence[Doc]) -> None:
        """Estimate the thresholds from the tagger's holdout set, and from `docs`."""
        pairs = [self._read_inputs(doc) for doc in docs]
        corpus_stats = compute_agreement(
            [targets for targets, _ in pairs], [predicted for _, predicted in pairs]
        )
        tagger: Any = self.nlp.get_pipe(self.tagger)
        holdout_stats: AgreementStats = tagger.exam
        self.trust = estimate_thresholds(
            corpus_stats
            if corpus_stats.end_model_only_rate
            > holdout_stats.end_model_only_rate + _MAX_END_MODEL_ONLY_INCREASE
            else holdout_stats
        )

    def list_candidates(self, docs: Sequence[Doc]) -> list[Candidates]:
        inputs, labels = list(map(self._read_inputs, docs)), set(self.labels)
        return [
            list_span_candidates(*pair, votes, combine_spans(*pair, self.trust), labels)
            for pair, votes in zip(inputs, self._read_votes(docs), strict=True)
        ]

    def _read_votes(self, docs: Sequence[Doc]) -> Iterable[list[SourceVote]]:
        """Return each Doc's votes, if the aggregator is in the pipeline."""
        name = get_aggregate_name(docs[0], self.aggregate) if docs else ""
        aggregator = dict(self.nlp.components).get(name)
        if not isinstance(aggregator, Aggregator):
            return [[] for _ in docs]
        estimator = aggregator.estimator
        return estimator.settings.drop_inactive(aggregator.read(docs)).split_votes(estimator.scheme)

    def select_candidates(self, candidates: list[ScoredSpan]) -> list[ScoredSpan]:
        return select_disjoint(span for span in candidates if span.score >= _MIN_SCORE)

    def write_scores(self, doc: Doc, candidates: list[ScoredSpan]) -> None:
        write_entities(doc, self.name, self.select_candidates(candidates))

    def write_baseline(self, doc: Doc) -> None:
        write_entities(doc, self.name, combine_spans(*self._read_inputs(doc), self.trust))

    def _read_inputs(self, doc: Doc) -> tuple[SpanTargets, list[ScoredSpan]]:
        if self.tagger not in doc.spans:
            raise WeakError(
                f"{self.name!r} needs {self.tagger!r} to run first on {describe_doc(doc)}."
            )
        targets = make_span_targets(len(doc), read_aggregate(doc, self.aggregate), Gold())
        return targets, read_posterior(doc, self.tagger)

    def get_output(self) -> Output:
        return Output(SpanTask(), SpanTask.score_key, self.labels)

    def get_data(self) -> dict[str, Any]:
        return {**super().get_data(), "trust": serialize_dataclass(self.trust)}

    def set_data(self, data: dict[str, Any]) -> None:
        super().set_data(data)
        self.trust = deserialize_dataclass(CombinerThresholds, data["trust"])

    def migrate_data(self, data: dict[str, Any], version: int) -> None:
        data["trust"] = dict(data)
        super().migrate_data(data, version)
