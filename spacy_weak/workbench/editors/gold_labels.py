"""Counts and renames a label in gold files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from json import loads
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc

from ...corpus.annotation import SPAN_KEYS, RecordSchema, normalize_label
from ...corpus.formats.plain import GOLD_KEYS, TAG_KEYS
from ...corpus.readers import ReaderOptions, read_items
from ...corpus.records import DocMaker, Record
from ...errors import WeakError
from ...tokens.gold import Gold, read_gold
from ...tokens.labels import VETO, is_tag
from .file_edits import FileEdit
from .gold_files import has_files, is_json_lines
from .json_text import KeyPath, rename_json_strings
from .text_files import TextFile

# Inside an annotation, the keys whose strings are labels. Other strings are quotes or metadata.
_LABEL_KEYS = frozenset(
    (*SPAN_KEYS, "sc", "label", "labels", "type", "entity_group", "entity_type", "tag")
) | {"choices", "name"}


def list_gold_labels(gold: Gold) -> list[str]:
    """Return the label of each span, incorrect span and positive class."""
    spans = [*(gold.spans or ()), *gold.incorrect]
    return [label for *_, label in spans] + [label for label, x in gold.cats.items() if x > 0]


class GoldLabels:
    """The labels in the files of the gold `paths`."""

    def __init__(self, paths: Iterable[Path], nlp: Language, options: ReaderOptions) -> None:
        self._paths, self._nlp, self._options = list(dict.fromkeys(paths)), nlp, options

    def _read_gold(self, item: Record | Doc) -> Gold:
        return read_gold(item if isinstance(item, Doc) else DocMaker(self._nlp)(item))

    def _iter_items(self) -> Iterator[tuple[Path, Path, Record | Doc]]:
        """Yield each record with its gold path and its file."""
        for path in filter(has_files, self._paths):
            for item in read_items(path, self._nlp.vocab, self._options):
                yield path, path if isinstance(item, Doc) else item.location.path, item

    def count_label(self, label: str) -> Counter[Path]:
        """Return the number of annotations with `label` in each file."""
        counts: Counter[Path] = Counter()
        for _, file_path, item in self._iter_items():
            counts[file_path] += list_gold_labels(self._read_gold(item)).count(label)
        return +counts

    def rename_label(self, old: str, new: str) -> list[FileEdit]:
        """Return the edits that rename `old`, and change no other byte."""
        files: dict[Path, tuple[TextFile, str, str | None]] = {}
        for path, file_path, item in self._iter_items():
            gold = self._read_gold(item)
            if old not in (*list_gold_labels(gold), *gold.cats):
                continue
            if isinstance(item, Doc) or not is_json_lines(file_path):
                raise WeakError(
                    f"{file_path} has gold with the label {old!r}, and the page edits only JSON "
                    "Lines. Convert it with `spacy weak convert`. Nothing was changed."
                )
            if file_path not in files:
                options = self._options.apply_options_file(path).apply_options_file(file_path)
                file = TextFile(file_path, options.encoding)
                files[file_path] = file, "".join(file.lines), options.encoding
            file, _, encoding = files[file_path]
            index = (item.location.line or 1) - 1
            rename = partial(_rename_string, old, new, _get_annotation_keys(item.schema))
            line = rename_json_strings(file.lines[index], rename, ensure_ascii=bool(encoding))
            actual = self._read_gold(item._replace(data=loads(line)))
            if new in gold.cats or actual != _rename_gold(gold, old, new):
                raise WeakError(
                    f"{item.location}: renaming {old!r} to {new!r} would not preserve this "
                    "record's annotation. Change it in an editor first. Nothing was changed."
                )
            file.lines[index] = line
        return [
            FileEdit(path, before, "".join(file.lines), encoding)
            for path, (file, before, encoding) in files.items()
        ]


def _get_annotation_keys(schema: RecordSchema) -> set[str]:
    keys = [schema.label_key] if schema.label_key else [*GOLD_KEYS, *TAG_KEYS, *schema.control_keys]
    return {key.casefold() for key in keys}


def _rename_string(
    old: str, new: str, annotation_keys: set[str], path: KeyPath, text: str, is_key: bool
) -> str:
    keys = [key.strip().casefold() for key in path if isinstance(key, str)]
    if not keys or keys[0] not in annotation_keys:
        return text
    if not (len(path) == 2 if is_key else len(keys) == 1 or keys[-1] in _LABEL_KEYS):
        return text
    label = normalize_label(text)
    prefixes = ["", VETO, *([label[:2]] if is_tag(label) and len(keys) == 1 else [])]
    return next((prefix + new for prefix in prefixes if label == prefix + old), text)


def _rename_gold(gold: Gold, old: str, new: str) -> Gold:
    spans, incorrect = (
        sorted((start, end, new if label == old else label) for start, end, label in x)
        for x in (gold.spans or (), gold.incorrect)
    )
    return replace(
        gold,
        spans=None if gold.spans is None else spans,
        incorrect=tuple(incorrect),
        cats={new if label == old else label: score for label, score in gold.cats.items()},
    )
