"""Plain records: the keys that hold annotation if no annotation tool wrote the record."""

from functools import cache
from typing import Any

from ...errors import WeakError
from ...tokens.gold import GOLD_GROUP, INCORRECT_GROUP
from ...tokens.labels import MISSING_LABEL, OUTSIDE, VETO, is_tag
from ..annotation import (
    BARE_TAGS,
    SPAN_KEYS,
    Annotation,
    RecordFields,
    RecordSchema,
    decode_cell,
    is_empty_value,
    is_number_list,
    is_span_list,
    make_value_error,
    parse_spans,
    parse_tags,
    parse_value,
)

CLASS_KEYS = ("cats", "accept")
LABEL_KEYS = ("label", "labels", "gold")  # spans, classes or tags
TAG_KEYS = ("tags", "ner_tags")
WORD_KEYS = ("words", "tokens")
CLOSED_KEY = "cats_complete"
INPUT_PREFIX = "input_"  # of the keys to which `apply` moves its input's annotation
GOLD_KEYS = (*SPAN_KEYS, *CLASS_KEYS, *LABEL_KEYS, "ner_tags", "uncertain", INCORRECT_GROUP)
_KNOWN_KEYS = (*GOLD_KEYS, *WORD_KEYS, "tags", "id", "meta", "votes", "answer")
# Social networks call a post's links and hashtags its "entities".
_POST_KEYS = frozenset(("hashtags", "urls", "user_mentions", "mentions", "symbols", "media"))


def normalize_keys(fields: RecordFields, schema: RecordSchema) -> RecordFields:
    """Return a copy of `fields` with the known keys in their canonical letter case."""
    canonical_keys = _get_canonical_keys(schema.text_key, schema.label_key)
    normalized = {}
    for key, value in fields.items():
        canonical = canonical_keys.get(key.strip().casefold(), key)
        normalized[key if canonical in fields else canonical] = value
    return normalized


@cache
def _get_canonical_keys(*user_keys: str | None) -> dict[str, str]:
    return {key.casefold(): key for key in (*_KNOWN_KEYS, *user_keys) if key}


def pop_annotation(fields: RecordFields, schema: RecordSchema) -> Annotation:
    """Remove the gold from `fields` and return it. The remaining keys are metadata."""
    annotation, words = Annotation(), get_words(fields, schema)
    keys = [schema.label_key] if schema.label_key else [*SPAN_KEYS, *CLASS_KEYS, *LABEL_KEYS]
    first_by_task: dict[str, tuple[str, set[Any]]] = {}
    keys = list(filter(fields.__contains__, keys))
    for key in keys:
        value = decode_cell(fields[key])
        if not schema.label_key and is_metadata(key, value):
            continue
        del fields[key]
        if not is_empty_value(value):
            part = _parse_key(key, value, words, schema)
            if len(keys) > 1:
                _validate_agreement(key, part, first_by_task)
            if part.spans is not None:
                annotation.add_spans(part.spans)
            annotation.tags |= part.tags
            annotation.cats |= part.cats
            annotation.is_exhaustive |= part.is_exhaustive
    if not schema.label_key:
        _pop_tags(fields, words, annotation)
        _pop_missing_and_incorrect(fields, annotation)
        annotation.is_exhaustive |= fields.pop(CLOSED_KEY, None) is True
        if not annotation.has_spans:
            _validate_no_other_spans(fields, schema, len(str(fields.get(schema.text_key) or words)))
    return annotation


def pop_votes(fields: RecordFields, schema: RecordSchema) -> dict[str, Annotation]:
    """Remove the key "votes" from `fields`, and return its annotations by source."""
    if not isinstance(value_by_source := decode_cell(fields.get("votes")), dict):
        return {}
    del fields["votes"]
    if GOLD_GROUP in value_by_source:
        raise WeakError(f"'votes' has a source with the reserved name {GOLD_GROUP!r}. Rename it.")
    votes = {source: Annotation() for source in value_by_source}
    for source, value in value_by_source.items():
        if not is_empty_value(value):
            parse_value(f"votes.{source}", value, schema, votes[source])
    return votes


def get_words(fields: RecordFields, schema: RecordSchema) -> list[str] | None:
    """Return the record's own tokens, or None if it has none."""
    for key in filter(fields.__contains__, (schema.text_key, *WORD_KEYS)):
        words = fields[key] if key == schema.text_key else decode_cell(fields[key])
        if isinstance(words, list) and all(isinstance(word, str) and word for word in words):
            return words
    return None


