"""The label scheme: the labels to predict, and the polarity of each vote label for them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from ..errors import WeakError, format_suggestion

OUTSIDE = "O"
VETO = "!"
MISSING_LABEL = "<unknown>"  # in gold: tokens without annotation
MAX_LABELS = 1_000
_TAG = re.compile(r"([BILUESM])[-_](.+)", re.IGNORECASE)
# Excludes what a config, a table or a spreadsheet would interpret. spaCy doubles a `$` on saving.
_NEW_LABEL = re.compile(r"""[+-]\d+|[^\W_][^$|,;"\\]{0,59}(?<!')""")


def validate_new_label(label: str, existing: Iterable[str]) -> None:
    """Raise WeakError if `label` is invalid, or equals one of `existing` when case is ignored."""
    if label in (OUTSIDE, MISSING_LABEL):
        raise WeakError(f"{label!r} can't be a label: it is reserved.")
    if not (_NEW_LABEL.fullmatch(label) and label.isprintable()):
        raise WeakError(
            "A label must start with a letter or digit, have at most 60 characters, contain none "
            f'of $ | , ; " \\ and not end with a quote; got {label!r:.70}.'
        )
    for name in existing:
        if name.casefold() == label.casefold():
            raise WeakError(f"The label {label!r} duplicates {name!r}.")


def is_veto(label: str) -> bool:
    """Return True for a negative vote label: "O" or "!LABEL"."""
    return label == OUTSIDE or label.startswith(VETO)


def is_tag(text: object) -> bool:
    """Return True for "O" and for a tag such as "B-LOC"."""
    return isinstance(text, str) and bool(text in ("O", "o") or _TAG.fullmatch(text))


def convert_tags_to_spans(tags: Iterable[str]) -> list[tuple[int, int, str]]:
    """Decode IO, IOB1, BIO, BILUO, BIOES or BMES tags, in any order: models emit invalid ones."""
    spans: list[tuple[int, int, str]] = []
    current_label = None
    for position, tag in enumerate(tags):
        if tag in ("O", "o"):
            current_label = None
            continue
        match = _TAG.fullmatch(tag)
        prefix, label = (match[1].upper(), match[2]) if match else ("I", tag)
        start = spans.pop()[0] if prefix in "IMLE" and label == current_label else position
        spans.append((start, position + 1, label))
        current_label = label if prefix in "BIM" else None
    return spans


def validate_gold_labels(
    gold_labels: Iterable[str], labels: Iterable[str], allow_unknown: bool = True
) -> None:
    """Raise if `gold_labels` has a misspelling of one of `labels`, or none of them.

    Unless `allow_unknown`, also raise for any other gold label. Empty `labels` disables the check.
    """
    gold_labels, labels = set(gold_labels), set(labels)
    folded = {label.casefold() for label in labels}
    for label in sorted(gold_labels - labels) if labels else ():
        is_misspelt = label.casefold().strip(". ") in folded
        if is_misspelt or not allow_unknown or gold_labels.isdisjoint(labels):
            raise WeakError(
                f"The gold has the label {label!r}, which is not in `labels`. "
                f"{format_suggestion(label, labels)} Rename it in the gold, or add it to `labels`."
            )


