"""A record's schema and its annotation before tokenization, with the parsers of its values."""

import ast
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from ..errors import WeakError
from ..tokens.labels import MISSING_LABEL, VETO, convert_tags_to_spans, is_tag
from ..tokens.votes import TokenSpan

NO_LABELS = "none"  # as `label_key`: everything but the text and its id is metadata
NOT_AN_ENTITY = "==NONE=="  # spacy-llm's label for a negative example

type RecordFields = dict[str, Any]


class RecordSchema(NamedTuple):
    """How to interpret the records of one file: the reader options, then what was detected."""

    text_key: str = "text"
    text_key_optional: bool = False
    label_key: str | None = None
    offsets: str | None = None
    span_label: str | None = None
    empty_labels: str | None = None
    tool: str | None = None
    is_table: bool = False
    has_class_indices: bool = False  # a list of numbers holds classes, not a one-hot vector
    has_span_control: bool = False  # Label Studio: an annotation without spans has no entity
    control_keys: tuple[str, ...] = ()  # Label Studio: the keys of a row that hold annotation


class RawSpan(NamedTuple):
    """A span as a record gives it: by offsets, by its quoted text, or by both."""

    key: str  # of the record, for error messages
    labels: tuple[str, ...]  # "!LABEL" if the span is incorrect, UNKNOWN if it is missing
    offsets: tuple[int, int] | None = None
    quote: str | None = None
    from_browser: bool = False  # in the notation of a tool whose offsets may not count characters
    is_ordered: bool = True  # False in {"LOC": ["Oslo"]}, which is not in text order


@dataclass
class Annotation:
    """One record's labels. `spans` is None if the record does not annotate spans."""

    spans: list[RawSpan] | None = None
    is_partial: bool = False  # the tokens outside `spans` are missing
    tags: dict[str, list[str]] = field(default_factory=dict)  # by key: one tag for each word
    cats: dict[str, float] = field(default_factory=dict)
    is_exhaustive: bool = False  # the text has no class outside `cats`
    votes: dict[str, Annotation] = field(default_factory=dict)

    @property
    def has_spans(self) -> bool:
        return self.spans is not None or bool(self.tags)

    @property
    def is_empty(self) -> bool:
        return not (self.has_spans or self.cats or self.is_exhaustive)

    def add_spans(self, spans: list[RawSpan]) -> None:
        """Append `spans`. Even an empty list marks the record as annotated with spans."""
        self.spans = [*(self.spans or ()), *spans]

    def add_classes(self, names: list[str]) -> None:
        """Record that the text has these classes and no other."""
        self.cats |= dict.fromkeys(names, 1.0)
        self.is_exhaustive = True


def make_value_error(key: str, value: Any, problem: str) -> WeakError:
    """Return the error for a `key` whose `value` can't be read as annotation."""
    return WeakError(
        f"{key!r} holds {value!r:.100}: {problem} To read another key as the gold, name it with "
        f"--label-key; `--label-key {NO_LABELS}` reads only the texts."
    )


MISSING_TAG = "-"
BARE_TAGS = frozenset("BIOLUESM" + MISSING_TAG)  # prefixes without a label
DEFAULT_SPAN_LABEL = "ENTITY"
SPAN_KEYS = ("spans", "entities", "ents", "ner", "named_entities", "annotations", "annotation")
_OFFSET_KEYS = (("start", "end"), ("start_offset", "end_offset"), ("start_char", "end_char"))
_LABEL_KEYS = ("label", "labels", "type", "entity_group", "entity_type", "tag")
# The keys of a span's object that the reader interprets.
SPAN_FIELDS = (*chain(*_OFFSET_KEYS), *_LABEL_KEYS, "text", "answer", "is_entity")
_SPAN_HELP = (
    'a span needs a "label", and a "start" and an "end" or its "text", as in '
    '[{"start": 9, "end": 13, "label": "LOC"}], [[9, 13, "LOC"]] or {"LOC": ["Oslo"]}.'
)
_STRUCTURE = re.compile(r"""\s*[\[{]\s*[\[\]{}("'\d]""")
_STACKED_TAG = re.compile(r"[|+;,#]([BILUESM][-_].|O$)")  # I-ORG|B-LOC
_OTHER_SCHEME = re.compile(r"[A-Z]-.+|.+[-_][BI]")  # X-PER, PER-B


