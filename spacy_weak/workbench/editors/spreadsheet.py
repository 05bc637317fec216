"""Converts class labels to and from CSV, for annotation in a spreadsheet.

The `key` cell records the text hash, the split, and a hash each of the exported `label` and
`suggested` cells. An import can therefore tell an edited row from one that is only outdated.
"""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import WeakError, format_suggestion
from ...runs.project import Split
from ...util.cache import hash_values
from ...util.files import EncodingError
from ...util.tables import escape_formula, read_table, unescape_formula

_NO_CLASS, _SEPARATOR = "(none)", "|"
_HASH_LENGTH = 8
# The prefix keeps a spreadsheet from parsing a key such as 12e45 as a number.
_KEY_CELL = re.compile(r"k?(\w*)(?:-(train|dev)-(\w+)-(\w+))?")


class ExportedRow(NamedTuple):
    key: str
    text: str
    classes: Sequence[str] | None  # None if it is not labelled yet
    suggested: Sequence[str]


class ImportedRow(NamedTuple):
    """A row of a CSV file. `split` and `label_hash` are None unless its `key` cell has them."""

    line: int
    key: str
    text: str
    classes: list[str] | None  # None if the cell is empty or not edited
    is_edited: bool
    split: Split | None
    label_hash: str | None

    def is_outdated(self, current_classes: Sequence[str] | None) -> bool:
        """Return True if the row was exported with other classes than `current_classes`."""
        return self.label_hash not in (None, _hash_cell(_format_classes(current_classes)))


def _format_classes(classes: Sequence[str] | None) -> str:
    return "" if classes is None else _SEPARATOR.join(classes) or _NO_CLASS


def _hash_cell(cell: str) -> str:
    """Hash a cell's labels, whatever their order and letter case."""
    names = sorted(name.strip().casefold() for name in cell.split(_SEPARATOR))
    return hash_values(names)[:_HASH_LENGTH]


def format_spreadsheet(rows: Iterable[ExportedRow], split: Split) -> str:
    """Return CSV text with the columns text, label, suggested and key."""
    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
    writer.writerow(["text", "label", "suggested", "key"])
    for row in rows:
        label, suggested = _format_classes(row.classes), _SEPARATOR.join(row.suggested)
        key = f"k{row.key}-{split}-{_hash_cell(label)}-{_hash_cell(suggested)}"
        writer.writerow(escape_formula(x) for x in (row.text, label, suggested, key))
    return "\ufeff" + stream.getvalue()  # Excel needs the BOM to read UTF-8


def parse_spreadsheet(
    content: bytes, name: str, labels: Sequence[str], is_multilabel: bool
) -> list[ImportedRow]:
    """Return the rows that have a text. `name` is the file name for error messages."""
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "labels.csv")).write_bytes(content)
        try:
            for line, cells in read_table(path, ["text", "label"], ["suggested", "key"]):
                cells = {column: unescape_formula(x) for column, x in cells.items()}
                if cells["text"].strip() or cells.get("key", "").strip():
                    rows.append(_parse_row(name, line, cells, labels, is_multilabel))
        except EncodingError:
            raise WeakError(
                f'{name} is not UTF-8 text. Save it as "CSV UTF-8" in Excel, or as "Text CSV" '
                f"with the character set UTF-8 in LibreOffice."
            ) from None
        except WeakError as error:
            raise WeakError(str(error).replace(str(path), name)) from None
    return rows


def _parse_row(
    name: str, line: int, cells: Mapping[str, str], labels: Sequence[str], is_multilabel: bool
) -> ImportedRow:
    location, label = f"{name}, line {line}", cells["label"].strip()
    match = _KEY_CELL.fullmatch(cells.get("key", "").strip())
    key, split_name, label_hash, suggested_hash = match.groups() if match else ("", *[None] * 3)
    is_edited = _hash_cell(label) != (label_hash or _hash_cell(""))
    suggested = cells.get("suggested", "").strip()
    if not is_edited and suggested and suggested_hash not in (None, _hash_cell(suggested)):
        raise WeakError(
            f"{location}: `suggested` was edited, but only `label` is imported. "
            f"Move {suggested!r} to the column `label`."
        )
    classes = None
    if label and is_edited:
        classes = _parse_classes(location, label, labels)
        if len(classes) != 1 and not is_multilabel:
            raise WeakError(f"{location}: a text has one label here, not {label!r}.")
    splits: dict[str | None, Split] = {"train": "train", "dev": "dev"}
    split = splits.get(split_name)
    return ImportedRow(line, key or "", cells["text"], classes, is_edited, split, label_hash)


def _parse_classes(location: str, cell: str, labels: Sequence[str]) -> list[str]:
    labels_by_name = {label.casefold(): label for label in labels} | {x: x for x in labels}
    names = [cell] if cell in labels_by_name else map(str.strip, cell.split(_SEPARATOR))
    classes = set()
    for name in [] if cell == _NO_CLASS else names:
        if not (known := labels_by_name.get(name) or labels_by_name.get(name.casefold())):
            raise WeakError(f"{location}: {name!r} is no label. {format_suggestion(name, labels)}")
        classes.add(known)
    return sorted(classes)
