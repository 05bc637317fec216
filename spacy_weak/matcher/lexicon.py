"""Reads lexicons of labelled or weighted words, and scores texts with them."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from ..errors import WeakError
from ..util.files import get_file_type, read_json, read_json_lines
from ..util.tables import find_header
from .entries import (
    Column,
    Entry,
    find_entry_column,
    find_label_column,
    is_blank_file,
    parse_entries,
    parse_record,
    read_columns,
    read_entries,
    unescape_entry,
    validate_label_variants,
)

WEIGHT_NAMES = ("weight", "score", "polarity", "sentiment", "valence", "value")
SIGNED = ""  # the label of an entry whose polarity is the sign of its weight
# The weight cell of a title or header row. "NaN" is a missing weight.
_HEADING = re.compile(r"(?!(?i:nan?|inf|infinity|null)$)[^\d/#]*")
type WeightedLabel = tuple[str, float]
type LexiconMatch = tuple[int, int, WeightedLabel]


def parse_weights(data: Any, label: str | None, location: str) -> Iterator[Entry]:
    """Yield entries from `{word: weight}`, `{label: {word: weight}}` or `{label: [word, ...]}`."""
    if not isinstance(data, Mapping):
        yield from parse_entries(data, label, location)
        return
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from parse_weights(value, key, location)
        elif isinstance(value, int | float):
            yield Entry(
                key, label or SIGNED, location, _parse_weight(value, f"{location}, entry {key!r}")
            )
        else:
            yield from parse_entries({key: value}, label, location)


def read_weights(
    path: Path, label: str | None, column: Column, label_column: Column, weight_column: Column
) -> Iterator[Entry]:
    """Yield the entries of a file of weighted words, or else of a gazetteer's file."""
    if get_file_type(path) == "json":
        return parse_weights(read_json(path), label, str(path))
    if get_file_type(path) in ("jsonl", "ndjson"):
        return _read_weighted_records(path, label)
    if weight_column is None and label_column is None:
        name = column if isinstance(column, str) else find_entry_column(path)
        if name is not None:
            header_names = (other for other in WEIGHT_NAMES if find_header(path, [name, other]))
            weight_column = next(header_names, None)
            # Beside weights, a column such as "type" is more often a word's class than a label.
            label_column = find_label_column(path, name)
            if weight_column is not None and label_column != "label":
                label_column = None
        if weight_column is not None or label_column is not None:
            column = name
        elif not label:
            column, weight_column = 1, 2
    if weight_column is None:
        return read_entries(path, label, column, label_column)
    if column is None:
        column = (find_entry_column(path) or "word") if isinstance(weight_column, str) else 1
    columns = [column, weight_column, *filter(None, [label_column])]
    return validate_label_variants(_read_weighted_rows(path, label, columns))


def _read_weighted_records(path: Path, label: str | None) -> Iterator[Entry]:
    for line, record in read_json_lines(path):
        location = f"{path}, line {line}"
        fields = record if isinstance(record, Mapping) else {}
        weight = next((fields[name] for name in WEIGHT_NAMES if name in fields), None)
        if weight is None:
            yield parse_record(record, label, location)
        else:
            entry = parse_record(record, "signed", location)
            record_label = label or fields.get("label") or SIGNED
            yield Entry(entry.value, str(record_label), location, _parse_weight(weight, location))


def _read_weighted_rows(path: Path, label: str | None, columns: list[str | int]) -> Iterator[Entry]:
    if is_blank_file(path):
        return
    count, total, may_have_header = 0, 0.0, isinstance(columns[0], int)
    for location, (word, cell, *labels) in read_columns(path, columns):
        is_heading = may_have_header and not count and _HEADING.fullmatch(cell)
        if word and not is_heading:
            weight = _parse_weight(cell, location)
            # In a list of 1s and -1s, a real entry "Total" may equal the sum by chance.
            is_sum = count > 2 and abs(weight) not in (0, 1) and math.isclose(weight, total)
            if is_sum and word in ("Total", "TOTAL", "Sum", "SUM"):
                raise WeakError(f"{location}: this row is the sum of those above. Delete it.")
            count, total = count + 1, total + weight
            yield Entry(unescape_entry(word), label or "".join(labels), location, weight)
    if not count:
        raise WeakError(
            f"{path}: found no rows of a word and its weight. For a plain list, set `label`; for "
            f"a table, set `column` and `weight_column` or `label_column`."
        )


def _parse_weight(value: Any, location: str) -> float:
    try:
        weight = float(str(value).replace(",", ".").replace("−", "-"))
    except ValueError:
        weight = math.nan
    if not math.isfinite(weight):
        raise WeakError(f"{location}: the weight {value!r} is not a number.")
    return weight


@dataclass
class LexiconScorer:
    """Sums the weights of matches by label. The best label must lead by more than `margin`."""

    positive: str
    negative: str
    neutral: str | None
    margin: float
    center: float
    min_weight: float
    negation_window: int

    def __call__(self, hits: Iterable[LexiconMatch], negators: Sequence[int]) -> str | None:
        """Return the label for sorted `hits`. `negators` are the offsets of words such as "not"."""
        opposite = {self.positive: self.negative, self.negative: self.positive}
        totals: dict[str, float] = defaultdict(float)
        for start, group in groupby(hits, key=lambda hit: hit[0]):
            senses = [hit[2] for hit in group]
            before = bisect_left(negators, start)
            negated = before and start - negators[before - 1] <= self.negation_window
            for label, weight in senses:
                if label == SIGNED:
                    weight -= self.center
                    label, weight = self.positive if weight > 0 else self.negative, abs(weight)
                if weight >= self.min_weight and (not negated or label in opposite):
                    # An entry that is listed several times counts once, as the mean.
                    totals[opposite[label] if negated else label] += weight / len(senses)
        best, second, *_ = [*sorted(totals.values(), reverse=True), 0.0, 0.0]
        if best - second > self.margin + 1e-9:
            return max(totals, key=totals.__getitem__)
        return self.neutral
