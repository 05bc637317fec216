"""doccano's exports: plain records, except for empty labels and the "#" in a CSV cell."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from ...errors import WeakError
from ..annotation import Annotation, RecordFields, RecordSchema, is_structure
from . import plain

EMPTY_LABELS = ("negative", "missing")
CLASS_SEPARATOR = re.compile(r"(?<=\S)#(?=\w)")  # "C#" and "issue #5" are one name each
_KEYS = ("label", "labels", "entities", "cats", "annotations")


def is_record(fields: RecordFields, schema: RecordSchema) -> bool:
    """Return True if `fields` has keys that only doccano writes."""
    has_doccano_key = (
        "Comments" in fields or "annotation_approver" in fields or schema.text_key == "data"
    )
    return ("id" in fields and has_doccano_key) or _has_text_in_data(fields, schema)


def validate_empty_labels(
    path: Path, records: Iterable[RecordFields], schema: RecordSchema
) -> None:
    """Raise if most records have empty labels, and warn if some do. By default, doccano also
    exports the examples that nobody annotated."""
    are_empty = [_has_empty_labels(fields, schema) for fields in records]
    message = (
        f"{sum(are_empty):,} of {len(are_empty):,} doccano records have an empty list of labels, "
        f"which is ambiguous. Pass `--empty-labels missing` if they were never annotated, or "
        f"`--empty-labels negative` if they have no entity or class."
    )
    if 2 * sum(are_empty) > len(are_empty):
        raise WeakError(message)
    if any(are_empty):
        warnings.warn(f"{path}: {message} They are read as negative.", stacklevel=2)


def normalize_record(fields: RecordFields, schema: RecordSchema) -> RecordFields:
    """Rename "data", which is the text's key in some releases."""
    if _has_text_in_data(fields, schema):
        fields[schema.text_key] = fields.pop("data")
    return fields


def pop_annotation(fields: RecordFields, schema: RecordSchema) -> Annotation:
    """Remove the gold from `fields` and return it, applying `schema.empty_labels`."""
    is_missing = schema.empty_labels == "missing" and _has_empty_labels(fields, schema)
    for key in ([schema.label_key] if schema.label_key else _KEYS) if schema.is_table else ():
        if key != schema.text_key and fields.get(key) and not is_structure(fields[key]):
            names = CLASS_SEPARATOR.split(fields[key])
            fields[key] = names if names == sorted(names) else fields[key]  # doccano sorts them
    annotation = plain.pop_annotation(fields, schema)
    return Annotation() if is_missing else annotation


def _has_text_in_data(fields: RecordFields, schema: RecordSchema) -> bool:
    lacks_text = fields.get("text") is None and fields.get(schema.text_key) is None
    is_default_key = schema.text_key == "text" or schema.text_key_optional
    return lacks_text and is_default_key and isinstance(fields.get("data"), str)


def _has_empty_labels(fields: RecordFields, schema: RecordSchema) -> bool:
    labels = [fields[key] for key in (*_KEYS, schema.label_key) if key and key in fields]
    # The workbench writes "spans".
    return [] in labels and not any(labels) and "spans" not in fields