class LabelScheme:
    """The labels to predict, and the groups that stand for several of them."""

    def __init__(
        self, labels: Sequence[str], groups: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        # Sorted, so that the order in which users list labels never changes a result.
        self.labels = sorted(labels)
        groups = groups or {}
        _validate_names(self.labels, groups)
        self.groups = {name: _expand_group(name, self.labels, groups) for name in sorted(groups)}
        self._underspecified = {name for name, members in self.groups.items() if len(members) > 1}

    def get_members(self, name: str) -> list[str]:
        """Return the labels of a label or group `name`, or [] if it is not in the scheme."""
        return self.groups.get(name) or ([name] if name in self.labels else [])

    def expand_negative_vote(self, name: str) -> list[str]:
        """Return "!LABEL" for each member of "!GROUP", and any other vote label as it is."""
        return [VETO + label for label in self.get_members(name[1:])] if name[0] == VETO else [name]

    @cached_property
    def vote_labels(self) -> list[str]:
        """Every label that a vote may have, starting with `labels`."""
        names = [*self.labels, *self.groups]
        return [*names, OUTSIDE, *(VETO + name for name in names)]

    @cached_property
    def vote_index(self) -> dict[str, int]:
        """The index of each name in `vote_labels`."""
        return {name: index for index, name in enumerate(self.vote_labels)}

    @cached_property
    def polarity(self) -> np.ndarray:
        """Shape (vote labels, labels): 1 if the vote supports the label, -1 if it vetoes it."""
        polarity = np.zeros((len(self.vote_labels), len(self.labels)), dtype=np.int8)
        for row, name in enumerate(self.vote_labels):
            members = self.labels if name == OUTSIDE else self.get_members(name.removeprefix(VETO))
            polarity[row, np.searchsorted(self.labels, members)] = -1 if is_veto(name) else 1
        return polarity

    @cached_property
    def positive(self) -> np.ndarray:
        """A mask over `vote_labels` that is False for vetoes."""
        return np.array([not is_veto(name) for name in self.vote_labels])

    @cached_property
    def specific(self) -> np.ndarray:
        """A mask over `vote_labels` that is False for vetoes and underspecified groups."""
        return self.positive & np.array([x not in self._underspecified for x in self.vote_labels])

    def select_labels(self, labels: Sequence[str]) -> LabelScheme:
        """Return the scheme of a subset of the labels. An underspecified group remains so."""
        groups = {name: set(members) & set(labels) for name, members in self.groups.items()}
        part = LabelScheme(labels, {name: sorted(rest) for name, rest in groups.items() if rest})
        part._underspecified = self._underspecified
        return part

    def partition_labels(self, declared: Sequence[Sequence[str]]) -> list[list[str]]:
        """Partition the labels into the sets in `declared` and singletons."""
        sets = []
        for names in declared:
            for name in names:
                if not self.get_members(name):
                    hint = format_suggestion(name, [*self.labels, *self.groups])
                    raise WeakError(f"The exclusive label {name!r} is not in `labels`. {hint}")
            sets.append(sorted({label for name in names for label in self.get_members(name)}))
        counts = Counter(label for labels in sets for label in labels)
        if duplicates := [label for label, count in counts.items() if count > 1]:
            raise WeakError(f"{duplicates[0]!r} is in two sets of `exclusive_labels`.")
        return sorted([*filter(None, sets), *([x] for x in self.labels if x not in counts)])


def _validate_names(labels: Sequence[str], groups: Iterable[str]) -> None:
    if not labels:
        raise WeakError('No labels: set `labels`, for example to ["PERSON", "ORG"].')
    if len(labels) > MAX_LABELS:
        raise WeakError(f"`labels` has {len(labels):,} items, over the limit of {MAX_LABELS:,}.")
    for name, count in Counter([*labels, *groups]).items():
        if count > 1:
            raise WeakError(f"{name!r} occurs twice in `labels` and `label_groups`.")
        if not name or is_veto(name):
            raise WeakError(f"{name!r} can't be a label: 'O' and '!LABEL' are vetoes.")


def _expand_group(
    name: str, labels: Sequence[str], groups: Mapping[str, Sequence[str]], path: Sequence[str] = ()
) -> list[str]:
    if name in labels:
        return [name]
    if name in path:
        raise WeakError(f"The label groups form a cycle: {' -> '.join([*path, name])}.")
    if name not in groups:
        raise WeakError(
            f"The label group {path[-1]!r} contains {name!r}, which is neither in `labels` nor "
            f"a group. {format_suggestion(name, [*labels, *groups])}"
        )
    if not groups[name]:
        raise WeakError(f"The label group {name!r} is empty.")
    members = (_expand_group(member, labels, groups, [*path, name]) for member in groups[name])
    return sorted(set().union(*members))
