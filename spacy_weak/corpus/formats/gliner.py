"""GLiNER's training data: "tokenized_text", and "ner" with word offsets whose end is inclusive."""

from ..annotation import Annotation, RecordFields, RecordSchema, decode_cell
from . import plain

WORDS_KEY = "tokenized_text"


def is_record(fields: RecordFields, schema: RecordSchema) -> bool:
    """Return True if `fields` has GLiNER's words."""
    has_words = isinstance(decode_cell(fields.get(WORDS_KEY)), list)
    return has_words and ("ner" in fields or schema.text_key not in fields)


def normalize_record(fields: RecordFields, schema: RecordSchema) -> RecordFields:
    """Use the words as the text, since the offsets count words."""
    if "ner" in fields or schema.text_key not in fields:
        words = decode_cell(fields.pop(WORDS_KEY, None)) or plain.get_words(fields, schema)
        fields[schema.text_key] = words or fields.get(schema.text_key)
    return fields


def pop_annotation(fields: RecordFields, schema: RecordSchema) -> Annotation:
    """Remove the gold from `fields` and return it, with exclusive end offsets."""
    if "ner" in fields and "label" in fields and schema.label_key != "label":
        fields["ner_labels"] = fields.pop("label")  # the entity types to prompt with, not classes
    is_tokenized = isinstance(fields.get(schema.text_key), list)
    annotation = plain.pop_annotation(fields, schema)
    if is_tokenized and annotation.spans:
        annotation.spans = [
            span._replace(offsets=span.offsets and (span.offsets[0], span.offsets[1] + 1))
            for span in annotation.spans
        ]
    return annotation
