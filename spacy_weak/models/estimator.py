"""`Estimator`: votes in, aggregates out. It is the part of an aggregator that needs no spaCy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from spacy.tokens import Doc

from ..errors import WeakError
from ..task import Task
from ..tokens.aggregate import Aggregate
from ..tokens.gold import Gold
from ..tokens.labels import LabelScheme, validate_gold_labels
from ..tokens.posterior import Posterior, collect_predictions
from ..tokens.votes import GoldVotes, Votes
from ..ty import MakeModel, Settings
from ..util.arrays import Bools, Ints
from ..util.stored_fields import deserialize_dataclass, serialize_dataclass


class MultiOutputLabelModel:
    """One label model for each of `schemes`, the sets of mutually exclusive labels."""

    def __init__(
        self, schemes: Sequence[LabelScheme], make_model: MakeModel, settings: Settings
    ) -> None:
        self.schemes, self.make_model, self.settings = schemes, make_model, settings
        self.models = [make_model(scheme, settings) for scheme in schemes]
        self.sources: list[str] = []  # the sources that it was fitted on

    @property
    def needs_fitting(self) -> bool:
        return self.models[0].parameter_type is not None

    @property
    def fitted(self) -> bool:
        return not self.needs_fitting or self.models[0].parameters is not None

    def fit(self, votes: Votes, gold: GoldVotes | None = None) -> None:
        """Fit new models. If one raises an exception, the previous models stay in use."""
        models = (self.make_model(scheme, self.settings) for scheme in self.schemes)
        active = self.settings.drop_inactive(votes)
        gold = gold and gold._replace(votes=self.settings.drop_inactive(gold.votes))
        self.models = [model.fit(active, gold) for model in models]
        self.sources = sorted(votes.sources)

    def predict(self, votes: Votes) -> list[Posterior]:
        """Return the posterior of each model."""
        votes = self.settings.drop_inactive(votes)
        return [model.predict(votes) for model in self.models]

    def get_data(self) -> dict[str, Any]:
        """Return the state to store, as dicts, lists and arrays."""
        parameters = (model.parameters for model in self.models if model.parameters is not None)
        return {
            "schemes": self._serialize_schemes(),
            "sources": self.sources,
            "parameters": list(map(serialize_dataclass, parameters)),
        }

    def accepts(self, data: dict[str, Any]) -> bool:
        """Return whether `data` was stored by the same type of model with the same labels."""
        return bool(data["schemes"] == self._serialize_schemes())

    def set_data(self, data: dict[str, Any]) -> None:
        """Restore the result of `get_data`."""
        self.sources = data["sources"]
        for model, stored in zip(self.models, data["parameters"], strict=True):
            model.parameters = deserialize_dataclass(model.parameter_type, stored)

    def _serialize_schemes(self) -> list[list[str]]:
        """Return the model's id and the vote labels for each scheme."""
        cls = self.models[0].parameter_type
        model_id = vars(cls).get("stored_id", cls.__name__) if cls else ""
        return [[model_id, *scheme.vote_labels] for scheme in self.schemes]


