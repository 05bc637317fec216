"""Split any input into batches, each of which becomes one shard."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ..corpus.readers import ReaderOptions, read_items
from ..corpus.records import Record
from ..corpus.shards import Shard, ShardDirectory
from ..util.cache import hash_values

# About 20,000 tokens: a few seconds of parsing, which is what a killed run loses.
_MAX_CHARACTERS, _MAX_DOCS = 100_000, 1_000


@dataclass
class InputBatch:
    """Consecutive documents of the input."""

    key: str  # a hash of the content
    content: Path | bytes | list[Record]  # a shard's file, a shard's bytes, or raw records
    doc_count: int


def read_batches(path: Path, nlp: Language, options: ReaderOptions) -> Iterator[InputBatch]:
    """Yield the batches of a corpus in any input format."""
    if (directory := ShardDirectory(path)).exists():
        yield from _read_shard_batches(directory, nlp, options)
        return
    tokenizer: Any = nlp.tokenizer  # any callable may be a tokenizer
    rules = tokenizer.to_bytes(exclude=["vocab"]) if hasattr(tokenizer, "to_bytes") else b""
    fingerprint = hash_values(nlp.lang, nlp.config["nlp"]["tokenizer"], rules)
    for items in _group_items(read_items(path, nlp.vocab, options)):
        if isinstance(items[0], Doc):
            yield _serialize_shard(Shard.from_docs(items))
        else:
            key = hash_values(fingerprint, [record[1:] for record in items])
            yield InputBatch(key, items, len(items))


def _read_shard_batches(
    directory: ShardDirectory, nlp: Language, options: ReaderOptions
) -> Iterator[InputBatch]:
    skip, limit = options.skip, sys.maxsize if options.limit is None else options.limit
    for file, doc_count in zip(
        directory.list_files(), directory.read_manifest()["sizes"], strict=True
    ):
        doc_indices = range(doc_count)[skip:][:limit]
        skip, limit = max(skip - doc_count, 0), limit - len(doc_indices)
        if len(doc_indices) == doc_count:
            yield InputBatch(hash_values(file.read_bytes()), file.resolve(), doc_count)
        elif doc_indices:
            yield _serialize_shard(Shard.load(file, nlp.vocab).select(nlp.vocab, doc_indices))


def _serialize_shard(shard: Shard) -> InputBatch:
    return InputBatch(hash_values(data := shard.to_bytes()), data, shard.votes.n_docs)


def _group_items(items: Iterable[Record | Doc]) -> Iterator[list[Any]]:
    """Yield lists of only Records or only Docs, each ending at the first limit that it reaches."""
    group: list[Record | Doc] = []
    character_count = 0
    for item in items:
        is_full = character_count >= _MAX_CHARACTERS or len(group) >= _MAX_DOCS
        if group and (is_full or type(item) is not type(group[0])):
            yield group
            group, character_count = [], 0
        group.append(item)
        character_count += _estimate_character_count(item)
    if group:
        yield group


def _estimate_character_count(item: Record | Doc) -> int:
    if isinstance(item, Doc):
        return 5 * len(item)
    if not isinstance(data := item.data, dict):
        return len(str(data))
    string_lengths = (len(value) for value in data.values() if isinstance(value, str))
    return sum(string_lengths) + len(str(data.get("words", data.get("data", ""))))
