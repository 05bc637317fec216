"""`Aggregate`: the result of an aggregator on one Doc, with its one reader and one writer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spacy.tokens import Doc, SpanGroup

from ..errors import WeakError, describe_doc, format_suggestion
from .gold import GOLD_GROUP
from .labels import is_veto
from .votes import UNCERTAIN_SUFFIX, is_source_group, make_spans, read_votes

AGGREGATE_ATTR = "weak_aggregate"  # the attribute that marks a span group as an aggregate
POSTERIOR_ATTR = "posterior"
_NOT_APPLIED = "weak_unseen"


class ScoredSpan(NamedTuple):
    """A span in token offsets, with its probability."""

    start: int
    end: int
    label: str
    score: float


class SourceVote(NamedTuple):
    """A vote in token offsets, with the name of its source."""

    start: int
    end: int
    label: str
    source: str


@dataclass(slots=True)
class Aggregate:
    """An aggregator's result on one Doc, complete so that no later step reads the sources."""

    task: str = "spans"  # the name for `get_task`
    kind: str = "spans"  # the value of the attribute AGGREGATE
    labels: Sequence[str] = ()  # empty if unknown
    is_multilabel: bool = False
    position: int = 0  # of the aggregator in its pipeline
    is_applied: bool = False  # whether a source that counts was applied to the Doc
    accepted: list[ScoredSpan] = field(default_factory=list)
    undecided: list[ScoredSpan] = field(default_factory=list)
    votes: list[SourceVote] = field(default_factory=list)  # those that counted and the task needs
    attrs: dict[str, Any] = field(default_factory=dict)  # the task's own attributes


def write_aggregate(doc: Doc, name: str, aggregate: Aggregate) -> None:
    """Write the groups `name` and `name + UNCERTAIN`."""
    attrs = {
        AGGREGATE_ATTR: aggregate.kind,
        "task": aggregate.task,
        "labels": list(aggregate.labels),
        "multilabel": aggregate.is_multilabel,
        "position": aggregate.position,
        "votes": list(map(list, aggregate.votes)),
        **aggregate.attrs,
    }
    if not aggregate.is_applied:
        attrs[_NOT_APPLIED] = True
    write_scored_spans(doc, name, aggregate.accepted, attrs)
    write_scored_spans(doc, name + UNCERTAIN_SUFFIX, aggregate.undecided, {})


def read_aggregate(doc: Doc, name: str | None = None) -> Aggregate:
    """Read the group `name`, by default that of the last aggregator. A group that no aggregator
    wrote is read as accepted spans."""
    name = get_aggregate_name(doc, name)
    attrs = dict(doc.spans[name].attrs)
    if is_outdated(attrs):
        attrs = _migrate_attrs(doc, name, attrs)
    return Aggregate(
        task=attrs.pop("task"),
        kind=attrs.pop(AGGREGATE_ATTR),
        labels=attrs.pop("labels"),
        is_multilabel=attrs.pop("multilabel"),
        position=attrs.pop("position"),
        is_applied=not attrs.pop(_NOT_APPLIED, False),
        accepted=read_scored_spans(doc, name),
        undecided=read_scored_spans(doc, name + UNCERTAIN_SUFFIX),
        votes=list(map(SourceVote._make, attrs.pop("votes"))),
        attrs=attrs,
    )


def list_aggregates(doc: Doc) -> list[str]:
    """Return the names of the Doc's aggregates, in the order of their aggregators."""
    names = [name for name, group in doc.spans.data.items() if AGGREGATE_ATTR in group.attrs]
    return sorted(names, key=lambda name: doc.spans[name].attrs["position"])


def get_aggregate_name(doc: Doc, name: str | None = None) -> str:
    """Validate `name`; if it is None, return the name of the last aggregate."""
    if name is not None and name not in doc.spans:
        raise WeakError(
            f"{describe_doc(doc)} has no span group {name!r}. {format_suggestion(name, doc.spans)}"
        )
    if name is None and not (names := list_aggregates(doc)):
        raise WeakError(
            f"{describe_doc(doc)} has no aggregate. Run `spacy weak aggregate` first, or "
            f"`spacy weak apply` to write the predictions of a trained model."
        )
    return name or names[-1]


def write_scored_spans(
    doc: Doc, name: str, spans: Sequence[ScoredSpan], attrs: dict[str, Any]
) -> None:
    """Write a span group with the attribute "scores"."""
    attrs["scores"] = [span[3] for span in spans]
    members = make_spans(doc, [span[:3] for span in spans]) if spans else ()
    doc.spans.data[name] = SpanGroup(doc, name=name, attrs=attrs, spans=members)


def read_scored_spans(doc: Doc, name: str) -> list[ScoredSpan]:
    """Return the spans of the group `name`. Without "scores", each has the score 1."""
    if not (spans := read_votes(doc, name)):
        return []
    scores = read_scores(doc, name) or [1.0] * len(spans)
    return [ScoredSpan(*span, score) for span, score in zip(spans, scores, strict=True)]


def read_scores(doc: Doc, name: str) -> Sequence[float]:
    """Return the attribute "scores" of the group `name`; it is empty if either is absent."""
    return list(doc.spans[name].attrs.get("scores", ())) if name in doc.spans else []


def read_posterior(doc: Doc, name: str) -> list[ScoredSpan]:
    """Return the candidates of an end model's span group, with their probabilities."""
    return list(map(ScoredSpan._make, doc.spans[name].attrs[POSTERIOR_ATTR]))


def is_outdated(attrs: dict[str, Any]) -> bool:
    """Return True for the attributes of format 1, which lack the votes that counted."""
    return "votes" not in attrs


def _migrate_attrs(doc: Doc, name: str, attrs: dict[str, Any]) -> dict[str, Any]:
    """Convert format 1. It does not record which sources counted, so all of them do."""
    attrs = {AGGREGATE_ATTR: "spans", "labels": [], "multilabel": False, "position": 0, **attrs}
    task = "units" if "units" in attrs else attrs[AGGREGATE_ATTR]
    votes = [
        (*vote, source)
        for source, group in doc.spans.data.items()
        if is_source_group(group)
        or (task != "spans" and source != GOLD_GROUP and "scores" not in group.attrs)
        for vote in read_votes(doc, source)
    ]
    if task == "spans":
        votes = [vote for vote in votes if is_veto(vote[2])]
        spans = read_scored_spans(doc, name) + read_scored_spans(doc, name + UNCERTAIN_SUFFIX)
        attrs.setdefault(POSTERIOR_ATTR, spans)
    elif task == "classes":
        votes = [(0, len(doc), label, source) for _, _, label, source in votes]
        attrs["cats"] = {label: doc.cats.get(label, 0.0) for label in attrs["labels"]}
    return {**attrs, "task": task, "votes": sorted(set(votes))}