class Estimator:
    """Fits and applies one label model for each set of mutually exclusive labels.

    get_dependencies: returns the further sources that each source is correlated with.
    """

    def __init__(
        self,
        name: str,
        task: Task,
        make_model: MakeModel,
        labels: Sequence[str],
        label_groups: Mapping[str, Sequence[str]],
        exclusive_labels: Sequence[Sequence[str]],
        settings: Settings,
        get_dependencies: Callable[[], Mapping[str, Sequence[str]]] = dict,
    ) -> None:
        self.name, self.task, self.settings = name, task, settings
        self.labels, self.scheme = tuple(labels), LabelScheme(labels, label_groups)
        self.is_exclusive = task.is_exclusive(settings.multilabel)
        label_sets = self.scheme.partition_labels(
            exclusive_labels if settings.multilabel else [labels]
        )
        schemes = list(map(self.scheme.select_labels, label_sets))
        self.label_model = MultiOutputLabelModel(schemes, make_model, settings)
        self._get_dependencies = get_dependencies

    @property
    def exclusive_classes(self) -> Sequence[str]:
        """The labels if each Doc has exactly one of them, as `GoldIndex` takes them."""
        return self.labels if self.is_exclusive else ()

    def clone(self, *, majority: bool = False) -> Self:
        """Return an unfitted copy; with `majority`, one that uses the majority vote."""
        other, make_model, settings = copy(self), self.label_model.make_model, self.settings
        if majority:
            make_model = type(self.task).majority_model
            settings = replace(settings, threshold=0.0, margin=0.0)
        other.label_model = MultiOutputLabelModel(self.label_model.schemes, make_model, settings)
        return other

    def fit(self, votes: Votes, gold: GoldVotes | None = None) -> Self:
        reads = dict(votes.reads)
        for source, others in self._get_dependencies().items():
            reads[source] = [*reads.get(source, ()), *others]
        gold = gold and GoldVotes._make(map(self.task.assign_votes, gold))
        self.label_model.fit(self.task.assign_votes(replace(votes, reads=reads)), gold)
        return self

    def make_gold_votes(self, votes: Votes, golds: Sequence[Gold]) -> GoldVotes | None:
        """Pair each document of `votes` with its gold, and drop those without gold for the task."""
        if not (has_gold := np.array(list(map(self.task.has_gold, golds)), dtype=bool)).any():
            return None
        validate_gold_labels(
            (x for gold in golds for x in self.task.get_gold_labels(gold)), self.labels
        )
        gold_votes = votes, self.make_references(votes, golds)
        return GoldVotes._make(part.select_docs(has_gold) for part in gold_votes)

    def make_references(self, votes: Votes, golds: Sequence[Gold]) -> Votes:
        """Return the gold of each document of `votes`, as the votes of one source."""
        references = [
            self.task.get_references(gold, length, self.labels, self.is_exclusive)
            for gold, length in zip(golds, votes.lengths.tolist(), strict=True)
        ]
        return votes.replace_with_source("gold", references)

    def require_fit(self) -> None:
        if not self.label_model.fitted:
            raise WeakError(
                f"{self.name!r} has not been fitted. Call "
                f"`nlp.get_pipe({self.name!r}).fit(nlp.pipe(texts))`, run `spacy weak aggregate`, "
                f"or set `corpus` in [initialize.components.{self.name}]."
            )

    def predict(self, votes: Votes) -> list[Posterior]:
        """Return the posterior of each set of exclusive labels. Its documents are instances."""
        self.require_fit()
        return self.task.adjust_posteriors(self.label_model.predict(self.task.assign_votes(votes)))

    def get_applied_mask(self, votes: Votes) -> Bools:
        """Return whether a source with a nonzero weight was applied to each document."""
        return votes.applied_mask @ (self.settings.source_weights(votes) > 0)

    def aggregate(self, votes: Votes, position: int = 0) -> list[Aggregate]:
        """Return the aggregate of each document."""
        task, scheme = self.task, self.scheme
        posteriors = self.predict(votes) if len(votes.doc) or task.labels_unvoted_instances else []
        predictions = collect_predictions(posteriors, scheme)
        doc, start, end = predictions[:3]
        if votes.instances is not None:
            doc, offset, _ = votes.instances[doc].T
            start, end = start + offset, end + offset
        labels = np.array(scheme.vote_labels, dtype=object)[predictions.label]
        accepted, undecided = (
            split_by_doc(
                doc[mask], votes.n_docs, *(x[mask] for x in (start, end, labels, predictions.score))
            )
            for mask in (predictions.accepted, ~predictions.accepted)
        )
        shared = task.name, task.kind, self.labels, self.settings.multilabel, position
        is_applied = self.get_applied_mask(votes).tolist()
        aggregates = [
            Aggregate(*shared, applied or bool(spans), spans, others)
            for applied, spans, others in zip(is_applied, accepted, undecided, strict=True)
        ]
        task.complete_aggregates(
            aggregates, posteriors, self._filter_counted(votes, posteriors), scheme
        )
        return aggregates

    def _filter_counted(self, votes: Votes, posteriors: Sequence[Posterior]) -> Votes:
        """Drop the sources with weight 0, and those that every label model ignores."""
        ignored = [set(p.evidence.at_chance if p.evidence else ()) for p in posteriors]
        return self.settings.drop_inactive(votes, set.intersection(*ignored) if ignored else ())


@runtime_checkable
class AggregatorLike(Protocol):
    """The aggregator component, as the layers below `pipeline` see it."""

    estimator: Estimator
    sources: list[str] | None

    def read(self, docs: Sequence[Doc], votes: Votes | None = None) -> Votes: ...


def validate_aggregator(aggregator: object) -> None:
    if not isinstance(aggregator, AggregatorLike):
        raise WeakError(
            f'`aggregator` must be a component such as nlp.get_pipe("weak_hmm"); '
            f"got {aggregator!r:.60}."
        )


def split_by_doc(doc: Ints, doc_count: int, *columns: np.ndarray) -> Iterator[list[Any]]:
    """Yield each document's rows of `columns`, as tuples. `doc` is sorted."""
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    bounds = doc.searchsorted(np.arange(doc_count + 1)).tolist()
    return (rows[start:end] for start, end in pairwise(bounds))
