"""The `Task` protocol: all that differs between spans, classes and any further task."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import catalogue
from spacy.language import Language
from spacy.tokens import Doc

from .errors import WeakError, format_suggestion
from .tokens.aggregate import Aggregate, read_scores
from .tokens.gold import Gold
from .tokens.labels import LabelScheme
from .tokens.posterior import Posterior
from .tokens.votes import Vote, Votes, read_votes
from .ty import Combiner, MakeModel
from .util.arrays import Ints

# Task classes by name. A package adds one with the entry point group "spacy_weak_tasks".
tasks = catalogue.create("spacy_weak", "tasks", entry_points=True)

TOKEN_OFFSET_KEYS = ("start_token", "end_token")  # of a span in `Task.format_prediction`
SCORE_DIGITS = 4


class Prediction(NamedTuple):
    """What one component predicts for one Doc. A class is a span over the whole text."""

    spans: Sequence[Vote]
    cats: Mapping[str, float] = frozendict()
    instances: Sequence[Vote] | None = None  # with empty labels; None if the Doc is the instance


@dataclass(frozen=True)
class Output:
    """Where a component writes its predictions."""

    task: Task
    key: str  # the prefix of its scores, as in spaCy: "ents", "cats" or "spans_sc"
    labels: tuple[str, ...] = ()
    group: str | None = None  # the span group; None for `doc.ents` or `doc.cats`
    is_exclusive: bool = False
    threshold: float = 0.5

    def read(self, doc: Doc) -> Prediction:
        return self.task.read_prediction(doc, self)


class Targets(Protocol):
    """Training targets for the tokens from `start` to `end`, with offsets relative to `start`."""

    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...

    @property
    def has_label(self) -> bool: ...


@dataclass(frozen=True)
class ExportOptions:
    """The options of `training_docs`."""

    unlabelled: str | None = None  # None selects the task's default
    min_score: float = 0.0
    has_gold: bool = False


@dataclass(frozen=True)
class TaskView:
    """How tables and pages present a task."""

    score_levels: tuple[str, ...] = ("entity",)
    total_row: tuple[str, str] = ("all", "")  # its title, and the infix of its score keys
    extra_metrics: Mapping[str, str] = field(default_factory=dict)  # score keys by title
    reports_unvoted: bool = False  # whether instances without a vote are a finding
    shows_rejected: bool = False  # whether the page explains rejected candidates
    # For the page, which gets this object as JSON.
    predicts_bounds: bool = False  # whether the label model also chooses where a label applies
    instance_noun: str = "text"
    coverage_noun: str = "text"  # what coverage, overlap and conflict count
    prediction_noun: str = "text"
    phrase_description: str = "Each goes with one class, and occurs in texts that have no vote."
    # By rule type, the settings of a source that the page adds. They may override its factory.
    source_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    gold_editor: Literal["span", "class"] = "span"
    compares_end_model: bool = True


type Quote = tuple[str, str]  # a phrase and its label; the phrase is empty for a class


class Chunk(NamedTuple):
    """The part of a text in one request to a language model, and the items of the response."""

    start: int  # in characters
    text: str
    quotes: Sequence[Quote] = ()


class FewShotExample(NamedTuple):
    """A text with its gold. An annotation is None if it is missing."""

    text: str
    entities: Sequence[Quote] | None
    classes: Sequence[str] | None


class PromptFormat(Protocol):
    """How a language model labels a task: it returns a JSON list of items under `list_key`.

    The instructions and the schema are part of each cache key: a change invalidates caches.
    """

    name: str  # the value of the setting `task` of `weak_llm`
    task_instruction: str
    response_instruction: str
    list_key: str
    scalar_key: str | None = None  # another accepted key, whose value may be a single string
    is_multilabel: bool = False

    @abstractmethod
    def build_item_schema(self, label_schema: dict[str, Any]) -> dict[str, Any]: ...

    @abstractmethod
    def format_example(self, example: FewShotExample) -> list[Any] | None:
        """Return the expected items, or None if the annotation is missing."""

    @abstractmethod
    def parse_item(self, item: Any) -> Quote | None:
        """Return None for a malformed item."""

    @abstractmethod
    def compute_votes(
        self,
        nlp: Language,
        batch: Mapping[Doc, Sequence[Chunk]],
        labels: Mapping[str, str | None],
        counts: Counter[str],
    ) -> Iterable[list[Vote] | None]:
        """Return each Doc's votes, or None if unusable. `labels` applies the source's label map."""


class Task(Protocol):
    """Subclass this explicitly, and register the class in `tasks`.

    A label model labels *instances*: whole texts, in which it may choose spans, or the units that
    `get_instances` lists.
    """

    name: str  # the key in `tasks`
    kind: str  # what an aggregate and the JSON of `analyze` call the task
    score_key: str
    majority_model: MakeModel
    view: TaskView = TaskView()
    labels_unvoted_instances: bool = True  # if False, a batch without votes skips the label model
    default_label: str | None = None  # of an instance without a vote
    instance_group: str | None = None  # the span group that `get_instances` reads

    def get_prompt_format(self, is_multilabel: bool) -> PromptFormat | None:
        """Return how `weak_llm` labels this task, or None if it cannot."""
        return None

    # Aggregation.

    def get_instances(self, docs: Sequence[Doc]) -> Ints | None:
        """Return (doc_index, start, end) rows, or None if each Doc is one instance."""
        return None

    @property
    def needs_docs(self) -> bool:
        """Whether `get_instances` returns rows, and so needs the Docs beside stored votes."""
        return self.get_instances([]) is not None

    def assign_votes(self, votes: Votes) -> Votes:
        """Return the votes with one document for each instance."""
        return votes

    def adjust_posteriors(self, posteriors: list[Posterior]) -> list[Posterior]:
        return posteriors

    @abstractmethod
    def complete_aggregates(
        self,
        aggregates: Sequence[Aggregate],
        posteriors: Sequence[Posterior],
        votes: Votes,
        scheme: LabelScheme,
    ) -> None:
        """Fill in `votes` and `attrs` of each Doc's aggregate. `votes` are those that counted."""

    def set_annotations(self, doc: Doc, name: str, aggregate: Aggregate) -> None:
        """Write what the task sets beside the aggregate's span groups, such as `doc.cats`."""
        return

    # Gold and scores.

    @abstractmethod
    def has_gold(self, gold: Gold) -> bool: ...

    @abstractmethod
    def get_gold_labels(self, gold: Gold) -> Iterable[str]: ...

    @abstractmethod
    def get_references(
        self, gold: Gold, token_count: int, labels: Sequence[str], is_exclusive: bool
    ) -> list[Vote]:
        """Return the gold that label models and the scorer read, encoded as in `Gold.to_votes`."""

    def to_scoring_bounds[T: (int, Ints)](self, start: T, end: T) -> tuple[T, T]:
        """Map token offsets in an instance to the offsets that statistics and scores count."""
        return start, end

    def to_token_bounds[T: (int, Ints)](self, start: T, end: T, length: T) -> tuple[T, T]:
        """Invert `to_scoring_bounds`, for instances of `length` tokens."""
        return start, end

    def is_exclusive(self, is_multilabel: bool) -> bool:
        """Return True if each Doc has exactly one label."""
        return False

    def find_output(self, nlp: Language, name: str) -> Output | None:
        """Return where the third-party component `name` writes predictions of this task."""
        return None

    @abstractmethod
    def read_prediction(self, doc: Doc, output: Output) -> Prediction: ...

    def format_prediction(
        self, doc: Doc, output: Output, prediction: Prediction, component_name: str
    ) -> dict[str, Any]:
        """Return the fields that `apply` adds to a record; by default "spans". A span's score is
        None unless the component's span group has one."""
        if not prediction.spans:
            return {"spans": []}
        group = output.group or component_name
        scores = dict(zip(read_votes(doc, group), read_scores(doc, group), strict=False))
        records = []
        for start, end, label in sorted(prediction.spans):
            span, score = doc[start:end], scores.get((start, end, label))
            records.append(
                {
                    "start": span.start_char,
                    "end": span.end_char,
                    "text": span.text,
                    "label": label,
                    "score": None if score is None else round(float(score), SCORE_DIGITS),
                    **dict(zip(TOKEN_OFFSET_KEYS, (start, end), strict=True)),
                }
            )
        return {"spans": records}

    def format_scores(
        self,
        scores: dict[str, Any],
        output: Output,
        pairs: Sequence[tuple[Gold, Prediction]],
    ) -> dict[str, Any]:
        """Give the scorer's "p", "r", "f" and "per_type" the keys that spaCy uses."""
        return {f"{output.key}_{name}": value for name, value in scores.items()}

    # Training.

    @abstractmethod
    def make_targets(
        self, doc: Doc, aggregate: Aggregate, gold: Gold, max_tokens: int | None = None
    ) -> Iterable[Targets]:
        """Return the targets of a Doc: the gold where it is annotated, else the aggregate."""

    @abstractmethod
    def export_targets(self, doc: Doc, targets: Any, options: ExportOptions) -> Iterator[Doc]:
        """Yield the hard form of `targets`, as Docs for spaCy's own components."""

    def add_combiner(self, nlp: Language, aggregator: str, end_model: str) -> Combiner | None:
        """Add the component that combines the two named ones, if the task has such a component."""
        return None

    def make_review_doc(self, doc: Doc, aggregate: Aggregate) -> Doc:
        """Return a copy of `doc` with the accepted labels, for a person to correct."""
        raise WeakError(f"The task {self.name!r} cannot export documents for review.")


def get_task(name: str) -> Task:
    if name not in tasks:
        raise WeakError(f"There is no task {name!r}. {format_suggestion(name, tasks.get_all())}")
    return tasks.get(name)()


def list_tasks() -> list[Task]:
    return [task_class() for _, task_class in sorted(tasks.get_all().items())]
