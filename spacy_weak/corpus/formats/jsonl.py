"""JSON Lines and JSON files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...util.files import Location, MultipleJsonValuesError, read_json, read_json_lines
from . import wrench


def read_jsonl(path: Path, encoding: str | None) -> Iterator[tuple[Location, Any]]:
    """Yield the record on each non-blank line."""
    return ((Location(path, line), data) for line, data in read_json_lines(path, encoding))


def read_json_file(path: Path, encoding: str | None) -> Iterator[tuple[Location, Any]]:
    """Read a list of records, a WRENCH split, or JSON Lines, which many tools name .json."""
    try:
        data = read_json(path, encoding)
    except MultipleJsonValuesError:
        return read_jsonl(path, encoding)
    if wrench.is_split(data):
        return wrench.read_split(path, data)
    records = enumerate(data if isinstance(data, list) else [data], 1)
    return ((Location(path, item=f"record {index}"), record) for index, record in records)
