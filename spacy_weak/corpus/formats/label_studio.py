"""Label Studio's exports: tasks (JSON), and rows with one key for each control (JSON-MIN, CSV)."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ...errors import WeakError
from ..annotation import (
    Annotation,
    RecordFields,
    RecordSchema,
    decode_cell,
    is_empty_value,
    make_value_error,
    parse_spans,
    parse_value,
)
from . import plain

_ANNOTATION_KEYS = ("annotations", "completions")
_RESULT_KEYS = (*_ANNOTATION_KEYS, "predictions")
_METADATA_CONTROLS = ("textarea", "rating", "number", "datetime")
_ROW_KEYS = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
# A row has the same plain string for one choice, a TextArea and an imported column.
_CHOICES_NAME = re.compile(r"choice|label|class|sentiment|intent|^(topic|mood|gold)s?$", re.I)
_METADATA_NAME = re.compile(
    r"comment|note|remark|reason|explanation|feedback|^_data_"
    r"|(^|_)(source|url|title|author|date|file|filename|id)$",
    re.I,
)
# What an export has in place of the text if the Text tag has valueType="url".
_FILE_REFERENCE = re.compile(
    r"(/?(data/)?upload/\d+/|/data/(upload/|local-files/\?d=)|/storage-data/|/tasks/\d+/\w+/\?"
    r"|(s3|gs|azure-blob)://).+|https?://\S+\.(txt|text|md)(\?\S*)?"
)


def is_record(fields: RecordFields, schema: RecordSchema) -> bool:
    """Return True if `fields` is a task or a row of Label Studio."""
    return _is_row(fields) or _is_task(fields) or _has_nested_data(fields, schema)


def list_marker_keys(fields: RecordFields) -> list[str]:
    """Return the keys by which `pop_annotation` recognizes a task or a row."""
    row_keys = ["annotation_id"] if _is_row(fields) else []
    return [*row_keys, *(key for key in _RESULT_KEYS if _get_entries(fields, [key]))]


def detect_controls(records: Iterable[RecordFields], schema: RecordSchema) -> RecordSchema:
    """Add the file's controls to `schema`. A record omits those that its annotator left empty."""
    columns = defaultdict(list)  # the non-blank values of annotated rows
    imported_keys, output_keys, row_count = set(), set(), 0
    has_span_control = False
    for fields in records:
        if not _is_row(fields):
            has_span_control = has_span_control or _has_span_result(fields, schema)
            continue
        row = plain.normalize_keys(fields, schema)
        filled = [x for x in row if x not in (*_ROW_KEYS, "meta") and not is_empty_value(row[x])]
        if is_empty_value(row["annotation_id"]):
            imported_keys.update(filled)
            continue
        row_count += 1
        for key in filled:
            if key not in ("id", "votes", schema.text_key):
                columns[key].append(decode_cell(row[key]))
        # JSON-MIN has the imported data, the id, and then the controls. CSV sorts its columns.
        if not schema.is_table and "id" in filled:
            index = filled.index("id")
            if schema.text_key in filled[:index]:
                imported_keys.update(filled[:index])
                output_keys.update(filled[index:])
    keys = [schema.label_key] if schema.label_key else []
    keys = keys or _select_controls(columns, imported_keys, output_keys, row_count)
    has_span_control |= any(_has_key(value, "start") for key in keys for value in columns[key])
    return schema._replace(control_keys=tuple(keys), has_span_control=has_span_control)


def _select_controls(
    columns: dict[str, list[Any]], imported_keys: set[str], output_keys: set[str], row_count: int
) -> list[str]:
    controls, candidates = [], []
    for key, cells in columns.items():
        if any(_has_key(x, name) for x in cells for name in ("start", "choices", "taxonomy")):
            controls.append(key)
        elif all(isinstance(cell, str) for cell in cells):
            candidates.append(key)
    # A control overwrites an imported key of the same name, and keeps its position.
    overwritten = [key for key in candidates if key in imported_keys and key in plain.GOLD_KEYS]
    candidates = [key for key in candidates if key not in imported_keys]
    categorical = [x for x in candidates if len(columns[x]) == row_count >= 2 * len({*columns[x]})]
    candidates = [key for key in candidates if not _METADATA_NAME.search(key)]
    if not candidates and (controls or overwritten or not categorical):
        return controls or overwritten
    if len(candidates) == 1:
        (key,) = candidates
        if controls:
            is_choice = key in categorical and key in output_keys
        else:
            is_choice = key in categorical or all(" " not in cell for cell in columns[key])
        if is_choice or _CHOICES_NAME.search(key):
            return [*controls, key]
    candidates = candidates or categorical
    raise WeakError(
        f"{', '.join(map(repr, candidates))} may hold Label Studio's choices, a TextArea or "
        f"imported data. Name the gold's key with --label-key, one of {controls + candidates}, "
        f"or export as JSON."
    )


