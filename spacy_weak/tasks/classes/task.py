"""The two classification tasks: of whole texts, and of units such as sentences or entities."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ...analysis.phrase_suggestions import PhraseQuery
from ...errors import WeakError, describe_doc, format_suggestion
from ...models.classes.decisions import assign_default_label, stack_probabilities
from ...models.classes.majority import ClassMajority
from ...models.classes.units import assign_votes_to_units
from ...task import SCORE_DIGITS, ExportOptions, Output, Prediction, PromptFormat, Task, TaskView
from ...tokens.aggregate import Aggregate, read_aggregate
from ...tokens.doc_utils import make_bare_copy
from ...tokens.gold import Gold, write_predicted_cats
from ...tokens.labels import MISSING_LABEL, VETO, LabelScheme
from ...tokens.posterior import Posterior
from ...tokens.votes import Vote, Votes
from ...training.export import make_tagged_doc
from ...util.arrays import Ints
from .export import export_class_targets
from .prompt import ClassFormat, MultilabelFormat
from .scores import format_class_scores
from .suggestions import suggest_keywords
from .targets import ClassTargets, make_class_targets
lazy from ...analysis.phrase_suggestions import SuggestedPhrase

_VIEW = TaskView(
    reports_unvoted=True,
    compares_end_model=False,
)


class ClassificationTask(Task):
    """What both tasks share. An accepted class is a span over its whole instance."""

    kind = "classes"
    majority_model = ClassMajority
    view = _VIEW

    def get_prompt_format(self, is_multilabel: bool) -> PromptFormat:
        return MultilabelFormat() if is_multilabel else ClassFormat()

    def adjust_posteriors(self, posteriors: list[Posterior]) -> list[Posterior]:
        return assign_default_label(posteriors, self.default_label)

    def to_scoring_bounds[T: (int, Ints)](self, start: T, end: T) -> tuple[T, T]:
        return start * 0, end * 0 + 1

    def to_token_bounds[T: (int, Ints)](self, start: T, end: T, length: T) -> tuple[T, T]:
        return start * 0, length

    def export_targets(
        self, doc: Doc, targets: ClassTargets, options: ExportOptions
    ) -> Iterator[Doc]:
        return export_class_targets(doc, targets, options)

    def suggest_phrases(self, query: PhraseQuery) -> Iterator[SuggestedPhrase]:
        return suggest_keywords(query)

    def _list_instances(
        self,
        aggregates: Sequence[Aggregate],
        posteriors: Sequence[Posterior],
        votes: Votes,
        scheme: LabelScheme,
    ) -> Iterator[tuple[dict[str, float], list]]:
        """Yield each instance's class probabilities, and its votes with the instance's bounds."""
        labels, assigned = aggregates[0].labels, self.assign_votes(votes)
        assigned = assigned.with_labels(scheme.vote_labels)
        start = assigned.start * 0 if votes.instances is None else votes.instances[assigned.doc, 1]
        assigned = replace(assigned, start=start, end=start + assigned.lengths[assigned.doc])
        cats = (
            dict(zip(labels, row, strict=True))
            for row in stack_probabilities(posteriors, labels).tolist()
        )
        return zip(cats, assigned.split_votes(scheme), strict=True)


class ClassTask(ClassificationTask):
    """Classes of whole texts. An aggregator also sets `doc.cats`."""

    name = "classes"
    score_key = "cats"
    view = replace(
        _VIEW,
        total_row=("macro", "macro_"),
        extra_metrics={"Macro F1": "cats_macro_f", "Coverage": "cats_coverage"},
        gold_editor="class",
        source_settings={
            "words": {"case_sensitive": False, "extent": "document"},
            "regex": {"case_sensitive": False, "extent": "document"},
            "tokens": {"extent": "document"},
            "etf": {"whole_text": True},
            "examples": {"factory": "weak_similar_texts"},
        },
        compares_end_model=True,
    )

    def __init__(self, default_label: str | None = None) -> None:
        self.default_label = default_label

    def complete_aggregates(
        self,
        aggregates: Sequence[Aggregate],
        posteriors: Sequence[Posterior],
        votes: Votes,
        scheme: LabelScheme,
    ) -> None:
        instances = self._list_instances(aggregates, posteriors, votes, scheme)
        for aggregate, instance in zip(aggregates, instances, strict=True):
            aggregate.attrs["cats"], aggregate.votes = instance

    def set_annotations(self, doc: Doc, name: str, aggregate: Aggregate) -> None:
        write_predicted_cats(doc, aggregate.attrs["cats"])

    def has_gold(self, gold: Gold) -> bool:
        return gold.has_classes

    def get_gold_labels(self, gold: Gold) -> Iterable[str]:
        return gold.get_positive_classes() or gold.cats

    def get_references(
        self, gold: Gold, token_count: int, labels: Sequence[str], is_exclusive: bool
    ) -> list[Vote]:
        known, positives = gold.get_known_classes(labels, is_exclusive), gold.get_positive_classes()
        # Of exclusive classes, one that the model lacks still makes its prediction wrong.
        classes = [x for x in positives if x in labels] or (positives if is_exclusive else [])
        if not known.keys() >= set(labels):
            classes += [MISSING_LABEL, *(VETO + label for label in known if label not in positives)]
        return [(0, token_count, label) for label in classes]

    def is_exclusive(self, is_multilabel: bool) -> bool:
        return not is_multilabel

    def find_output(self, nlp: Language, name: str) -> Output | None:
        if "doc.cats" not in nlp.get_pipe_meta(name).assigns:
            return None
        config, labels = nlp.get_pipe_config(name), tuple(nlp.pipe_labels.get(name, ()))
        is_exclusive = config["factory"] != "textcat_multilabel"
        return Output(
            self, self.score_key, labels, None, is_exclusive, config.get("threshold", 0.5)
        )

    def read_prediction(self, doc: Doc, output: Output) -> Prediction:
        if output.group is not None:
            aggregate = read_aggregate(doc, output.group)
            classes, cats = [span.label for span in aggregate.accepted], aggregate.attrs["cats"]
        else:
            cats = {label: doc.cats[label] for label in output.labels if label in doc.cats}
            if output.is_exclusive:
                classes = [max(cats, key=cats.__getitem__)] if any(cats.values()) else []
            else:
                classes = [label for label, score in cats.items() if score >= output.threshold]
        return Prediction([(0, len(doc), label) for label in classes], cats)

    def format_prediction(
        self, doc: Doc, output: Output, prediction: Prediction, component_name: str
    ) -> dict[str, Any]:
        """Return "label", which is a list unless the classes are exclusive, and the scores."""
        classes = [label for _, _, label in prediction.spans]
        scores = {name: round(float(x), SCORE_DIGITS) for name, x in prediction.cats.items()}
        if not output.is_exclusive:
            return {"label": classes, "scores": scores}
        if not classes:
            return {"label": None, "label_score": None, "scores": scores}
        return {"label": classes[0], "label_score": scores[classes[0]], "scores": scores}

    def format_scores(
        self, scores: dict[str, Any], output: Output, pairs: Sequence[tuple[Gold, Prediction]]
    ) -> dict[str, Any]:
        return format_class_scores(scores, output, pairs)

    def make_targets(
        self, doc: Doc, aggregate: Aggregate, gold: Gold, max_tokens: int | None = None
    ) -> Iterable[ClassTargets]:
        whole_text = {"start": 0, "end": len(doc), "cats": aggregate.attrs.get("cats", {})}
        return (replace(x, gold=gold) for x in make_class_targets(aggregate, [whole_text]))

    def add_combiner(self, nlp: Language, aggregator: str, end_model: str) -> Any:
        return nlp.add_pipe("weak_class_blend", config={"aggregate": aggregator})

    def make_review_doc(self, doc: Doc, aggregate: Aggregate) -> Doc:
        copy = make_bare_copy(doc)
        copy.cats = dict.fromkeys(aggregate.labels, 0.0) | {
            x.label: 1.0 for x in aggregate.accepted
        }
        return copy


class UnitTask(ClassificationTask):
    """Classes of the spans in `instance_group`, which may also be "sents" or "ents".

    Their gold is spans whose labels are classes. An end model classifies each unit as a text.
    """

    name = "units"
    score_key = "ents"

    def __init__(self, default_label: str | None = None, instance_group: str | None = None) -> None:
        self.default_label, self.instance_group = default_label, instance_group

    def get_instances(self, docs: Sequence[Doc]) -> Ints:
        rows = [(index, *unit) for index, doc in enumerate(docs) for unit in self._list_units(doc)]
        return np.array(rows, dtype=np.int32).reshape(-1, 3)

    def _list_units(self, doc: Doc) -> list[tuple[int, int]]:
        key = str(self.instance_group)
        if key == "sents" and not doc.has_annotation("SENT_START"):
            raise WeakError(f"{describe_doc(doc)} has no sentences: add a parser or a sentencizer.")
        if key not in (known := ["sents", "ents", *doc.spans]):
            hint = format_suggestion(key, known)
            raise WeakError(
                f"`units` is {key!r}, but {describe_doc(doc)} has no such spans. {hint}"
            )
        spans = doc.spans[key] if key in doc.spans else getattr(doc, key)
        return sorted({(span.start, span.end) for span in spans if len(span)})

    def assign_votes(self, votes: Votes) -> Votes:
        return assign_votes_to_units(votes)

    def complete_aggregates(
        self,
        aggregates: Sequence[Aggregate],
        posteriors: Sequence[Posterior],
        votes: Votes,
        scheme: LabelScheme,
    ) -> None:
        assert votes.instances is not None
        for aggregate in aggregates:
            aggregate.attrs["units"] = []
        instances = self._list_instances(aggregates, posteriors, votes, scheme)
        for (index, start, end), (cats, unit_votes) in zip(
            votes.instances.tolist(), instances, strict=True
        ):
            aggregates[index].attrs["units"].append({"start": start, "end": end, "cats": cats})
            aggregates[index].votes += unit_votes

    def has_gold(self, gold: Gold) -> bool:
        return bool(gold)

    def get_gold_labels(self, gold: Gold) -> Iterable[str]:
        return gold.get_positive_classes() or (label for _, _, label in gold.spans or ())

    def get_references(
        self, gold: Gold, token_count: int, labels: Sequence[str], is_exclusive: bool
    ) -> list[Vote]:
        return gold.to_votes(token_count)

    def read_prediction(self, doc: Doc, output: Output) -> Prediction:
        aggregate = read_aggregate(doc, output.group)
        units = [(unit["start"], unit["end"], "") for unit in aggregate.attrs["units"]]
        return Prediction([span[:3] for span in aggregate.accepted], instances=units)

    def make_targets(
        self, doc: Doc, aggregate: Aggregate, gold: Gold, max_tokens: int | None = None
    ) -> Iterable[ClassTargets]:
        if not gold:
            return make_class_targets(aggregate, aggregate.attrs.get("units", ()))
        golds = {(0, len(doc)): gold} if gold.has_classes else {}
        for start, end, label in () if golds else gold.spans or ():
            earlier = golds.get((start, end), Gold())
            golds[start, end] = Gold(None, {**earlier.cats, label: 1.0}, True)
        return [
            ClassTargets(
                aggregate.labels, aggregate.is_multilabel, gold=unit_gold, start=start, end=end
            )
            for (start, end), unit_gold in golds.items()
        ]

    def make_review_doc(self, doc: Doc, aggregate: Aggregate) -> Doc:
        return make_tagged_doc(doc[:], aggregate.accepted)
