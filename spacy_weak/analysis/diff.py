"""`compare`: the labels that differ between two aggregates of the same texts."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from spacy.tokens import Doc

from ..errors import WeakError
from ..tokens.aggregate import get_aggregate_name
from .formatting import load_template

_CHANGE_TYPES = "added", "removed", "changed"

type _CharSpan = tuple[int, int, str]  # in characters, because the tokenization may differ


@dataclass
class AggregateDiff:
    """The result of `compare`. Each of `changes` has "id", "kind", and "old" and "new" spans."""

    doc_count: int = 0
    unmatched_count: int = 0  # of documents that only one corpus has
    unchanged_count: int = 0  # of labels
    changes: list[dict[str, Any]] = field(default_factory=list)

    def count_changes(self) -> dict[str, int]:
        """Count the changes of each type."""
        return {name: sum(x["kind"] == name for x in self.changes) for name in _CHANGE_TYPES}

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON data of `spacy weak compare --json`."""
        return {
            **self.count_changes(),
            "docs": self.doc_count,
            "unmatched": self.unmatched_count,
            "same": self.unchanged_count,
            "changes": self.changes,
        }

    def list_most_frequent(self, change_type: str, limit: int = 15) -> list[tuple[str, int]]:
        """Return the description and the count of the most frequent changes of one type."""
        return Counter(
            " -> ".join(
                ", ".join(f"{span['text'][:70]!r} {span['label']}" for span in spans)
                for spans in (change["old"], change["new"])
                if spans
            )
            for change in self.changes
            if change["kind"] == change_type
        ).most_common(limit)

    def __str__(self) -> str:
        counts = self.count_changes()
        summary = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        lines = [
            f"{self.doc_count:,} documents: {summary}, {self.unchanged_count:,} labels the same."
        ]
        if self.unmatched_count:
            lines.append(
                f"{self.unmatched_count:,} documents are in only one of the two, and left out."
            )
        for name in filter(counts.get, _CHANGE_TYPES):
            lines += ["", f"{name.capitalize()}, the most frequent first:"]
            lines += [f"  {count:5,}  {text}" for text, count in self.list_most_frequent(name)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return load_template("diff.html").render(diff=self)


def compare(old: Iterable[Doc], new: Iterable[Doc], aggregate: str | None = None) -> AggregateDiff:
    """Find the labels that were added, removed or changed between two aggregated corpora.

    Documents are paired by their text. A label that overlaps a different one counts as changed.

    aggregate: the span group to compare; by default that of the last aggregator.
    """
    unpaired: dict[int, deque[set[_CharSpan]]] = defaultdict(deque)
    for doc in old:
        unpaired[hash(doc.text)].append(_read_char_spans(doc, aggregate))
    diff = AggregateDiff()
    for doc in new:
        if not (candidates := unpaired.get(hash(text := doc.text))):
            diff.unmatched_count += 1
            continue
        old_spans, new_spans = candidates.popleft(), _read_char_spans(doc, aggregate)
        diff.doc_count += 1
        diff.unchanged_count += len(old_spans & new_spans)
        for group in _group_overlapping(old_spans ^ new_spans):
            removed, added = (
                [
                    {"start": start, "end": end, "label": label, "text": text[start:end]}
                    for start, end, label in sorted(group & spans)
                ]
                for spans in (old_spans, new_spans)
            )
            change_type = "changed" if removed and added else "removed" if removed else "added"
            diff.changes.append(
                {"id": doc.user_data.get("id"), "kind": change_type, "old": removed, "new": added}
            )
    diff.unmatched_count += sum(map(len, unpaired.values()))
    if not diff.doc_count:
        raise WeakError("The two corpora have no text in common.")
    return diff


def _read_char_spans(doc: Doc, aggregate: str | None) -> set[_CharSpan]:
    group = doc.spans[get_aggregate_name(doc, aggregate)]
    return {(span.start_char, span.end_char, span.label_) for span in group}


def _group_overlapping(spans: set[_CharSpan]) -> list[set[_CharSpan]]:
    """Partition spans into groups that overlap transitively, in order of offset."""
    groups: list[set[_CharSpan]] = []
    max_end = 0
    for start, end, label in sorted(spans):
        if start >= max_end:
            groups.append(set())
        groups[-1].add((start, end, label))
        max_end = max(max_end, end)
    return groups
