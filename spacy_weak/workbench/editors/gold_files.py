"""Reads the project's gold files, and edits them one line at a time."""

import json
import shutil
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from spacy.language import Language
from spacy.tokens import Doc

from ...corpus.readers import ReaderOptions, get_file_format, read_items
from ...corpus.records import DocMaker, Record
from ...errors import WeakError
from ...runs.project import GOLD_VARIABLES, Split
from ...tokens.alignment import align_gold, to_nonspace_offsets
from ...tokens.doc_utils import hash_text
from ...tokens.gold import Gold, read_gold
from ...tokens.gold_index import ADJUDICATED, GoldIndex, is_adjudicated
from ...util.atomic import write_atomically
from ...util.cache import hash_values
from ...util.files import Location
from ...util.fingerprints import fingerprint_path
from ..responses import RecordEdit
from .gold_records import to_record
from .text_files import TextFile, split_lines

_DIRECTORY_FILE_NAME = "workbench.jsonl"


@dataclass(frozen=True)
class GoldEntry:
    """The merged gold of one text in one split."""

    key: str
    doc: Doc  # as read from the file
    gold: Gold  # on the tokens of the corpus's Doc
    split: Split = "train"
    record: Record | None = None  # the adjudicated one, else the last
    record_count: int = 1


class GoldEdit(NamedTuple):
    """The new gold of one text. A text that has a record keeps its split and its line."""

    doc: Doc
    gold: Gold
    split: Split
    expected_version: str | None = None  # the result of `get_version` that `gold` is based on
    origin: str | None = None  # the location of an imported row, for error messages