def normalize_record(fields: RecordFields, schema: RecordSchema) -> RecordFields:
    """Move the keys of a task's "data" to the top level."""
    if _has_nested_data(fields, schema):
        data = plain.normalize_keys(fields["data"], schema)
        results = {key: fields[key] for key in ("meta", *_RESULT_KEYS) if key in fields}
        is_exported = any(key in fields for key in _ANNOTATION_KEYS)
        fields = {"id": fields.get("id"), **data, **results, "_exported": is_exported or None}
    text = fields.get(schema.text_key, fields.get("text"))
    if isinstance(text, str) and _FILE_REFERENCE.fullmatch(text):
        raise WeakError(
            f"the export lacks the texts: {text!r:.100} refers to a file. Replace each reference "
            f"with the content of its file."
        )
    return fields


def pop_annotation(fields: RecordFields, schema: RecordSchema) -> Annotation:
    """Remove the gold and the predictions from `fields` and return them."""
    if _is_task(fields):
        fields.pop("_exported", None)
        return _pop_task(fields, schema)
    if not _is_row(fields):  # a task in the import format, or a record of the workbench
        return plain.pop_annotation(fields, schema)
    annotation = Annotation()
    if is_empty_value(fields["annotation_id"]):
        return annotation
    for key in schema.control_keys:
        if not is_empty_value(value := decode_cell(fields.pop(key, None))):
            parse_value(key, value, schema, annotation)
    return _fill_empty_controls(annotation, schema)


def _pop_task(fields: RecordFields, schema: RecordSchema) -> Annotation:
    """Read the ground truth, else the last annotation, as gold, and predictions as votes."""
    try:
        entries = [entry for key in _ANNOTATION_KEYS for entry in fields.pop(key, None) or ()]
        entries = [x for x in entries if not (x.get("was_cancelled") or x.get("skipped"))]
        entries = [entry for entry in entries if entry.get("ground_truth")] or entries
        gold = _parse_results(entries[-1]["result"], schema, fields) if entries else Annotation()
        for entry in fields.pop("predictions", None) or ():
            if isinstance(entry, dict):  # an export may list only their ids
                source = str(entry.get("model_version") or "predictions")
                gold.votes[source] = _parse_results(entry["result"], schema, {})
    except (AttributeError, KeyError, TypeError) as error:
        raise WeakError(
            f"'annotations' or 'predictions' is not as Label Studio exports it ({error!r}). "
            f"`--label-key none` reads only the texts."
        ) from None
    return gold


def _parse_results(results: list[Any], schema: RecordSchema, metadata: RecordFields) -> Annotation:
    annotation, metadata_results = Annotation(), []
    for result in results:
        control, value, name = result.get("type"), result.get("value", {}), _get_name(result)
        if control == "relation" or not _is_selected(result, schema):
            metadata.setdefault("other_results", []).append(result)
        elif control in _METADATA_CONTROLS:
            metadata_results.append((name, value))
            metadata.setdefault("other_results", []).append(result)
        elif control in ("labels", None) and "labels" in value:
            annotation.add_spans(parse_spans(name, [value]))
        elif control in ("choices", None) and list(value) == ["choices"]:
            parse_value(name, value, schema, annotation)
        else:
            actual = "choices for a region" if "choices" in value else f"the control {control!r}"
            raise make_value_error(name, value, f"only Labels and Choices are read, not {actual}.")
    if metadata_results and annotation.is_empty and not schema.has_span_control:
        raise make_value_error(*metadata_results[0], "only Labels and Choices are read.")
    return _fill_empty_controls(annotation, schema)


def _fill_empty_controls(annotation: Annotation, schema: RecordSchema) -> Annotation:
    if annotation.is_empty:
        return Annotation([], is_exhaustive=True)
    if schema.has_span_control:
        annotation.add_spans([])
    return annotation


def _get_name(result: RecordFields) -> str:
    return str(result.get("from_name") or result.get("type") or "result")


def _is_selected(result: RecordFields, schema: RecordSchema) -> bool:
    return not schema.label_key or schema.label_key.casefold() == _get_name(result).casefold()


def _get_entries(fields: RecordFields, keys: Iterable[str]) -> list[RecordFields]:
    lists = (fields[key] for key in keys if isinstance(fields.get(key), list))
    return [x for entries in lists for x in entries if isinstance(x, dict) and "result" in x]


def _has_span_result(fields: RecordFields, schema: RecordSchema) -> bool:
    results = (entry["result"] for entry in _get_entries(fields, _ANNOTATION_KEYS))
    return any(
        isinstance(x, dict) and x.get("type") == "labels" and _is_selected(x, schema)
        for items in results
        if isinstance(items, list)
        for x in items
    )


def _is_task(fields: RecordFields) -> bool:
    return bool(fields.get("_exported") or _get_entries(fields, _RESULT_KEYS))


def _has_nested_data(fields: RecordFields, schema: RecordSchema) -> bool:
    return isinstance(fields.get("data"), dict) and schema.text_key not in fields


def _is_row(fields: RecordFields) -> bool:
    return "annotation_id" in fields and ("annotator" in fields or "lead_time" in fields)


def _has_key(value: Any, key: str) -> bool:
    """Return True if `value`, or its first item, is an object with `key`."""
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and key in first
