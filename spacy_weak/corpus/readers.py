"""Read any corpus as a stream of Docs. Every command reads through this module."""

import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.vocab import Vocab

from ..errors import WeakError, validate_choice
from ..util.files import OPTIONS_SUFFIX, Location, get_file_type, read_json, validate_encoding
from .annotation import NO_LABELS, RecordSchema
from .formats.conll import read_conll
from .formats.csv import read_csv
from .formats.docbin import read_docbin
from .formats.doccano import EMPTY_LABELS
from .formats.jsonl import read_json_file, read_jsonl
from .formats.text import SPLIT_MODES, read_text
from .offsets import OFFSET_UNITS
from .records import DocMaker, Record
from .shards import SHARD_SUFFIX, ShardDirectory
from .tools import TOOLS, Rows, detect_schema

_FORMATS = {
    **dict.fromkeys(("txt", "text", "md"), "txt"),
    **dict.fromkeys(("jsonl", "ndjson"), "jsonl"),
    "json": "json",
    **dict.fromkeys(("csv", "tsv"), "csv"),
    **dict.fromkeys(("conll", "iob", "iob2", "bio", "biluo", "bioes"), "conll"),
    "spacy": "spacy",
}
_SUPPORTED_SUFFIXES = ", ".join(f".{suffix}" for suffix in _FORMATS)
_SCHEMA_OPTIONS = ("text_key", "label_key", "offsets", "span_label", "empty_labels", "tool")
_FILE_OPTIONS = ("format", "split", "encoding", *_SCHEMA_OPTIONS)


@dataclass(frozen=True)
class ReaderOptions:
    """The options of `read_docs`, which docs/api/input-formats.md describes."""

    format: str | None = None
    split: str | None = None
    text_key: str = "text"
    skip: int = 0
    limit: int | None = None
    encoding: str | None = None
    label_key: str | None = None
    offsets: str | None = None
    span_label: str | None = None
    empty_labels: str | None = None
    tool: str | None = None
    text_key_optional: bool = False  # a record without `text_key` may have "text"
    keep_whitespace: bool = False  # the cells of a table are not stripped

    def __post_init__(self) -> None:
        validate_choice("format", self.format or "txt", dict.fromkeys(_FORMATS.values()))
        validate_choice("split", self.split or "none", SPLIT_MODES)
        validate_choice("offsets", self.offsets or "characters", OFFSET_UNITS)
        validate_choice("empty_labels", self.empty_labels or "missing", EMPTY_LABELS)
        validate_choice("tool", self.tool or "plain", TOOLS)
        validate_encoding(self.encoding)
        if min(self.skip, self.limit or 0) < 0:
            raise WeakError(f"`skip` and `limit` must be >= 0; got {self.skip} and {self.limit}.")

    @property
    def is_partial(self) -> bool:
        """Whether `skip` or `limit` selects only a part of the corpus."""
        return bool(self.skip) or self.limit is not None

    def to_gold_options(self) -> ReaderOptions:
        """Return the options for a gold file that accompanies the corpus."""
        label_key = None if self.label_key == NO_LABELS else self.label_key
        gold_options = replace(self, label_key=label_key, text_key_optional=True)
        return replace(gold_options, format=None, split=None, skip=0, limit=None)

    def apply_options_file(self, path: Path) -> ReaderOptions:
        """Return the options overridden by those in `PATH.options.json`, if that exists."""
        options_path = Path(f"{path}{OPTIONS_SUFFIX}")
        if not options_path.is_file():
            return self
        overrides = read_json(options_path)
        try:
            if not isinstance(overrides, dict) or {*map(type, overrides.values())} - {str}:
                raise WeakError('expected an object of strings, such as {"label_key": "gold"}.')
            for name in overrides:
                validate_choice("an option", name, _FILE_OPTIONS)
            options = replace(self, **overrides)
        except WeakError as error:
            raise WeakError(f"{options_path}: {error}") from None
        return replace(options, label_key=NO_LABELS) if self.label_key == NO_LABELS else options

    def make_schema(self) -> RecordSchema:
        """Return the schema that the options determine, before detection."""
        options = {name: getattr(self, name) for name in _SCHEMA_OPTIONS if getattr(self, name)}
        return RecordSchema(text_key_optional=self.text_key_optional, **options)


def read_docs(path: str | Path, nlp: Language, **options: Any) -> Iterator[Doc]:
    """Yield the Docs of a file or directory, with votes and gold. See `ReaderOptions`."""
    make_doc, label_key = DocMaker(nlp), None
    spellings: dict[tuple[str, str], str] = {}
    for item in read_items(Path(path), nlp.vocab, ReaderOptions(**options)):
        if isinstance(item, Record):
            doc, label_key = make_doc(item), item.schema.label_key
            _validate_spellings(make_doc.gold_labels, spellings, item.location)
            yield doc
        else:
            yield item
    if not spellings and label_key not in (None, NO_LABELS, "votes"):
        raise WeakError(f"{path} has no gold under {label_key!r}. Check --label-key.")
    if count := make_doc.aligner.misaligned:
        message = f"{path}: {count:,} spans cut a token, and now cover all of it."
        warnings.warn(message, stacklevel=2)


