"""Prodigy's tasks, as `db-out` and our `suggest` write them. An answer covers only what the
task asked."""

from ...tokens.labels import MISSING_LABEL, VETO
from ..annotation import SPAN_KEYS, Annotation, RecordFields, RecordSchema, normalize_label
from . import plain

_ANSWERS = ("accept", "reject", "ignore")
_BINARY_VIEWS = ("ner", "spans", "pos")
_SPAN_VIEWS = (*_BINARY_VIEWS, "ner_manual", "spans_manual", "pos_manual")
_CLASS_VIEWS = ("classification", "choice")
_SUGGESTION_KEYS = ("source", "pattern", "rank")  # keys of a span that a recipe asks about


def has_answer(fields: RecordFields) -> bool:
    """Return True if the task or one of its spans has an "answer"."""
    return _get_answer(fields) in _ANSWERS or any("answer" in span for span in _get_spans(fields))


def pop_annotation(fields: RecordFields, schema: RecordSchema) -> Annotation:
    """Remove the gold from `fields` and return the part of it that the answer confirms or
    rejects."""
    answer, view, is_binary = _get_answer(fields), _get_view(fields), _is_binary(fields)
    if answer in _ANSWERS:
        del fields["answer"]
    if answer == "ignore":
        for key in plain.GOLD_KEYS:
            fields.pop(key, None)
        return Annotation()
    # These views display spans or a label as a hint, and don't ask about them.
    is_hint = {"spans": view in _CLASS_VIEWS, "label": view in _SPAN_VIEWS or "accept" in fields}
    hints = {key: fields.pop(key) for key in is_hint if is_hint[key] and key in fields}
    is_class_question = isinstance(fields.get("label"), str)
    options = _get_options(fields)
    annotation = plain.pop_annotation(fields, schema)
    fields |= hints
    if answer == "reject":
        return _convert_rejection(annotation, is_class_question, is_binary or not view)
    if is_class_question:
        annotation.is_exhaustive = False
    elif options and not schema.label_key:
        annotation.cats, annotation.is_exhaustive = (
            dict.fromkeys(options, 0.0) | annotation.cats,
            False,
        )
    if annotation.is_empty and not schema.label_key and (not view or view in _SPAN_VIEWS):
        annotation.spans = []  # Prodigy omits an empty "spans"
    annotation.is_partial |= is_binary
    return annotation


def _convert_rejection(
    rejected: Annotation, is_class_question: bool, is_binary: bool
) -> Annotation:
    """Mark one rejected class or span as incorrect. Of several spans, any may be correct."""
    if is_class_question:
        return Annotation(cats=dict.fromkeys(rejected.cats, 0.0))
    pairs = [(span, x) for span in rejected.spans or () for x in span.labels if x != MISSING_LABEL]
    if not is_binary or len(pairs) != 1:
        return Annotation()
    ((span, label),) = pairs
    return Annotation([span._replace(labels=(VETO + label.removeprefix(VETO),))], is_partial=True)


def _get_answer(fields: RecordFields) -> str:
    return str(fields.get("answer")).strip().lower()


def _get_view(fields: RecordFields) -> str | None:
    view = fields.get("_view_id")
    return fields.get("view_id") if view == "review" else view


def _get_spans(fields: RecordFields) -> list[RecordFields]:
    lists = (fields[key] for key in SPAN_KEYS if isinstance(fields.get(key), list))
    return [span for spans in lists for span in spans if isinstance(span, dict)]


def _is_binary(fields: RecordFields) -> bool:
    """Return True if the task asked only about its own spans. Older releases omit the view."""
    if fields.get("no_missing"):
        return False
    if fields.get("_is_binary") or _get_view(fields):
        return bool(fields.get("_is_binary")) or _get_view(fields) in _BINARY_VIEWS
    spans = _get_spans(fields)
    if any("answer" in span for span in spans):
        return True
    is_suggested = len(spans) == 1 and any(key in spans[0] for key in _SUGGESTION_KEYS)
    return is_suggested and "tokens" not in fields  # the manual views require tokens


def _get_options(fields: RecordFields) -> list[str]:
    options = fields.get("options")
    if not (isinstance(options, list) and all(isinstance(x, dict) and "id" in x for x in options)):
        return []
    return [normalize_label(str(option["id"])) for option in options]
