"""CSV and TSV files, and the CSV files that `apply` writes."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from ...util.files import Location, open_file
from ...util.tables import TableRecord, escape_formula, find_header, read_table, unescape_formula
from ..annotation import RecordFields, RecordSchema, is_structure, make_value_error
from .doccano import CLASS_SEPARATOR
from .plain import LABEL_KEYS

_OTHER_SEPARATORS = re.compile(r"[|;]|,(?=[^\s\d])")
_NEGATIVE_NUMBER = re.compile(r"-[1-9][0-9]*|-[0-9]+\.[0-9]+")
# The number of each row's record. It also marks a file whose formulas are escaped.
_RECORD_COLUMN = "weak_record"
_SPAN_PREFIX = "spans."
_SPAN_COLUMNS = tuple(_SPAN_PREFIX + key for key in ("start", "end", "text", "label", "score"))


def read_csv(
    path: Path, encoding: str | None, schema: RecordSchema, keep_whitespace: bool = False
) -> Iterator[tuple[Location, RecordFields]]:
    """Yield each row as a record of strings."""
    text_key = schema.text_key
    if schema.text_key_optional and not find_header(path, [text_key], encoding):
        text_key = "text" if find_header(path, ["text"], encoding) else text_key
    known_keys = ["id", *LABEL_KEYS, *filter(None, [schema.label_key])]
    hint = "Name the text's column with --text-key."
    rows = read_table(path, [text_key], known_keys, encoding, hint)
    if find_header(path, [_RECORD_COLUMN, text_key], encoding):
        yield from ((Location(path, line), fields) for line, fields in _merge_rows(rows, schema))
        return
    for line, row in rows:
        fields = row if keep_whitespace else {name: cell.strip() for name, cell in row.items()}
        if any(is_structure(cell) for name, cell in fields.items() if name != text_key):
            fields[text_key] = row[text_key]  # offsets also count its leading whitespace
        yield Location(path, line), fields


def _merge_rows(rows: Iterable[TableRecord], schema: RecordSchema) -> Iterator[TableRecord]:
    """Invert `write_csv`: unescape the cells, and merge the consecutive rows of one record."""
    unescaped = (
        (line, {unescape_formula(name): unescape_formula(cell) for name, cell in row.items()})
        for line, row in rows
    )
    # The key has all other cells too, in case files were concatenated or edited.
    for fields, group in groupby(unescaped, key=lambda item: _split_span_cells(item[1])[0]):
        lines, record_rows = zip(*group, strict=True)
        fields = {name: cell for name, cell in fields.items() if name != _RECORD_COLUMN}
        if _SPAN_COLUMNS[0] in record_rows[0]:
            spans = (_split_span_cells(row)[1] for row in record_rows)
            fields["spans"] = _format_json([span for span in spans if any(span.values())])
        label = fields.get("label", "")
        is_ambiguous = _OTHER_SEPARATORS.search(label) or CLASS_SEPARATOR.search(label)
        if is_ambiguous and not is_structure(label) and not schema.label_key:
            fields["label"] = _format_json([label])  # it is one class, even if it is "a|b"
        yield lines[0], fields


def _split_span_cells(row: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the cells of the record, and those of the span by their keys in a span's object."""
    span = {x.removeprefix(_SPAN_PREFIX): row[x] for x in row if x.startswith(_SPAN_PREFIX)}
    return {x: row[x] for x in row if not x.startswith(_SPAN_PREFIX)}, span


def is_reserved_column(name: str) -> bool:
    """Return True if `write_csv` may add a column called `name`."""
    return name == _RECORD_COLUMN or name.startswith(_SPAN_PREFIX)


def write_csv(
    read_records: Callable[[], Iterable[RecordFields]], path: Path, *, span_rows: bool
) -> None:
    """Write a row for each record, or with `span_rows` for each of its "spans". A record without
    spans has one row. `read_records` is called twice: for the header, and for the rows."""

    def iter_rows() -> Iterator[RecordFields]:
        for number, record in enumerate(read_records(), 1):
            spans = record.pop("spans") if span_rows else None
            for span in spans or [{}]:
                span_cells = {_SPAN_PREFIX + key: value for key, value in span.items()}
                yield {_RECORD_COLUMN: number, **record, **span_cells}

    keys = dict.fromkeys(key for row in iter_rows() for key in row) or [_RECORD_COLUMN, "text"]
    span_keys = [*_SPAN_COLUMNS, *(key for key in keys if key.startswith(_SPAN_PREFIX))]
    columns = [key for key in keys if not key.startswith(_SPAN_PREFIX)]
    columns += dict.fromkeys(span_keys if span_rows else ())
    # Excel needs the BOM to read UTF-8.
    with open_file(path, "wt", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        # All text is quoted, since a spreadsheet may also split at a semicolon or a tab.
        writer = csv.writer(file, quoting=csv.QUOTE_STRINGS)
        file.write(f"{_RECORD_COLUMN},")  # a quote after the BOM would confuse other parsers
        writer.writerow(map(_format_cell, columns[1:]))
        writer.writerows([_format_cell(row.get(key)) for key in columns] for row in iter_rows())


def _format_cell(value: Any) -> Any:
    if isinstance(value, str):
        return value if _NEGATIVE_NUMBER.fullmatch(value) else escape_formula(value)
    return _format_json(value) if isinstance(value, bool | list | dict) else value


def _format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def validate_class_cells(fields: RecordFields, schema: RecordSchema) -> None:
    """Raise for a cell such as a|b, which may be one class or two."""
    for key in filter(fields.__contains__, LABEL_KEYS):
        cell = fields[key]
        if key != schema.text_key and _OTHER_SEPARATORS.search(cell) and not is_structure(cell):
            problem = (
                f'this may be one class or several. Write several as ["A", "B"]; '
                f"`--label-key {key}` reads each cell as one."
            )
            raise make_value_error(key, cell, problem)


def validate_joined_classes(rows: Sequence[RecordFields]) -> None:
    """Raise for a#b if a and b are also classes: some doccano releases write no "Comments"."""
    cells = {row.get("label", "") for row in rows}
    for cell in sorted(cells):
        if len(names := CLASS_SEPARATOR.split(cell)) > 1 and cells.issuperset(names):
            problem = (
                "this may be one class or several. Pass `--tool doccano` for several, or "
                "`--tool plain` for one."
            )
            raise make_value_error("label", cell, problem)
