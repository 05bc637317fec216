"""The prompt format for spans: the model quotes each mention."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ...llm.prompt import build_object_schema
from ...llm.quotes import match_quotes
from ...matcher.overlaps import drop_overlaps
from ...task import Chunk, FewShotExample, PromptFormat, Quote
from ...tokens.votes import Vote


class SpanFormat(PromptFormat):
    name = "spans"
    list_key = "entities"
    task_instruction = "Find every mention of these kinds of entity in the user's text:"
    response_instruction = (
        'Reply with JSON alone: {"entities": [{"text": "...", "label": "..."}]}. Copy each '
        "mention exactly as it is written, in order. Give an empty list if there are none."
    )

    def build_item_schema(self, label_schema: dict[str, Any]) -> dict[str, Any]:
        return build_object_schema(text={"type": "string"}, label=label_schema)

    def format_example(self, example: FewShotExample) -> list[Any] | None:
        if example.entities is None:
            return None
        return [{"text": text, "label": label} for text, label in example.entities]

    def parse_item(self, item: Any) -> Quote | None:
        match item:
            case {"text": str(phrase), "label": str(label)} if phrase.strip():
                return phrase, label
        return None

    def compute_votes(
        self,
        nlp: Language,
        batch: Mapping[Doc, Sequence[Chunk]],
        labels: Mapping[str, str | None],
        counts: Counter[str],
    ) -> Iterator[list[Vote] | None]:
        searches = [
            (doc_index, *_slice_doc(doc, chunk), chunk.quotes)
            for doc_index, (doc, chunks) in enumerate(batch.items())
            for chunk in chunks
            if chunk.quotes
        ]
        matches = match_quotes(nlp, [(doc, quotes) for _, _, doc, quotes in searches], counts)
        votes: list[list[Vote]] = [[] for _ in batch]
        for (doc_index, offset, _, _), spans in zip(searches, matches, strict=True):
            votes[doc_index] += [(start + offset, end + offset, x) for start, end, x in spans]
        for chunks, doc_votes in zip(batch.values(), votes, strict=True):
            # If no quote matches, no votes would assert the opposite of what the model said.
            has_quotes = any(chunk.quotes for chunk in chunks)
            yield None if has_quotes and not doc_votes else drop_overlaps(doc_votes)


def _slice_doc(doc: Doc, chunk: Chunk) -> tuple[int, Doc]:
    """Return the index of the chunk's first token, and the chunk as a Doc."""
    span = doc.char_span(chunk.start, chunk.start + len(chunk.text), alignment_mode="expand")
    if span is None or len(span) == len(doc):
        return 0, doc
    # `Span.as_doc` takes time in proportion to the whole Doc.
    words, spaces = [token.text for token in span], [bool(token.whitespace_) for token in span]
    return span.start, Doc(doc.vocab, words=words, spaces=spaces)
