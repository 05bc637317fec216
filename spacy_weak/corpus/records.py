"""Convert one record of a corpus to a Doc: tokenize its text, and align its spans."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import get_words_and_spaces

from ..errors import WeakError, format_suggestion
from ..matcher.patterns import Aligner
from ..tokens.doc_utils import set_entities
from ..tokens.gold import Gold, write_gold
from ..tokens.labels import MISSING_LABEL, VETO
from ..tokens.votes import TokenSpan
from ..util.files import Location, add_location
from . import offsets, tools
from .annotation import (
    NOT_AN_ENTITY,
    Annotation,
    RecordFields,
    RecordSchema,
    decode_tags,
    is_empty_value,
    make_value_error,
)
from .formats import plain


class Record(NamedTuple):
    """One parsed but untokenized item of a corpus file."""

    location: Location
    id: Any  # the default, if `data` has none
    data: Any
    schema: RecordSchema = RecordSchema()


class DocMaker:
    """Converts records to Docs, with gold in the gold group, `doc.ents` and `doc.cats`, and
    votes in span groups. A span that cuts a token is expanded, and counted by `aligner`."""

    def __init__(self, nlp: Language) -> None:
        self.nlp = nlp
        self.aligner = Aligner("the corpus", "expand")
        self.gold_labels: list[tuple[str, str]] = []  # ("span" or "class", label) of the last Doc

    def __call__(self, record: Record) -> Doc:
        location, default_id, data, schema = record
        if isinstance(data, str):
            data = {schema.text_key: data}
        try:
            if not isinstance(data, dict):
                raise WeakError(f'expected an object such as {{"text": "..."}}, not {data!r:.60}.')
            return self._make_doc(tools.normalize_record(data, schema), default_id, schema)
        except WeakError as error:
            doc_id = data.get("id") if isinstance(data, dict) else None
            raise add_location(error, location, doc_id) from None
        except RecursionError:
            raise WeakError(f"{location}: the record nests too deeply.") from None

    def _make_doc(self, fields: RecordFields, default_id: Any, schema: RecordSchema) -> Doc:
        """Each step removes the keys that it reads from `fields`. The rest is metadata."""
        gold = tools.pop_annotation(fields, schema)
        fields = {key: value for key, value in fields.items() if value is not None}
        has_tags = any(annotation.tags for annotation in (gold, *gold.votes.values()))
        text = RecordText(self.nlp, fields, schema, has_tags)
        doc, doc_id = text.doc, fields.pop("id", None)
        doc.user_data["id"] = default_id if is_empty_value(doc_id) else make_serializable(doc_id)
        for source, votes in gold.votes.items():
            classes = [name for name, score in votes.cats.items() if score >= 0.5 and len(doc)]
            spans = [*text.align_spans(votes, self.aligner), *((0, len(doc), x) for x in classes)]
            doc.spans[source] = _make_spans(doc, (x for x in spans if x[2] != MISSING_LABEL))
        spans = text.align_spans(gold, self.aligner) if gold.has_spans else []
        self.gold_labels = [
            ("span", x[2].removeprefix(VETO)) for x in spans if x[2] != MISSING_LABEL
        ]
        self.gold_labels += [("class", name) for name in gold.cats]
        if not gold.is_empty:
            _set_gold(doc, gold, spans)
        meta = fields.pop("meta") if isinstance(fields.get("meta"), dict) else {}
        if meta or fields:
            doc.user_data["meta"] = make_serializable(meta | fields)
        return doc


def _set_gold(doc: Doc, annotation: Annotation, spans: list[TokenSpan]) -> None:
    doc.cats = dict(annotation.cats)
    missing = [(0, len(doc), MISSING_LABEL)] * (annotation.is_partial or not annotation.has_spans)
    gold = Gold.from_votes([*spans, *missing], len(doc), annotation.cats, annotation.is_exhaustive)
    for start, end, label in sorted(set(gold.incorrect).intersection(gold.spans or ())):
        raise WeakError(f"{doc[start:end].text!r} is both {label} and not {label}. Keep one.")
    if gold.spans is not None:
        set_entities(doc, _make_spans(doc, gold.spans), [doc[a:b] for a, b in gold.missing])
    write_gold(doc, gold)


def _make_spans(doc: Doc, spans: Iterable[TokenSpan]) -> list[Span]:
    return [Span(doc, *span) for span in sorted(set(spans))]


def make_serializable(value: Any) -> Any:
    """Convert integers of more than 64 bits, which msgpack can't store, to strings."""
    if isinstance(value, dict):
        return {key: make_serializable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(make_serializable, value))
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value


