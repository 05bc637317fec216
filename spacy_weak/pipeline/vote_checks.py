"""Checks for misspelt sources and labels, which would otherwise give an empty aggregate."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from ..errors import WeakError, format_suggestion
from ..tokens.labels import LabelScheme
from ..tokens.votes import Votes


class VoteChecks:
    """Tracks the sources and labels that an aggregator has read, and reports each problem once."""

    def __init__(self, name: str, scheme: LabelScheme, named: Iterable[str]) -> None:
        self.name, self.scheme = name, scheme
        self.pending_sources = set(named)  # sources named in the config and not read yet
        self.known = set(scheme.vote_labels)
        self.matched = False
        self.unknown_label_counts: Counter[tuple[str, str]] = Counter()
        self.reported: set[tuple[str, str]] = set()
        self.warned: set[str] = set()

    def record_votes(self, votes: Votes) -> Votes:
        self.pending_sources.difference_update(votes.sources)
        counts = votes.count_unknown_labels(self.known)
        self.matched = self.matched or counts.total() < len(votes.label)
        self.unknown_label_counts.update(counts)
        return votes

    def validate_corpus(self, groups: Collection[str]) -> None:
        """Raise or warn, after the votes of all documents are recorded."""
        self._raise_missing_source(self.pending_sources, groups)
        self._report_unknown_labels(strict=True)

    def validate_batch(self, other_groups: Collection[str], size: int, has_sources: bool) -> None:
        """Like `validate_corpus`, but allow for a small batch that lacks a source or a label."""
        if not has_sources and not self.matched:
            self._raise_missing_source(self.pending_sources if other_groups else (), other_groups)
            if other_groups:
                self._warn_once(
                    f"{self.name!r} finds no sources. The span groups "
                    f"{', '.join(sorted(other_groups))} vote only if they are named in `sources`."
                )
        self._raise_missing_source(
            [x for x in self.pending_sources if _is_misspelling(x, other_groups)], other_groups
        )
        if self.pending_sources and size > 1:
            names = ", ".join(map(repr, sorted(self.pending_sources)))
            self._warn_once(f"{self.name!r} has not met these sources yet: {names}.")
        voted = {label for _, label in self.unknown_label_counts}
        has_typo = not self.matched and any(
            _is_misspelling(label, voted) for label in self.scheme.labels
        )
        self._report_unknown_labels(strict=size > 1 or has_typo)

    def _raise_missing_source(self, names: Iterable[str], groups: Collection[str]) -> None:
        for name in sorted(names):
            raise WeakError(
                f"{self.name!r} names the source {name!r}, but no document has a span group of "
                f"that name. {format_suggestion(name, groups)}"
            )

    def _report_unknown_labels(self, strict: bool) -> None:
        if self.unknown_label_counts and not self.matched and strict:
            voted = sorted({label for _, label in self.unknown_label_counts})
            raise WeakError(
                f"No vote has any of the labels of {self.name!r} "
                f"({', '.join(self.scheme.labels)}). The votes have: {', '.join(voted[:30])}. "
                f"Correct `labels`, or give the sources a `label_map`."
            )
        if new := sorted(set(self.unknown_label_counts) - self.reported):
            self.reported.update(new)
            counts = (
                f"{self.unknown_label_counts[s, label]:,} × {label!r} from {s!r}"
                for s, label in new
            )
            self._warn_once(
                f"{self.name!r} ignores votes whose label is not in `labels` or "
                f"`label_groups`: {'; '.join(counts)}."
            )

    def _warn_once(self, message: str) -> None:
        if message not in self.warned:
            self.warned.add(message)
            warnings.warn(message, stacklevel=5)


def _is_misspelling(name: str, real: Iterable[str]) -> bool:
    """Return True if `name` is close to a real one, other than by a numeric or letter suffix:
    `worker_2` is not `worker_3`."""

    def get_stem(text: str) -> str:
        return re.sub(r"\d+|(?<=[_ -])[a-zA-Z]$", "#", text)

    others = [other.casefold() for other in real if get_stem(other) != get_stem(name)]
    return bool(get_close_matches(name.casefold(), others, cutoff=0.65))
