"""spaCy's .spacy files, which hold a DocBin."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import srsly
from spacy import attrs
from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from ...errors import WeakError
from ...util.files import read_blocks, validate_decompressed_size

# A DocBin decompresses to about 110 bytes a token, and must stay within what `read_docbin` accepts.
_MAX_DOCBIN_TOKENS = 5_000_000


def serialize_docbin(docs: Iterable[Doc], path: Path) -> bytes:
    """Serialize `docs` as a DocBin. `path` is for the error message."""
    docbin, size = DocBin(store_user_data=True), 0
    for doc in docs:
        _validate_token_count(size := size + len(doc), path)
        docbin.add(doc)
    return docbin.to_bytes()


def serialize_tokens(docs: Sequence[Doc]) -> bytes:
    """Serialize `docs` as a DocBin without span groups or user data."""
    docbin = DocBin()
    for doc in docs:
        groups, doc.spans.data = doc.spans.data, {}
        try:
            docbin.add(doc)
        finally:
            doc.spans.data = groups
    return docbin.to_bytes()


def deserialize_words(data: bytes, vocab: Vocab) -> Iterator[Doc]:
    """Yield the Docs of a DocBin with only their words, spaces and sentence boundaries.

    It reads the fields that the documentation of `DocBin` lists.
    """
    fields: Any = srsly.msgpack_loads(zlib.decompress(data))
    for string in fields["strings"]:
        vocab.strings.add(string)
    table: Any = np.frombuffer(fields["tokens"], np.uint64).reshape(-1, len(fields["attrs"]))
    words, starts = (table[:, fields["attrs"].index(x)] for x in (attrs.ORTH, attrs.SENT_START))
    spaces, offset = np.frombuffer(fields["spaces"], bool), 0
    for length in np.frombuffer(fields["lengths"], np.int32).tolist():
        rows = slice(offset, offset := offset + length)
        doc = Doc(vocab, words[rows].tolist(), spaces[rows].tolist())
        yield doc.from_array([attrs.SENT_START], starts[rows]) if starts[rows][1:].any() else doc


def merge_docbins(parts: Iterable[bytes], path: Path) -> bytes:
    """Join results of `serialize_docbin` without creating Docs. `path` is for the error message."""
    docbin, size = DocBin(store_user_data=True), 0
    for data in parts:
        part = DocBin(store_user_data=True).from_bytes(data)
        _validate_token_count(size := size + sum(map(len, part.tokens)), path)
        docbin.merge(part)
    return docbin.to_bytes()


def _validate_token_count(token_count: int, path: Path) -> None:
    if token_count > _MAX_DOCBIN_TOKENS:
        raise WeakError(
            f"{path}: one .spacy file holds at most {_MAX_DOCBIN_TOKENS:,} tokens. "
            f"Write to a directory, or split very long documents."
        )


def read_docbin(path: Path, vocab: Vocab) -> Iterator[Doc]:
    """Yield the Docs of a .spacy file, within the limits on decompressed size."""
    data = b"".join(read_blocks(path))
    try:
        # DocBin decompresses all data at once, so check the size first.
        decompressor, size, pending = zlib.decompressobj(), 0, data
        while block := decompressor.decompress(pending, 1 << 25):
            validate_decompressed_size(path, size := size + len(block), max_ratio=1000)
            pending = decompressor.unconsumed_tail
        yield from DocBin().from_bytes(data).get_docs(vocab)
    except WeakError:
        raise
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise WeakError(f"{path}: not a DocBin that spaCy can read ({error}).") from None