def has_length(value: Any, length: int) -> bool:
    """Return True if `value` is a list of `length` items."""
    return isinstance(value, list) and len(value) == length


def is_metadata(key: str, value: Any) -> bool:
    """Return True if the annotation key `key` holds a value that can't be annotation."""
    if key == "entities" and isinstance(value, dict):
        return not _POST_KEYS.isdisjoint(value)
    return isinstance(value, int) if key in SPAN_KEYS else key == "gold" and isinstance(value, bool)


def _parse_key(key: str, value: Any, words: list[str] | None, schema: RecordSchema) -> Annotation:
    annotation = Annotation()
    if key not in CLASS_KEYS and (tags := _parse_word_tags(key, value, words)):
        annotation.tags[key] = tags
    elif key in SPAN_KEYS:
        annotation.spans = parse_spans(key, value)
    elif key in CLASS_KEYS and value == []:
        annotation.is_exhaustive = True
    else:
        parse_value(key, value, schema, annotation)
    return annotation


def _validate_agreement(
    key: str, annotation: Annotation, first_by_task: dict[str, tuple[str, set[Any]]]
) -> None:
    """Raise if an earlier key has other labels for the same task: one may be a prediction."""
    labels_by_task: dict[str, set[Any]] = {
        "classes": {name for name, score in annotation.cats.items() if score >= 0.5},
        "spans": {(span.offsets or span.quote, span.labels) for span in annotation.spans or ()},
        "tags": {tuple(tags) for tags in annotation.tags.values()},
    }
    for task, labels in labels_by_task.items():
        if labels and first_by_task.setdefault(task, (key, labels))[1] != labels:
            raise WeakError(
                f"{first_by_task[task][0]!r} and {key!r} hold different {task}. Name the key "
                f"that holds the gold with --label-key."
            )


def _parse_word_tags(key: str, value: Any, words: list[str] | None) -> list[str] | None:
    """Like `parse_tags`, but a list with one item for each word may also be IO or bare tags."""
    if words and has_length(value, len(words)):
        if all(isinstance(x, str) for x in value):
            are_bare = BARE_TAGS.issuperset(value) and (len(words) > 1 or "tag" in key)
            if are_bare or OUTSIDE in value or all(map(is_tag, value)):
                return value
        elif len(words) > 1 and is_number_list(value):
            raise make_value_error(key, value, "these numbers stand for tags. Write O, B-LOC etc.")
    return parse_tags(value)


def _pop_tags(fields: RecordFields, words: list[str] | None, annotation: Annotation) -> None:
    """Read the tag keys, unless "tags" holds a post's topics."""
    for key in filter(fields.__contains__, reversed(TAG_KEYS)):
        value = decode_cell(fields[key])
        if annotation.has_spans or is_empty_value(value):
            continue
        is_single_tag = key == "ner_tags" and is_tag(value)
        if tags := [value] if is_single_tag else _parse_word_tags(key, value, words):
            annotation.tags[key] = tags
            del fields[key]
        elif value and (key == "ner_tags" or (words and has_length(value, len(words)))):
            raise make_value_error(key, value, "expected a tag for each word, such as O or B-LOC.")


def _pop_missing_and_incorrect(fields: RecordFields, annotation: Annotation) -> None:
    if isinstance(fields.get(INCORRECT_GROUP), list):
        annotation.is_partial = not annotation.has_spans
        spans = parse_spans(INCORRECT_GROUP, fields.pop(INCORRECT_GROUP))
        annotation.add_spans([x._replace(labels=tuple(VETO + y for y in x.labels)) for x in spans])
    if isinstance(fields.get("uncertain"), list) and annotation.has_spans:
        annotation.add_spans(parse_spans("uncertain", fields.pop("uncertain"), MISSING_LABEL))


def _validate_no_other_spans(fields: RecordFields, schema: RecordSchema, text_length: int) -> None:
    """Raise for spans under an unknown key, which may be gold or a model's predictions."""
    for key, value in fields.items():
        is_text = key in (schema.text_key, *WORD_KEYS)
        is_ignored = is_text or key.startswith(INPUT_PREFIX)
        if not is_ignored and is_span_list(decode_cell(value), text_length):
            raise make_value_error(
                key, value, f"if these spans are gold, pass `--label-key {key}`."
            )