class GoldFiles:
    """`entries` has each split's gold by text hash. It is never mutated, so it needs no lock."""

    # Shared by all instances: during a reload, the old one and the new one have the same files.
    lock = threading.RLock()

    def __init__(
        self,
        paths: Mapping[Split, Path],
        options: ReaderOptions,
        nlp: Language,
        docs_by_key: Mapping[str, Doc],
        exclusive_labels: Sequence[str],
    ) -> None:
        self._paths, self.options, self._nlp, self._docs_by_key = paths, options, nlp, docs_by_key
        self._fingerprints: dict[Split, str] = {}
        self._doc_cache: dict[str, tuple[str, Doc]] = {}  # key and Doc, by a hash of the record
        self._exclusive_labels = exclusive_labels
        self.indices: dict[Split, GoldIndex] = {}
        self.entries: dict[Split, dict[str, GoldEntry]] = dict.fromkeys(paths, {})
        self.reload_changed()

    def reload_changed(self) -> None:
        """Read the splits whose files have changed."""
        with self.lock:
            for split, path in self._paths.items():
                if self._fingerprints.get(split) != (fingerprint := fingerprint_path(path)):
                    self._read_split(split)
                    self._fingerprints[split] = fingerprint

    def _read_split(self, split: Split) -> None:
        path = self._paths[split]
        records: dict[str, list[tuple[Doc, Record | None]]] = {}
        for item in read_items(path, self._nlp.vocab, self.options) if has_files(path) else ():
            if isinstance(item, Doc):
                records.setdefault(hash_text(item), []).append((item, None))
                continue
            if (record_hash := hash_values(item.data, item.schema)) not in self._doc_cache:
                doc = DocMaker(self._nlp)(item)
                self._doc_cache[record_hash] = hash_text(doc), doc
            key, doc = self._doc_cache[record_hash]
            records.setdefault(key, []).append((doc, item))
        index = GoldIndex(
            (doc for duplicates in records.values() for doc, _ in duplicates),
            self._exclusive_labels,
        )
        docs = self._docs_by_key
        index.join((docs[key] for key in index if key in docs), index.keys() & docs)
        entries = {}
        for key, duplicates in records.items():
            doc, record = max(reversed(duplicates), key=lambda pair: is_adjudicated(pair[0]))
            gold = index[key].gold if key in index else Gold()
            entries[key] = GoldEntry(key, doc, gold, split, record, len(duplicates))
        self.entries, self.indices = self.entries | {split: entries}, self.indices | {split: index}

    def get_entry(self, key: str) -> GoldEntry | None:
        return next((entries[key] for entries in self.entries.values() if key in entries), None)

    def get_version(self, key: str) -> str:
        """Return a hash of the text's gold, or "" if it has none."""
        entry = self.get_entry(key)
        return hash_values(vars(entry.gold)) if entry and entry.gold else ""

    def get_format_error(self, split: Split) -> str | None:
        """Return why gold cannot be saved to `split`, or None if it can."""
        if is_json_lines(self._get_target_path(split)):
            return None
        return (
            f"The page saves gold as JSON Lines, and {self._paths[split]} is not. Put it in "
            f"a directory, and set that as `{GOLD_VARIABLES[split]}` in project.yml."
        )

    def _get_options(self, split: Split, file: Path) -> ReaderOptions:
        return self.options.apply_options_file(self._paths[split]).apply_options_file(file)

    def _get_target_path(self, split: Split) -> Path:
        path = self._paths[split]
        return path / _DIRECTORY_FILE_NAME if path.is_dir() else path

    def save_edits(self, edits: Sequence[GoldEdit]) -> list[RecordEdit]:
        """Save all `edits` or none, and return the argument for `revert_edits`."""
        with self.lock:
            self.reload_changed()
            files: dict[Path, TextFile] = {}
            record_edits = []
            for doc, gold, split, expected_version, origin in edits:
                key = hash_text(doc)
                try:
                    if expected_version not in (None, self.get_version(key)):
                        raise WeakError("This text's gold has changed in another tab or program.")
                    split, file = self._open_target(files, key, split)
                    record_edits.append(self._write_record(file, split, key, doc, gold))
                except WeakError as error:
                    raise WeakError(f"{origin}: {error}" if origin else str(error)) from None
            self._save_files(files.values())
            return record_edits

    def revert_edits(self, edits: Sequence[RecordEdit]) -> None:
        """Revert all `edits`, or none if the record of any of them has changed since."""
        with self.lock:
            self.reload_changed()
            files: dict[Path, TextFile] = {}
            replacements = {}
            for edit in edits:
                entry, old = self.get_entry(edit["key"]), edit["old"]
                if not (entry and entry.record and _is_same_record(edit["new"], entry.record.data)):
                    raise WeakError("That gold has since changed in another tab or program.")
                if old is not None:
                    self._validate_line(old, entry.key, entry.record)
                _, file = self._open_target(files, entry.key, entry.split)
                line_index, _ = _find_line(file, entry.record)
                replacements[line_index, file.path] = [] if old is None else [old]
            for (line_index, path), lines in sorted(replacements.items(), reverse=True):
                files[path].replace_lines(line_index, lines)
            self._save_files(files.values())

    def _validate_line(self, line: str, key: str, record: Record) -> None:
        """Raise unless `line` is one record of the text `key`, in the schema of `record`."""
        with suppress(ValueError):
            doc = DocMaker(self._nlp)(record._replace(data=json.loads(line)))
            if hash_text(doc) == key and split_lines(line) == [line.rstrip("\r\n")]:
                return
        raise WeakError(f"`old` must be a record of the text {key!r}; got {line!r:.60}.")

    def _save_files(self, files: Iterable[TextFile]) -> None:
        """Save all `files`. If one fails, restore those that were saved before it."""
        with ExitStack() as rollback:
            for file in files:
                original = file.path.read_bytes() if file.path.exists() else b""
                file.save()
                rollback.callback(_restore_file, file.path, original)
            rollback.pop_all()
        self.reload_changed()

    def _open_target(
        self, files: dict[Path, TextFile], key: str, split: Split
    ) -> tuple[Split, TextFile]:
        """Return the split and the file for the text's record. Add that file to `files`."""
        split, path = self._find_target(key, split)
        if path not in files:
            files[path] = TextFile(path, self._get_options(split, path).encoding)
        return split, files[path]

    def _find_target(self, key: str, split: Split) -> tuple[Split, Path]:
        if (entry := self.get_entry(key)) is None:
            if error := self.get_format_error(split):
                raise WeakError(error)
            return split, self._get_target_path(split)
        path = entry.record and entry.record.location.path
        if not (path and is_json_lines(path)):
            location = entry.record.location if entry.record else self._paths[entry.split]
            raise WeakError(f"This text's gold is in {location}. The page edits only JSON Lines.")
        return entry.split, path

    def _write_record(
        self, file: TextFile, split: Split, key: str, doc: Doc, gold: Gold
    ) -> RecordEdit:
        options = self._get_options(split, file.path)
        schema = options.make_schema()
        fields: Any = {"id": doc.user_data["id"]} if "id" in doc.user_data else {}
        old = line_index = None
        entry = self.get_entry(key)
        # A correction overrides the text's other records, which stay in the file.
        adjudicates = entry and entry.record_count > 1 and not is_adjudicated(entry.doc)
        if entry and entry.record_count > 1 and not gold:
            raise WeakError(
                f"This text has {entry.record_count} records in {self._paths[split]}. "
                f"Remove its gold there."
            )
        if entry and adjudicates:
            fields[ADJUDICATED] = True
            schema = entry.record.schema if entry.record else schema
        elif entry and entry.record:
            line_index, old = _find_line(file, entry.record)
            schema = entry.record.schema
            fields = entry.record.data if isinstance(entry.record.data, dict) else {}
        matching_doc = entry.doc if entry else self._nlp.make_doc(doc.text)
        gold = align_gold(gold, doc, matching_doc)
        record = to_record(matching_doc, gold, schema, fields)
        parsed_doc = DocMaker(self._nlp)(Record(Location(file.path), None, record, schema))
        if _get_comparable_gold(parsed_doc, read_gold(parsed_doc)) != _get_comparable_gold(
            matching_doc, gold
        ):
            raise WeakError(
                f"{file.path}: the annotation does not round-trip with "
                f"`label_key={schema.label_key!r}`. "
                "Nothing was saved."
            )
        line = json.dumps(record, ensure_ascii=bool(options.encoding), default=str)
        if line_index is None:
            file.append(line)
        else:
            file.replace_lines(line_index, [line])
        return RecordEdit(key=key, old=old, new=line)


