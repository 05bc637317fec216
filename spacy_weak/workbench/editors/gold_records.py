"""Converts a text's gold to a JSON record in the plain format."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from spacy.tokens import Doc

from ...corpus.annotation import SPAN_FIELDS, RecordSchema, is_span_list, parse_spans
from ...corpus.formats.plain import CLOSED_KEY, GOLD_KEYS, TAG_KEYS
from ...corpus.writers import format_annotation, format_spans
from ...errors import WeakError
from ...tokens.gold import Gold
from ...tokens.votes import Vote
from ...util.intervals import expand_intervals, group_into_intervals

_ANNOTATION_KEYS = (*GOLD_KEYS, *TAG_KEYS, CLOSED_KEY, "answer")


def replace_spans(
    old: Gold, spans: Sequence[Vote], annotated_range: tuple[int, int], token_count: int
) -> Gold:
    """Set the entities and incorrect spans. Tokens outside `annotated_range` may stay missing."""
    for start, end, _ in spans:
        if not 0 <= start < end <= token_count:
            raise WeakError(
                f"Span ({start}, {end}) is out of range for a text of {token_count} tokens."
            )
    new = Gold.from_votes(spans, token_count)
    entities = new.spans or []
    missing = set(range(token_count)) if old.spans is None else expand_intervals(old.missing)
    # The tokens of a span that is deleted next to missing tokens become missing too.
    missing |= expand_intervals(
        x for x in old.spans or () if x[0] - 1 in missing or x[1] in missing
    )
    missing -= expand_intervals(
        [*entities, (annotated_range[0], min(annotated_range[1], token_count))]
    )
    incorrect = tuple(
        x for x in new.incorrect if x not in entities and not missing.isdisjoint(range(*x[:2]))
    )
    return replace(
        old, spans=entities, missing=tuple(group_into_intervals(missing)), incorrect=incorrect
    )


def to_record(doc: Doc, gold: Gold, schema: RecordSchema, old: Mapping[str, Any]) -> dict[str, Any]:
    """Return the record `old` with its annotation replaced by `gold`."""
    annotation_keys = {
        key.casefold() for key in (*_ANNOTATION_KEYS, *schema.control_keys, schema.label_key) if key
    }
    metadata = doc.user_data.get("meta", {})
    record = {
        key: x for key, x in old.items() if key.casefold() not in annotation_keys or key in metadata
    }
    record.pop("annotation_id", None)  # with it, the record would be read as Label Studio's
    record[schema.text_key] = doc.text
    annotation = format_annotation(doc, gold, schema.offsets)
    span_lists = [value for key, value in old.items() if key not in record]
    _copy_span_fields(doc, span_lists, annotation.get("spans", []), schema)
    if not gold.missing:
        annotation.pop("uncertain", None)
    if gold.spans is not None and schema.label_key:
        record[schema.label_key] = format_spans(doc, gold.to_votes(len(doc)), schema.offsets)
        _copy_span_fields(doc, span_lists, record[schema.label_key], schema)
    if gold.is_exhaustive and list(gold.cats.values()) == [1]:
        del annotation["cats"], annotation[CLOSED_KEY]
        record[schema.label_key or "label"] = next(iter(gold.cats))
    elif gold.has_classes and schema.label_key:
        record[schema.label_key] = dict(gold.cats)
    return record if schema.label_key else record | annotation  # the reader ignores other keys


def _copy_span_fields(
    doc: Doc, old_values: Iterable[Any], spans: list[dict[str, Any]], schema: RecordSchema
) -> None:
    """Copy fields such as `kb_id` to `spans`, from the old spans with the same bounds."""
    fields_by_bounds: dict[Any, dict[tuple[str, ...], dict[str, Any]]] = {}
    for value in old_values:
        for item in value if is_span_list(value, sys.maxsize) else ():
            (raw_span,) = parse_spans("spans", [item])
            if not (isinstance(item, dict) and (bounds := raw_span.offsets)):
                continue
            # The reader expands a span that cuts a token.
            if not schema.offsets and (span := doc.char_span(*bounds, alignment_mode="expand")):
                bounds = span.start_char, span.end_char
            fields = {key: x for key, x in item.items() if key not in SPAN_FIELDS}
            fields_by_bounds.setdefault(bounds, {})[raw_span.labels] = fields
    for new_span in spans:
        fields_by_labels = fields_by_bounds.get((new_span["start"], new_span["end"]), {})
        relabelled = next(iter(fields_by_labels.values()), {})
        new_span |= fields_by_labels.get((new_span["label"],), relabelled)
