"""Detect the annotation tool that wrote a file, and dispatch its records to that tool's reader."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

from ..errors import WeakError
from ..util.files import Location, add_location
from .annotation import (
    NO_LABELS,
    Annotation,
    RecordFields,
    RecordSchema,
    decode_cell,
    is_number_list,
    parse_integer,
    parse_tags,
)
from .formats import csv, doccano, gliner, label_studio, plain, prodigy


class ToolReader(Protocol):
    """A module of `formats`. It also reads plain records, which the workbench adds to any file."""

    def is_record(self, fields: RecordFields, schema: RecordSchema) -> bool: ...
    def normalize_record(self, fields: RecordFields, schema: RecordSchema) -> RecordFields: ...
    def pop_annotation(self, fields: RecordFields, schema: RecordSchema) -> Annotation: ...


_READERS: dict[str | None, ToolReader] = {
    "label-studio": label_studio,
    "doccano": doccano,
    "gliner": gliner,
}
TOOLS = ("plain", *filter(None, _READERS))
_SAMPLE_SIZE = 1_000  # records

type Rows = Iterator[tuple[Location, Any]]


def detect_schema(path: Path, rows: Rows, schema: RecordSchema) -> tuple[RecordSchema, Rows]:
    """Complete `schema` from the first rows, or from all if the tool needs them. Return it with
    an iterator that replaces `rows`."""
    buffer = list(islice(rows, _SAMPLE_SIZE))
    sample = [data for _, data in buffer if isinstance(data, dict)]
    if schema.text_key_optional and sample and not any(_has_text(x, schema) for x in sample):
        default_schema = schema._replace(text_key="text")
        schema = default_schema if any(_has_text(x, default_schema) for x in sample) else schema
    tool = schema.tool or _detect_tool(sample, schema)
    schema = schema._replace(tool=tool, has_class_indices=_has_class_indices(sample, schema))
    if schema.label_key == NO_LABELS:
        return schema, chain(buffer, rows)
    if tool in ("label-studio", "doccano"):
        buffer += rows
    records = [data for _, data in buffer if isinstance(data, dict)]
    try:
        if tool == "label-studio":
            schema = label_studio.detect_controls(records, schema)
        elif tool == "doccano" and not schema.empty_labels:
            doccano.validate_empty_labels(path, records, schema)
        elif not tool and schema.is_table and not schema.label_key:
            csv.validate_joined_classes(records)
    except WeakError as error:
        raise add_location(error, buffer[0][0] if len(buffer) == 1 else Location(path)) from None
    return schema, chain(buffer, rows)


def normalize_record(data: RecordFields, schema: RecordSchema) -> RecordFields:
    """Return a copy of `data` that has its text, if any, under `schema.text_key`."""
    fields = plain.normalize_keys(data, schema)
    if schema.tool in _READERS:
        fields = _READERS[schema.tool].normalize_record(fields, schema)
    if schema.text_key_optional and schema.text_key not in fields and "text" in fields:
        fields[schema.text_key] = fields.pop("text")
    return fields


def pop_annotation(fields: RecordFields, schema: RecordSchema) -> Annotation:
    """Remove the gold and the votes from `fields`. An "answer" may occur in any file, since
    `suggest` writes Prodigy's tasks."""
    if schema.label_key == NO_LABELS:
        return Annotation()
    votes, reader = plain.pop_votes(fields, schema), _READERS.get(schema.tool)
    if schema.is_table and not schema.label_key and schema.tool != "label-studio":
        csv.validate_class_cells(fields, schema)
    is_tool_record = reader is not None and reader.is_record(fields, schema)
    if schema.tool != "plain" and not is_tool_record and prodigy.has_answer(fields):
        annotation = prodigy.pop_annotation(fields, schema)
    else:
        annotation = (reader or plain).pop_annotation(fields, schema)
    annotation.votes |= votes
    return annotation


def list_annotation_keys(fields: RecordFields, label_key: str | None = None) -> list[str]:
    """Return the keys that hold gold or determine how it is read. No value is validated."""
    keys, has_words = [], not fields.keys().isdisjoint(plain.WORD_KEYS)
    for key, value in fields.items():
        name = key.strip().casefold()
        if name in plain.GOLD_KEYS:
            is_annotation = not plain.is_metadata(name, value)
        elif name in plain.TAG_KEYS:
            is_annotation = bool(parse_tags(decode_cell(value))) or has_words
        elif name == "answer":
            is_annotation = prodigy.has_answer({name: value})
        else:
            is_annotation = name in (plain.CLOSED_KEY, label_key and label_key.casefold())
        if is_annotation:
            keys.append(key)
    return keys + label_studio.list_marker_keys(fields)


def _detect_tool(sample: list[RecordFields], schema: RecordSchema) -> str | None:
    tools = (
        name
        for name, reader in _READERS.items()
        if any(reader.is_record(x, schema) for x in sample)
    )
    return next(tools, "doccano" if schema.empty_labels and not schema.is_table else None)


def _has_text(fields: RecordFields, schema: RecordSchema) -> bool:
    nested = fields["data"] if isinstance(fields.get("data"), dict) else {}
    return schema.text_key in plain.normalize_keys(fields | nested, schema)


def _has_class_indices(sample: list[RecordFields], schema: RecordSchema) -> bool:
    """Return True if the lists of numbers hold integers, and can't all be one-hot vectors."""
    keys = {
        key.casefold() for key in (*plain.LABEL_KEYS, *plain.CLASS_KEYS, schema.label_key or "")
    }
    cells = (decode_cell(x) for row in sample for key, x in row.items() if key.casefold() in keys)
    lists = [cell for cell in cells if cell and is_number_list(cell)]
    numbers = {parse_integer(number) for cell in lists for number in cell}
    are_integers = all(isinstance(number, int) for number in numbers)
    return are_integers and (not numbers <= {0, 1} or len({*map(len, lists)}) > 1)