def _find_line(file: TextFile, record: Record) -> tuple[int, str]:
    """Return the index and the text of the line that holds `record`."""
    line_index = (record.location.line or 1) - 1
    line = "".join(file.lines[line_index : line_index + 1]).rstrip("\r\n")
    if not _is_same_record(line, record.data):
        raise WeakError(f"{file.path} has just changed elsewhere. Nothing was saved.")
    return line_index, line


def _restore_file(path: Path, content: bytes) -> None:
    with write_atomically(path.resolve()) as temporary_path:
        temporary_path.write_bytes(content)
        shutil.copymode(path, temporary_path)


def has_files(path: Path) -> bool:
    """Return True for a file or a non-empty directory."""
    return path.is_file() or (path.is_dir() and any(path.iterdir()))


def is_json_lines(path: Path) -> bool:
    return get_file_format(path) == "jsonl" and path.suffix.lower() != ".gz"


def _is_same_record(line: str, data: Any) -> bool:
    try:
        return hash_values(json.loads(line)) == hash_values(data)
    except ValueError:
        return False


def _get_comparable_gold(doc: Doc, gold: Gold) -> Any:
    spans = (set(to_nonspace_offsets(doc, x)) for x in (gold.spans or (), gold.incorrect))
    return *spans, gold.get_positive_classes()