def decode_cell(value: Any) -> Any:
    """Decode a list or object that a string holds as JSON or as a Python literal."""
    if not is_structure(value):
        return value
    try:
        return json.loads(value)
    except ValueError, RecursionError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            return json.loads(json.dumps(ast.literal_eval(value.strip())))
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return value


def is_structure(value: Any) -> bool:
    """Return True for a string that starts like a serialized list or object."""
    return isinstance(value, str) and bool(_STRUCTURE.match(value))


def is_empty_value(value: Any) -> bool:
    """Return True for None, whitespace, and NaN, which data frames write for an empty cell."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or (isinstance(value, str) and not value.strip())


def is_number_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, int | float) for item in value)


def normalize_label(label: str) -> str:
    """Strip `label` and convert it to Unicode NFC."""
    return unicodedata.normalize("NFC", label.strip())


def parse_integer(value: Any) -> Any:
    """Convert 12.0 and "12" to 12, and return any other value unchanged."""
    if not isinstance(value, str | float):
        return value
    digits = str(value).strip().removesuffix(".0")
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 20 else value


def parse_value(key: str, value: Any, schema: RecordSchema, annotation: Annotation) -> None:
    """Add the spans, classes or tags in `value` to `annotation`."""
    if tags := parse_tags(value):
        annotation.tags[key] = tags
    elif value == []:  # no spans and no classes
        annotation.add_spans([])
        annotation.add_classes([])
    elif isinstance(value, dict) and all(isinstance(x, int | float | None) for x in value.values()):
        annotation.cats |= _parse_scores(key, value)
    elif (names := _parse_classes(key, value, schema)) is not None:
        annotation.add_classes(names)
    else:
        annotation.add_spans(parse_spans(key, value))


def parse_tags(value: Any) -> list[str] | None:
    """Return `value` as tags if it is unambiguous: "e-mail" and "B-movie" are classes."""
    tags = value.split() if isinstance(value, str) else value
    if not (isinstance(tags, list) and len(tags) > 1 and all(isinstance(x, str) for x in tags)):
        return None
    are_tags = all(x in ("B", "I", MISSING_TAG) or (is_tag(x) and x[0].isupper()) for x in tags)
    return tags if are_tags else None


def decode_tags(key: str, tags: Sequence[str], span_label: str | None = None) -> list[TokenSpan]:
    """Convert tags to token spans. `span_label` is the label of bare B and I tags."""
    distinct = {*tags} - {"O", "o", MISSING_TAG}
    if distinct <= BARE_TAGS:
        tags = [f"{x}-{span_label or DEFAULT_SPAN_LABEL}" if x in distinct else x for x in tags]
    else:
        for tag in sorted(distinct):
            if _STACKED_TAG.search(tag):
                problem = "one word has several tags. Put each layer in its own key or column."
                raise make_value_error(key, tag, problem)
            if not is_tag(tag) and (_OTHER_SCHEME.fullmatch(tag) or any(map(is_tag, distinct))):
                raise make_value_error(key, tag, "expected a tag such as O, B-LOC or I-LOC.")
    return [
        (start, end, MISSING_LABEL if label == MISSING_TAG else normalize_label(label))
        for start, end, label in convert_tags_to_spans(tags)
    ]


def parse_spans(key: str, value: Any, label: str | None = None) -> list[RawSpan]:
    """Parse a list of spans, or lists of quotes by label. `label` overrides the spans' own."""
    if isinstance(value, list):
        return [_parse_span(key, item, label) for item in value]
    if not isinstance(value, dict):
        raise make_value_error(key, value, _SPAN_HELP)
    if _get_offsets(value) or "label" in value:
        return [_parse_span(key, value, label)]
    spans = []
    for name, items in value.items():
        if name in (*SPAN_KEYS, "sc") and isinstance(items, list):
            spans += parse_spans(key, items)
        elif isinstance(items, list) and all(isinstance(x, str) and x.strip() for x in items):
            labels = (normalize_label(name),)
            spans += [RawSpan(key, labels, quote=quote, is_ordered=False) for quote in items]
        elif items is not None:
            raise make_value_error(key, value, _SPAN_HELP)
    return spans