def read_gold_docs(path: str | Path, nlp: Language, corpus_options: ReaderOptions) -> Iterator[Doc]:
    """Yield one Doc for each record of a gold file that accompanies a corpus, and nothing if
    the file or directory is empty."""
    if not is_empty_path(Path(path)):
        yield from read_docs(path, nlp, **vars(corpus_options.to_gold_options()))


def read_aggregated(
    path: str | Path, nlp: Language, aggregate: str | None, words_only: bool = False
) -> Iterator[Doc]:
    """Yield Docs as `read_docs` does, but from shards only with the groups of `aggregate`.

    words_only: as in `Shard.to_docs`.
    """
    directory = ShardDirectory(Path(path))
    if not directory.exists():
        yield from read_docs(path, nlp)
        return
    for shard in directory.iter_shards(nlp.vocab):
        groups = shard.list_aggregate_groups(aggregate)
        yield from shard.to_docs(nlp.vocab, groups, words_only=words_only)


def read_items(path: Path, vocab: Vocab, options: ReaderOptions) -> Iterator[Record | Doc]:
    """Yield Docs if the corpus stores them, and otherwise records that are not yet tokenized."""
    if not path.exists():
        raise WeakError(f"{path}: no such file or directory.")
    items: Iterator[Record | Doc]
    if ShardDirectory(path).exists():
        items = (
            doc for shard in ShardDirectory(path).iter_shards(vocab) for doc in shard.to_docs(vocab)
        )
    elif path.is_dir():
        options = options.apply_options_file(path)
        items = (
            item
            for file in _list_files(path, options)
            for item in _read_file(file, vocab, options, file.relative_to(path).as_posix())
        )
    else:
        items = _read_file(path, vocab, options, None)
    stop = None if options.limit is None else options.skip + options.limit
    return islice(items, options.skip, stop)


def get_file_format(path: Path) -> str | None:
    """Return the format that the name of `path` implies, or None."""
    return "conll" if ".conll." in path.name.lower() else _FORMATS.get(get_file_type(path))


def is_empty_path(path: Path) -> bool:
    """Return True for a file of zero bytes, and for a directory without files."""
    return not any(path.iterdir()) if path.is_dir() else path.is_file() and not path.stat().st_size


def _validate_spellings(
    labels: list[tuple[str, str]], spellings: dict[tuple[str, str], str], location: Location
) -> None:
    """Add `labels` to `spellings`. Raise for two that differ only in case, width or a period."""
    for task, label in labels:
        folded = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (first := spellings.setdefault((task, folded), label)) != label:
            raise WeakError(
                f"{location}: the label {label!r} was spelt {first!r} before. Use one spelling, "
                f"or read only the texts with `--label-key {NO_LABELS}`."
            )


def _list_files(directory: Path, options: ReaderOptions) -> list[Path]:
    visible = [
        file
        for file in sorted(directory.rglob("*"))
        if file.is_file() and not file.name.endswith(OPTIONS_SUFFIX)
        if not any(part[0] == "." for part in file.relative_to(directory).parts)
    ]
    if any(file.suffix == SHARD_SUFFIX and file.parent == directory for file in visible):
        raise WeakError(f"{directory} is from a run that did not finish. Run that command again.")
    if files := [x for x in visible if get_file_format(x) or options.apply_options_file(x).format]:
        return files
    raise WeakError(f"{directory} contains no file with a supported suffix: {_SUPPORTED_SUFFIXES}.")


def _read_file(
    path: Path, vocab: Vocab, options: ReaderOptions, relative_name: str | None
) -> Iterator[Record | Doc]:
    """Read one file. `relative_name` is its name within a directory, for the default ids."""
    options = options.apply_options_file(path)
    file_format, schema = options.format or get_file_format(path), options.make_schema()
    split = options.split or ("none" if relative_name else "lines")

    def get_default_id(index: int) -> Any:
        if relative_name is None:
            return index
        return (
            relative_name if (file_format, split) == ("txt", "none") else f"{relative_name}#{index}"
        )

    rows: Rows
    match file_format:
        case "spacy":
            for index, doc in enumerate(read_docbin(path, vocab), 1):
                doc.user_data.setdefault("id", get_default_id(index))
                yield doc
            return
        case "txt":
            rows = read_text(path, options.encoding, split)
        case "conll":
            rows = read_conll(path, options.encoding, schema)
            schema = RecordSchema(label_key=NO_LABELS if schema.label_key == NO_LABELS else None)
        case "csv":
            schema = schema._replace(is_table=True)
            rows = read_csv(path, options.encoding, schema, options.keep_whitespace)
            schema, rows = detect_schema(path, rows, schema)
        case "json" | "jsonl":
            read_rows = read_json_file if file_format == "json" else read_jsonl
            schema, rows = detect_schema(path, read_rows(path, options.encoding), schema)
        case _:
            raise WeakError(
                f"{path}: the name ends in none of {_SUPPORTED_SUFFIXES}. Give its `format`."
            )
    for index, (location, data) in enumerate(rows, 1):
        yield Record(location, get_default_id(index), data, schema)
