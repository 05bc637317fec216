"""The span task."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ...analysis.phrase_suggestions import PhraseQuery
from ...models.estimator import split_by_doc
from ...models.spans.majority import SpanMajority
from ...task import ExportOptions, Output, Prediction, PromptFormat, Task, TaskView
from ...tokens.aggregate import POSTERIOR_ATTR, Aggregate
from ...tokens.gold import Gold, write_predicted_ents
from ...tokens.labels import LabelScheme, is_veto
from ...tokens.posterior import Posterior
from ...tokens.votes import UNCERTAIN_SUFFIX, Vote, Votes, read_votes
from ...training.export import make_tagged_doc, trim_spans
from .export import export_span_targets
from .suggestions import suggest_mentions
from .targets import SpanTargets, make_span_targets
lazy from ...analysis.phrase_suggestions import SuggestedPhrase
lazy from .prompt import SpanFormat

_MIN_POSTERIOR = 0.01  # the lowest probability of a candidate that an aggregate keeps


class SpanTask(Task):
    """With `annotate_ents`, an aggregator also sets `doc.ents`."""

    name = kind = "spans"
    score_key = "ents"
    majority_model = SpanMajority
    labels_unvoted_instances = False
    view = TaskView(
        score_levels=("entity", "token"),
        shows_rejected=True,
        predicts_bounds=True,
        instance_noun="document",
        coverage_noun="token",
        prediction_noun="very span",
        phrase_description="No source covers these, and each resembles the labelled mentions.",
    )

    def __init__(self, annotate_ents: bool = False) -> None:
        self.annotate_ents = annotate_ents

    def get_prompt_format(self, is_multilabel: bool) -> PromptFormat:
        return SpanFormat()

    def complete_aggregates(
        self,
        aggregates: Sequence[Aggregate],
        posteriors: Sequence[Posterior],
        votes: Votes,
        scheme: LabelScheme,
    ) -> None:
        """Add the likely candidates and the negative votes."""
        for aggregate in aggregates:
            aggregate.attrs[POSTERIOR_ATTR] = []
        for posterior in posteriors:
            row, label = (posterior.probability >= _MIN_POSTERIOR).nonzero()
            labels = np.array(posterior.scheme.labels, dtype=object)[label]
            probability = posterior.probability[row, label].round(4)
            columns = posterior.start[row], posterior.end[row], labels, probability
            by_doc = split_by_doc(posterior.doc[row], len(aggregates), *columns)
            for aggregate, candidates in zip(aggregates, by_doc, strict=True):
                aggregate.attrs[POSTERIOR_ATTR] += map(list, candidates)
        if negative := [x for x in votes.labels if is_veto(x) and x in scheme.vote_index]:
            by_doc = votes.with_labels(negative).split_votes(scheme)
            for aggregate, doc_votes in zip(aggregates, by_doc, strict=True):
                aggregate.votes = doc_votes

    def set_annotations(self, doc: Doc, name: str, aggregate: Aggregate) -> None:
        if self.annotate_ents:
            write_predicted_ents(doc, name, doc.spans[name + UNCERTAIN_SUFFIX])

    def has_gold(self, gold: Gold) -> bool:
        return gold.spans is not None

    def get_gold_labels(self, gold: Gold) -> Iterable[str]:
        return (label for _, _, label in gold.spans or gold.incorrect)

    def get_references(
        self, gold: Gold, token_count: int, labels: Sequence[str], is_exclusive: bool
    ) -> list[Vote]:
        return gold.to_votes(token_count)

    def find_output(self, nlp: Language, name: str) -> Output | None:
        assigns, config = nlp.get_pipe_meta(name).assigns, nlp.get_pipe_config(name)
        labels = tuple(nlp.pipe_labels.get(name, ()))
        if "doc.ents" in assigns or config.get("annotate_ents"):
            return Output(self, self.score_key, labels)
        if "doc.spans" in assigns and (group := config.get("spans_key")):
            return Output(self, f"spans_{group}", labels, group)
        return None

    def read_prediction(self, doc: Doc, output: Output) -> Prediction:
        if output.group is not None:
            return Prediction(read_votes(doc, output.group))
        return Prediction([(span.start, span.end, span.label_) for span in doc.ents])

    def make_targets(
        self, doc: Doc, aggregate: Aggregate, gold: Gold, max_tokens: int | None = None
    ) -> Iterable[SpanTargets]:
        targets = make_span_targets(len(doc), aggregate, gold)
        targets = replace(targets, entities=trim_spans(doc, targets.entities))
        return [targets] if max_tokens is None else targets.split(doc, max_tokens)

    def export_targets(
        self, doc: Doc, targets: SpanTargets, options: ExportOptions
    ) -> Iterator[Doc]:
        return export_span_targets(doc, targets, options)

    def add_combiner(self, nlp: Language, aggregator: str, end_model: str) -> Any:
        return nlp.add_pipe(
            "weak_span_blend", config={"aggregate": aggregator, "tagger": end_model}
        )

    def make_review_doc(self, doc: Doc, aggregate: Aggregate) -> Doc:
        return make_tagged_doc(doc[:], aggregate.accepted)

    def suggest_phrases(self, query: PhraseQuery) -> Iterator[SuggestedPhrase]:
        return suggest_mentions(query)
