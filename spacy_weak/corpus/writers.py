"""Write Docs atomically to a .spacy file, a directory of them, JSON Lines or CoNLL."""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from spacy.tokens import Doc

from ..errors import WeakError
from ..tokens.aggregate import list_aggregates, read_scores
from ..tokens.doc_utils import get_text
from ..tokens.gold import INCORRECT_GROUP, Gold, read_gold
from ..tokens.votes import Vote
from ..util.atomic import write_atomically
from ..util.files import get_file_type, open_file
from ..util.intervals import group_into_intervals
from ..util.paths import validate_output_path
from .formats.docbin import serialize_docbin
from .formats.plain import CLOSED_KEY
from .offsets import count_units
from .readers import get_file_format

_DOCS_PER_FILE = 2_000


def resolve_output_format(path: Path) -> str:
    """Return the format for the suffix of `path`; without a suffix, "directory"."""
    file_format = (
        get_file_format(path) if get_file_type(path) and not path.is_dir() else "directory"
    )
    if file_format not in ("directory", "spacy", "jsonl", "conll"):
        raise WeakError(f"{path}: write to a .spacy, .jsonl or .conll file, or to a directory.")
    if file_format == "directory":
        validate_output_path(path, output_type="export")
    return file_format


def write_docs(docs: Iterable[Doc], path: str | Path) -> None:
    """Write `docs` in the format that the suffix of `path` implies."""
    file_format = resolve_output_format(path := Path(path))
    with write_atomically(path) as target:
        if file_format == "directory":
            target.mkdir()
            docs = iter(docs)
            for index, first in enumerate(docs):
                batch = chain([first], islice(docs, _DOCS_PER_FILE - 1))  # a stream, to save memory
                (target / f"part-{index:06}.spacy").write_bytes(serialize_docbin(batch, path))
        elif file_format == "spacy":
            with open_file(target, "wb") as file:
                file.write(serialize_docbin(docs, path))
        else:
            format_doc = _format_json_line if file_format == "jsonl" else _format_conll
            with open_file(target, "wt", encoding="utf-8", newline="\n") as file:
                for doc in docs:
                    if list_aggregates(doc):
                        raise WeakError(
                            "To write an aggregate as text, pass `spacy_weak.training_docs(docs)`."
                        )
                    file.write(format_doc(doc))


def format_spans(doc: Doc, spans: Iterable[Vote], offsets: str | None = None) -> list[dict]:
    """Return a JSON object for each span, in the unit `offsets`. An empty label is omitted."""

    def convert_offset(character: int) -> int:
        return count_units(get_text(doc)[:character], offsets) if offsets else character

    records = []
    for start, end, label in spans:
        span = doc[start:end]
        start_char, end_char = convert_offset(span.start_char), convert_offset(span.end_char)
        record = {"start": start_char, "end": end_char, "text": span.text}
        records.append(record | ({"label": label} if label else {}))
    return records


def format_annotation(doc: Doc, gold: Gold, offsets: str | None = None) -> dict[str, Any]:
    """Return the keys that hold `gold` in a JSON record of the plain format."""
    record: dict[str, Any] = {}
    if gold.spans is not None:
        record["spans"] = format_spans(doc, gold.spans, offsets)
        record["uncertain"] = format_spans(doc, [(*x, "") for x in gold.missing], offsets)
    if gold.incorrect:
        record[INCORRECT_GROUP] = format_spans(doc, gold.incorrect, offsets)
    if gold.cats:
        record["cats"] = dict(gold.cats)
    if gold.is_exhaustive:
        record[CLOSED_KEY] = True
    return record


def _format_json_line(doc: Doc) -> str:
    # `read_gold` leaves out predictions, which an export includes.
    gold = replace(read_gold(doc), spans=None, cats=doc.cats)
    if "sc" in doc.spans or doc.has_annotation("ENT_IOB"):
        spans = [(span.start, span.end, span.label_) for span in doc.spans.get("sc", doc.ents)]
        missing = group_into_intervals(token.i for token in doc if not token.ent_iob)
        gold = replace(gold, spans=spans, missing=tuple(missing))
    record: dict[str, Any] = {"id": doc.user_data.get("id"), "text": doc.text} | format_annotation(
        doc, gold
    )
    for span, score in zip(record.get("spans", ()), read_scores(doc, "sc"), strict=False):
        span["score"] = round(score, 4)
    record |= {
        key: doc.user_data[key]
        for key in ("probabilities", "answer", "meta")
        if key in doc.user_data
    }
    return json.dumps(record, ensure_ascii=False, default=str) + "\n"


def _format_conll(doc: Doc) -> str:
    """Format `doc` as BIO tags, with "-" for a missing tag."""
    if doc.cats and not doc.has_annotation("ENT_IOB"):
        raise WeakError("CoNLL can't represent the classes of a text. Write .jsonl or .spacy.")
    if read_gold(doc).incorrect:
        raise WeakError("CoNLL can't represent incorrect spans. Write .jsonl or .spacy.")
    lines = ["-DOCSTART- -X- O O"]  # `spacy convert` splits documents at exactly this string
    for token in doc:
        if token.is_sent_start:
            lines.append("")
        if not token.is_space:
            tag = f"{token.ent_iob_}-{token.ent_type_}" if token.ent_type_ else token.ent_iob_
            lines.append(f"{'_'.join(token.text.split())}\t{tag or '-'}")
    return "\n".join(lines) + "\n\n"