def is_span_list(value: Any, text_length: int) -> bool:
    """Return True if `value` starts with labelled offsets within `text_length`."""
    if not (isinstance(value, list) and value and (offsets := _get_offsets(value[0]))):
        return False
    return offsets[0] < offsets[1] <= text_length and bool(_get_labels(value[0]))


def _parse_span(key: str, item: Any, label: str | None) -> RawSpan:
    details = item if isinstance(item, dict) else {}
    offsets, labels = _get_offsets(item), (label,) if label else _get_labels(item)
    quote = details.get("text") if isinstance(details.get("text"), str) else None
    if str(details.get("is_entity")).lower() == "false":
        labels = (NOT_AN_ENTITY,)
    has_position = offsets or (
        (quote or "").strip()
        and all(details.get(name) is None for pair in _OFFSET_KEYS for name in pair)
    )
    if not (labels and has_position):
        raise make_value_error(key, item, _SPAN_HELP)
    if details.get("answer") == "reject":
        labels = (MISSING_LABEL, *(VETO + name for name in labels))
    elif details.get("answer") == "ignore":
        labels = (MISSING_LABEL,)
    # doccano writes triples or "start_offset", and Label Studio "labels".
    from_browser = (
        "start_offset" in details or "labels" in details or not (details or key == "spans")
    )
    return RawSpan(key, labels, offsets, quote, from_browser)


def _get_offsets(item: Any) -> tuple[int, int] | None:
    if isinstance(item, dict):
        item = next(([item[a], item.get(b)] for a, b in _OFFSET_KEYS if a in item), None)
    if not (isinstance(item, list) and len(item) >= 2):
        return None
    start, end = parse_integer(item[0]), parse_integer(item[1])
    return (start, end) if type(start) is type(end) is int else None


def _get_labels(item: Any) -> tuple[str, ...]:
    if isinstance(item, dict):
        label = next((item[key] for key in _LABEL_KEYS if key in item), None)
    else:
        label = item[2] if isinstance(item, list) and len(item) >= 3 else None
    labels: list[Any] = label if isinstance(label, list) else [label]
    are_valid = all(isinstance(x, str) and x.strip() for x in labels)
    return tuple(map(normalize_label, labels)) if are_valid else ()


def _parse_classes(key: str, value: Any, schema: RecordSchema) -> list[str] | None:
    """Return the names in one class or a list of classes, or None for any other value."""
    if isinstance(value, dict) and list(value) == ["choices"]:
        value = value["choices"]
    items = value if isinstance(value, list) else [value]
    items = [x["name"] if _is_named_class(x) else x for x in items]
    if not all(isinstance(x, str | int | float) for x in items):
        return None
    if any(map(is_structure, items)):
        raise make_value_error(key, value, "this is not valid JSON.")
    is_vector = len(items) > 1 and is_number_list(items)
    if is_vector and not (schema.has_class_indices and len({*items}) == len(items)):
        raise make_value_error(
            key,
            value,
            "these numbers may be a one-hot vector, class indices or tag indices. Write names, "
            'as in ["BUG"] or {"BUG": 1, "DOCS": 0}.',
        )
    names = (
        parse_integer(x) if isinstance(x, float) else x for x in items if not is_empty_value(x)
    )
    return [normalize_label(str(name)) for name in names]


def _parse_scores(key: str, value: Mapping[str, Any]) -> dict[str, float]:
    scores = {
        normalize_label(name): score for name, score in value.items() if not is_empty_value(score)
    }
    if not all(0 <= score <= 1 for score in scores.values()):
        raise make_value_error(key, value, 'the value of a class must be in [0, 1]: {"BUG": 1}.')
    return {name: float(score) for name, score in scores.items()}


def _is_named_class(item: Any) -> bool:
    """Return True for a class as issue trackers write it: {"name": "bug", "color": "red"}."""
    has_name = isinstance(item, dict) and isinstance(item.get("name"), str)
    return has_name and not _get_labels(item) and not _get_offsets(item)