class RecordText:
    """Removes the text from `fields` and tokenizes it. With `has_tags`, the tokens are the
    record's own words."""

    def __init__(
        self, nlp: Language, fields: RecordFields, schema: RecordSchema, has_tags: bool
    ) -> None:
        self.schema, key = schema, schema.text_key
        self.words = words = plain.get_words(fields, schema)
        text = fields.pop(key, None)
        self.is_tokenized = words is not None and (text is None or text is words)
        if words is not None and self.is_tokenized:
            text = " ".join(words)
        if text is None:
            hint = format_suggestion(key, fields)
            raise WeakError(f"there is no {key!r}. {hint} Name the text's key with --text-key.")
        if not isinstance(text, str):
            raise WeakError(f"{key!r} is {text!r:.60}, not a string.")
        validate_text_length(len(text), nlp)
        self.text = text
        try:
            uses_words = self.is_tokenized or has_tags
            self.doc = self._make_doc_from_words(nlp, fields) if uses_words else nlp.make_doc(text)
        except UnicodeEncodeError:
            raise WeakError("the text holds half of a surrogate pair, such as \\ud83d.") from None

    def _make_doc_from_words(self, nlp: Language, fields: RecordFields) -> Doc:
        if self.words is None:
            self.words = self.text.split()
        else:
            for key in plain.WORD_KEYS:
                fields.pop(key, None)
        words = self.words
        if self.is_tokenized:
            spaces = [True] * (len(words) - 1) + [False] * bool(words)
            starts: Any = None
            if plain.has_length(fields.get("sentence_starts"), len(words)):
                starts = list(map(bool, fields.pop("sentence_starts")))
            return Doc(nlp.vocab, words, spaces, sent_starts=starts)
        try:
            return Doc(nlp.vocab, *get_words_and_spaces(words, self.text))
        except ValueError:
            raise WeakError(
                "the tokens don't spell the text. To read only them, name them with --text-key."
            ) from None

    def align_spans(self, annotation: Annotation, aligner: Aligner) -> list[TokenSpan]:
        """Return the annotation's spans with token offsets."""
        doc, text, spans = self.doc, self.text, annotation.spans or []
        aligned = [x for key, tags in annotation.tags.items() for x in self._align_tags(key, tags)]
        with_offsets = [span for span in spans if span.offsets]
        char_spans = offsets.resolve_quotes(doc, text, [x for x in spans if not x.offsets])
        if self.is_tokenized:
            aligned += offsets.resolve_token_offsets(doc, with_offsets)
        elif with_offsets:
            char_spans += offsets.resolve_offsets(doc, text, with_offsets, self.schema)
        if char_spans:
            misaligned_count = aligner.misaligned
            with warnings.catch_warnings(action="ignore"):  # the commands report the count
                aligned += aligner(doc, char_spans)
            cuts_words = with_offsets and aligner.misaligned > misaligned_count
            may_count_words = self.words and all(x[1] <= len(self.words) for x in char_spans)
            if cuts_words and may_count_words and not self.schema.offsets:
                raise WeakError(
                    f"the offsets in {with_offsets[0].key!r} cut words. If they count tokens, name "
                    f"those with --text-key; if not, pass `--offsets characters`."
                )
        return [span for span in aligned if span[2] != NOT_AN_ENTITY]

    def _align_tags(self, key: str, tags: list[str]) -> list[TokenSpan]:
        words = self.words or []
        if len(tags) != len(words):
            raise make_value_error(key, tags, f"{len(tags)} tags for {len(words)} words.")
        if self.is_tokenized:
            return decode_tags(key, tags, self.schema.span_label)
        # The Doc has additional tokens for the text's extra whitespace.
        tags = [tag for tag, word in zip(tags, words, strict=True) if not word.isspace()]
        indices = [token.i for token in self.doc if not token.text.isspace()]
        spans = decode_tags(key, tags, self.schema.span_label)
        return [(indices[start], indices[end - 1] + 1, label) for start, end, label in spans]


def validate_text_length(character_count: int, nlp: Language) -> None:
    """Raise WeakError if `character_count` exceeds `nlp.max_length`."""
    if character_count > nlp.max_length:
        raise WeakError(
            f"the text has {character_count:,} characters, and the limit is {nlp.max_length:,}. "
            f"Split it, for example into chapters."
        )
