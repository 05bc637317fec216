"""Training targets for classes: the label model's decision on an instance, and any gold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...tokens.aggregate import Aggregate
from ...tokens.gold import Gold
from ...tokens.labels import VETO

type SourceLabel = tuple[str, str]  # a source, and a label that it votes


@dataclass(frozen=True)
class ClassTargets:
    labels: Sequence[str] = ()  # the label model's; empty without one
    is_multilabel: bool = False
    cats: Mapping[str, float] = field(default_factory=dict)  # the posterior
    accepted: Mapping[str, float] = field(default_factory=dict)  # scores by label
    undecided: Sequence[str] = ()
    votes: Sequence[SourceLabel] = ()
    gold: Gold = Gold()
    start: int = 0
    end: int = 0

    @property
    def has_label(self) -> bool:
        return bool(self.accepted or self.gold.cats)

    @property
    def voted_labels(self) -> list[str]:
        """The accepted labels, unless they are only the default for an instance without votes."""
        return list(self.accepted) if self.votes else []

    @property
    def vetoed_labels(self) -> set[str]:
        """The labels with a negative vote that the label model did not accept."""
        return {x[1:] for _, x in self.votes if x.startswith(VETO)}.difference(self.accepted)

    def get_supporting_votes(self, label: str) -> list[SourceLabel]:
        """Return the votes for `label`; without any, one from a source named ""."""
        return [vote for vote in self.votes if vote[1] == label] or [("", label)]


def make_class_targets(
    aggregate: Aggregate, instances: Iterable[Mapping[str, Any]]
) -> Iterator[ClassTargets]:
    """Yield the weak targets of each instance, which has the keys "start", "end" and "cats"."""
    accepted, undecided = map(_group_by_bounds, (aggregate.accepted, aggregate.undecided))
    votes = _group_by_bounds(aggregate.votes)
    for instance in instances:
        start, end = bounds = instance["start"], instance["end"]
        yield ClassTargets(
            aggregate.labels,
            aggregate.is_multilabel,
            instance["cats"],
            dict(sorted(accepted[bounds])),
            sorted(label for label, _ in undecided[bounds]),
            sorted({(source, label) for label, source in votes[bounds]}),
            start=start,
            end=end,
        )


def _group_by_bounds(spans: Iterable[tuple]) -> defaultdict[tuple, list]:
    grouped = defaultdict(list)
    for span in spans:
        grouped[span[:2]].append(span[2:])
    return grouped
