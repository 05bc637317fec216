"""Labelled entries from files and from code: the phrases of a gazetteer, regexes, patterns."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import WeakError
from ..util.files import MissingRuleFileError, get_file_type, read_json, read_json_lines, read_lines
from ..util.tables import find_header, read_cells, read_table, unescape_formula
from .normalization import normalize_text

Column = str | int | None
Paths = str | Path | list[str] | dict[str, str | list[str]] | None
ENTRY_NAMES = (
    *("pattern", "text", "name", "entry", "phrase", "term", "word", "keyword", "regex"),
    *("patterns", "names", "entries", "phrases", "terms", "words", "keywords"),
)
LABEL_NAMES = ("label", "category", "class", "type", "tag")
TABLE_TYPES = ("csv", "tsv", "tab")
# A `#` that stands alone starts a comment, so "#metoo" and "C#" are entries.
_COMMENT_LINE = re.compile(r"\s*#+(\s|$)")
_COMMENT_AT_END = re.compile(r"\s#\s+\S")
# A header that is further down is more likely an entry, such as "name" in a list of words.
_MAX_TITLE_ROWS = 5


class Entry(NamedTuple):
    value: Any  # a string, a list of tokens, or a pattern for one of spaCy's matchers
    label: str
    location: str  # for error messages
    weight: float = 1.0


def get_labelled_paths(path: Paths, label: str | None) -> list[tuple[Path, str | None]]:
    """Expand a `path` setting (a file, a list, or either by label) to (path, label) pairs."""
    if isinstance(path, Mapping):
        return [file for key, value in path.items() for file in get_labelled_paths(value, key)]
    return [
        (Path(file), label) for file in ([path] if isinstance(path, str | Path) else path or [])
    ]


def parse_entries(
    data: Any, label: str | None = None, location: str = "The entries"
) -> Iterator[Entry]:
    """Yield entries from `{label: [entry, ...]}`, or from a list of entries or records."""
    if isinstance(data, Mapping):
        for key, values in data.items():
            label_location = f"{location}, label {key!r}"
            if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
                raise WeakError(
                    f'{label_location}: expected a list, as in {{"GPE": ["Oslo", "Lima"]}}.'
                )
            name = _validate_label(label or key, label_location)
            for value in values:
                yield Entry(value, name, label_location)
    elif isinstance(data, Iterable) and not isinstance(data, str):
        for position, record in enumerate(data, 1):
            yield parse_record(record, label, f"{location}, item {position}")
    else:
        raise WeakError(f'{location}: expected lists by label, as in {{"GPE": ["Oslo", "Lima"]}}.')


def read_entries(
    path: Path,
    label: str | None = None,
    column: Column = None,
    label_column: Column = None,
    *,
    regexes: bool = False,
) -> Iterator[Entry]:
    """Yield the entries of a file. `label` overrides the labels in the file.

    With `regexes`, entries are not unescaped and have no trailing comments.
    """
    if not path.exists():
        raise MissingRuleFileError(path)
    file_format = get_file_type(path)
    if file_format == "json":
        entries = parse_entries(read_json(path), label, str(path))
    elif file_format in ("jsonl", "ndjson"):
        records = read_json_lines(path)
        entries = (parse_record(item, label, f"{path}, line {line}") for line, item in records)
    elif file_format in TABLE_TYPES or column is not None:
        entries = validate_label_variants(
            _read_table_entries(path, label, column, label_column, regexes)
        )
    else:
        entries = _read_line_entries(path, label, regexes)
    yield from entries


def read_columns(path: Path, columns: Sequence[str | int]) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's location and its cells in `columns`: header names or 1-based numbers."""
    names = [column for column in columns if isinstance(column, str)]
    column_numbers = [column for column in columns if isinstance(column, int) and column > 0]
    if len(names) == len(columns):
        for line, row in read_table(path, names):
            if not _COMMENT_LINE.match(next(iter(row.values()))):
                yield f"{path}, line {line}", [row[name].strip() for name in names]
    elif len(column_numbers) == len(columns):
        for line, cells in read_cells(path):
            cells += [""] * (max(column_numbers) - len(cells))
            if not _COMMENT_LINE.match(cells[0]):
                yield (
                    f"{path}, line {line}",
                    [cells[column - 1].strip() for column in column_numbers],
                )
    else:
        raise WeakError(f"{path}: give all columns by name, or all by number from 1: {columns}.")


