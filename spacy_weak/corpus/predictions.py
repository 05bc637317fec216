"""The records of `apply`: an input's fields with a prediction, and the formats that store them."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spacy.tokens import Doc

from ..errors import WeakError
from ..tokens.doc_utils import get_text
from ..tokens.gold import read_gold
from ..util.files import get_file_type, open_file
from ..util.paths import validate_output_path
from . import tools
from .annotation import NO_LABELS, RecordFields
from .formats import gliner, plain
from .formats.csv import is_reserved_column, write_csv
from .formats.docbin import merge_docbins, serialize_docbin
from .readers import get_file_format
from .records import Record
from .writers import format_annotation

_encode_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


@dataclass(frozen=True)
class InputFields:
    """The fields of one input record or Doc, as the output repeats them."""

    fields: RecordFields
    annotation_keys: Collection[str]  # the keys that a reader would interpret as gold
    text: Any  # the value of the text key: a string, a list of words, or None

    @classmethod
    def from_record(cls, record: Record) -> InputFields:
        """Return the record's fields. If it has no id, add its default id."""
        _, default_id, data, schema = record
        fields = data if isinstance(data, dict) else {schema.text_key: data}
        normalized = plain.normalize_keys(fields, schema)
        if "id" not in normalized:
            fields = {"id": default_id, **fields}
        return cls(fields, tools.list_annotation_keys(fields), normalized.get(schema.text_key))

    @classmethod
    def from_doc(cls, doc: Doc) -> InputFields:
        """Return the id, text, metadata and gold of a stored Doc."""
        text, meta = get_text(doc), doc.user_data.get("meta", {})
        fields = {"id": doc.user_data.get("id"), "text": text}
        annotation = format_annotation(doc, read_gold(doc))
        if not annotation.get("uncertain"):
            annotation.pop("uncertain", None)
        can_flatten = isinstance(meta, dict) and meta.keys().isdisjoint(fields | annotation)
        fields |= {str(key): x for key, x in meta.items()} if can_flatten else {"meta": meta}
        return cls(fields | annotation, tools.list_annotation_keys(fields | annotation), text)

    @property
    def is_tokenized(self) -> bool:
        """Whether the input gives words in place of a text."""
        has_words = not self.fields.keys().isdisjoint((*plain.WORD_KEYS, gliner.WORDS_KEY))
        return isinstance(self.text, list) or (self.text is None and has_words)

    def add_prediction(
        self, text: str, prediction: RecordFields
    ) -> tuple[RecordFields, dict[str, str]]:
        """Return the output record, and the new name of each field that was renamed.

        A field gets the prefix "input_" if it holds annotation, or has the name of an added field.
        `text` is what the offsets of `prediction` refer to. It is added if the input lacks it.
        """
        added = prediction if self.text == text else {"text": text, **prediction}
        record, new_names = {}, {}
        for key, value in self.fields.items():
            name, folded = key, key.strip().casefold()
            if key in self.annotation_keys or folded in added or is_reserved_column(folded):
                while name in self.fields or name in record:
                    name = plain.INPUT_PREFIX + name
                new_names[key] = name
            record[name] = value
        return record | added, new_names


def remove_annotation(record: Record, label_key: str | None) -> Record:
    """Return `record` without its gold, which would otherwise be parsed or become metadata."""
    data = record.data
    if isinstance(data, dict):
        keys = tools.list_annotation_keys(data, label_key)
        text_key = record.schema.text_key.casefold()
        data = {x: data[x] for x in data if x not in keys or x.casefold() == text_key}
    return record._replace(data=data, schema=record.schema._replace(label_key=NO_LABELS))


@dataclass(frozen=True)
class PredictionWriter:
    """Serializes batches of predictions in the workers, and joins them in the client."""

    path: Path
    file_format: str  # "jsonl", "csv", "spacy" or "directory"
    span_rows: bool = False  # whether a CSV file has a row for each span

    @classmethod
    def from_path(cls, path: Path, span_rows: bool = False) -> PredictionWriter:
        """Select the format by the suffix of `path`; without a suffix, a directory of DocBins."""
        file_type = get_file_type(path)
        file_format = get_file_format(path) if file_type and not path.is_dir() else "directory"
        if file_format not in ("jsonl", "csv", "spacy", "directory") or file_type == "tsv":
            raise WeakError(f"{path}: write to a .jsonl, .csv or .spacy file, or to a directory.")
        if span_rows and file_format != "csv":
            raise WeakError(f"--span-rows needs a .csv file as the output; got {path}.")
        if file_format == "directory":
            validate_output_path(path, output_type="export")
        return cls(path, file_format, span_rows)

    @property
    def stores_docs(self) -> bool:
        return self.file_format in ("spacy", "directory")

    def serialize_batch(self, items: Iterable[Any]) -> bytes:
        """Serialize Docs if `stores_docs`, and otherwise records."""
        if self.stores_docs:
            return serialize_docbin(items, self.path)
        # The error handler writes an unpaired surrogate as its JSON escape.
        return "".join(_encode_json(x) + "\n" for x in items).encode(errors="backslashreplace")

    def write_batches(self, batches: Iterable[bytes], target: Path) -> None:
        """Write the results of `serialize_batch` to `target`, a path from `write_atomically`."""
        match self.file_format:
            case "directory":
                target.mkdir()
                for index, batch in enumerate(batches):
                    (target / f"part-{index:06}.spacy").write_bytes(batch)
            case "spacy":
                _write_bytes([merge_docbins(batches, self.path)], target)
            case "jsonl":
                _write_bytes(batches, target)
            case "csv":  # the header needs the keys of all records, so they are read twice
                _write_bytes(batches, spool_path := Path(f"{target}.jsonl"))
                write_csv(lambda: _read_records(spool_path), target, span_rows=self.span_rows)


def _write_bytes(blocks: Iterable[bytes], path: Path) -> None:
    with open_file(path, "wb") as file:
        file.writelines(blocks)


def _read_records(path: Path) -> Iterator[RecordFields]:
    with path.open("rb") as file:
        yield from map(json.loads, file)
