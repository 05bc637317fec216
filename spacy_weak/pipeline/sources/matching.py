"""The base classes of the sources that hold entries: phrases, patterns or examples."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ...errors import WeakError, validate_choice
from ...matcher.entries import Column, Entry, Paths, get_labelled_paths, parse_entries, read_entries
from ...matcher.overlaps import drop_overlaps
from ...matcher.span_filters import SpanEdit
from ...tokens.doc_utils import get_sentence_offsets, require_annotation
from ...tokens.votes import Vote
from .source import SOURCE_DEFAULTS, Source, SpanFilter

EXTENTS = ("match", "sentence", "document")
MATCH_DEFAULTS: dict[str, Any] = {
    "extent": "match",
    "overlaps": False,
    "edit": None,
    **SOURCE_DEFAULTS,
}


class EntrySource(Source):
    """A source that holds entries. Subclasses implement `__len__`, `clear` and `add`."""

    add_method_name = "add_entries"  # for error messages
    has_regex_entries = False

    def __len__(self) -> int:
        raise NotImplementedError

    def clear(self) -> None:
        raise NotImplementedError

    def add(self, entries: Iterable[Entry]) -> None:
        raise NotImplementedError

    def validate_setup(self) -> None:
        if not len(self) and not self.has_rule_file:
            raise WeakError(
                f"{self.name!r} has no entries. Call its `{self.add_method_name}`, or set `path` "
                f"under [initialize.components.{self.name}]."
            )
        super().validate_setup()

    def initialize(
        self,
        get_examples: Any = None,
        *,
        nlp: Language | None = None,
        path: Paths = None,
        label: str | None = None,
        column: Column = None,
        label_column: Column = None,
        entries: Any = None,
    ) -> None:
        """Replace the entries by those of the files at `path` and of `entries`, if given."""
        self._replace_entries(path, label, entries, column=column, label_column=label_column)

    def add_file(self, path: str | Path, label: str | None = None, **columns: Column) -> None:
        """Add the entries of a file. `columns` are the `*column` parameters of `initialize`."""
        self.add(self._read_entries(Path(path), label, **columns))

    def _replace_entries(
        self, path: Paths, label: str | None, entries: Any, **columns: Column
    ) -> None:
        parts = [
            self._read_entries(file_path, file_label, **columns)
            for file_path, file_label in get_labelled_paths(path, label)
        ]
        if entries is not None:
            parts.append(self._parse_entries(entries, label, f"The entries of {self.name!r}"))
        if parts:
            self.clear()
            self.add(chain(*parts))
            self.has_rule_file = bool(path)

    def _read_entries(
        self, path: Path, label: str | None, column: Column = None, label_column: Column = None
    ) -> Iterable[Entry]:
        return read_entries(path, label, column, label_column, regexes=self.has_regex_entries)

    def _parse_entries(self, entries: Any, label: str | None, location: str) -> Iterable[Entry]:
        return parse_entries(entries, label, location)


class MatchSource(EntrySource):
    """Votes on each match of its entries, or on the sentence or document around it (`extent`)."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        extent: str,
        overlaps: bool,
        edit: SpanEdit | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, exclude, span_filter, label_map, edit)
        validate_choice("extent", extent, EXTENTS)
        self.extent = extent
        self.overlaps = overlaps
        self.clear()

    def select_votes(self, doc: Doc, votes: list[Vote]) -> list[Vote]:
        # Overlaps are resolved after filtering, so that a dropped match can't hide a shorter one.
        if len(votes) > 1 and not self.overlaps:
            votes = drop_overlaps(votes, doc)
        if self.extent == "document":
            return [(0, len(doc), label) for _, _, label in votes]
        if self.extent == "sentence":
            require_annotation(doc, "SENT_START", f"{self.name!r}, to vote on sentences,")
            starts = get_sentence_offsets(doc)
            return [
                (starts[bisect_right(starts, start) - 1], starts[bisect_left(starts, end)], label)
                for start, end, label in votes
            ]
        return votes