def find_entry_column(path: Path) -> str | None:
    """Return the entry column: one of `ENTRY_NAMES`, or else the only one besides "label"."""
    rows = (n for n, line in enumerate(read_lines(path), 1) if _has_content(line))
    max_header_line = max(islice(rows, _MAX_TITLE_ROWS + 1), default=0)
    lines = {name: header[0] for name in ENTRY_NAMES if (header := find_header(path, [name]))}
    if known_names := [name for name, line in lines.items() if line <= max_header_line]:
        return min(known_names, key=lines.__getitem__)
    if (header := find_header(path, ["label"])) and header[0] <= max_header_line:
        others = [name for name in header[2] if name.strip().lower() not in ("", "label")]
        return others[0].strip() if len(others) == 1 else None
    return None


def find_label_column(path: Path, column: str) -> str | None:
    """Return the first of `LABEL_NAMES` in the header that has `column`."""
    return next((name for name in LABEL_NAMES if find_header(path, [column, name])), None)


def unescape_entry(text: str) -> str:
    """Unescape `#`, and remove the NUL padding of fixed-width exports."""
    return text.rstrip("\0").replace("\\#", "#")


def validate_label_variants(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield `entries`, and raise if two labels differ only in case or a final period."""
    first_entries: dict[str, Entry] = {}
    labels: set[str] = set()
    for entry in entries:
        if entry.label not in labels:
            labels.add(entry.label)
            other = first_entries.setdefault(
                normalize_text(entry.label, False).rstrip(".\0"), entry
            )
            if other is not entry:
                raise WeakError(
                    f"{entry.location}: the label {entry.label!r} is spelt {other.label!r} in "
                    f"{other.location}. Spell them alike, or give them different names."
                )
        yield entry


def is_blank_file(path: Path) -> bool:
    """Return True if the file has only whitespace and comments."""
    return all(line.isspace() or _COMMENT_LINE.match(line) for line in read_lines(path))


def _has_content(line: str) -> bool:
    return bool(line.strip(' \t\n,;"')) and not _COMMENT_LINE.match(line)


def _read_table_entries(
    path: Path, label: str | None, column: Column, label_column: Column, regexes: bool
) -> Iterator[Entry]:
    if is_blank_file(path):
        return
    if column is None and (column := find_entry_column(path)) is None:
        raise WeakError(
            f"{path}: found no header row with a column such as 'text' or 'keyword'. Set "
            f"`column` to the name of the entries' column, or to 1 for the first with no header."
        )
    if label_column is None and not label:
        if isinstance(column, str):
            label_column = find_label_column(path, column) or "label"
        else:
            label_column = column + 1
    columns = [column] if label or label_column is None else [column, label_column]
    for location, cells in read_columns(path, columns):
        cells = list(map(unescape_formula, cells))
        if cells[0]:
            text = cells[0] if regexes else unescape_entry(cells[0])
            yield Entry(text, _validate_label(label or cells[1], location), location)


def _read_line_entries(path: Path, label: str | None, regexes: bool) -> Iterator[Entry]:
    for line_number, line in enumerate(read_lines(path), 1):
        if line.isspace() or _COMMENT_LINE.match(line):
            continue
        text = (line if regexes else unescape_entry(_COMMENT_AT_END.split(line)[0])).strip()
        location = f"{path}, line {line_number}"
        if "\t" in text:
            raise WeakError(f"{location}: a list has no tabs. To read a table, set `column`.")
        yield Entry(text, _validate_label(label, location), location)


def parse_record(record: Any, label: str | None, location: str) -> Entry:
    """Return the entry of a bare value, or of a mapping with one of `ENTRY_NAMES`."""
    if not isinstance(record, Mapping):
        return Entry(record, _validate_label(label, location), location)
    fields = {str(key).lower(): value for key, value in record.items()}
    for name in ENTRY_NAMES:
        if name in fields:
            return Entry(
                fields[name], _validate_label(label or fields.get("label"), location), location
            )
    raise WeakError(f'{location}: expected a record such as {{"label": "GPE", "pattern": "Oslo"}}.')


def _validate_label(label: Any, location: str) -> str:
    if not isinstance(label, str) or not label.strip():
        raise WeakError(f"{location}: the entry has no label. Give it one, or set `label` for all.")
    return unicodedata.normalize("NFC", label.strip())


def get_entry_text(entry: Entry) -> str:
    """Return the text of an entry that is a string or a list of tokens."""
    value = entry.value
    if isinstance(value, str):
        return value
    try:
        if isinstance(value, (list, tuple)):
            return " ".join(value)
    except TypeError:  # a token that is not a string
        pass
    raise WeakError(f"{entry.location}: {value!r} is neither a string nor a list of tokens.")
