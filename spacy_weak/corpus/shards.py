"""The corpus format: a directory of shards, each a batch of Docs with span groups as arrays.

DocBin takes up to 1 ms for each span group of each Doc, which is slower than parsing.
docs/api/stored-formats.md specifies the format.
"""

import json
import shutil
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import srsly
from spacy.tokens import Doc, DocBin, SpanGroup
from spacy.vocab import Vocab
lazy import filelock

from ..errors import WeakError, check_format_version
from ..tokens.aggregate import AGGREGATE_ATTR, is_outdated
from ..tokens.votes import READS, Votes
from ..util.arrays import Bools
from ..util.atomic import write_atomically
from ..util.cache import hash_values
from ..util.files import read_json
from .formats.docbin import deserialize_words, serialize_tokens

_FORMAT_VERSION = 2
_MANIFEST_NAME = "corpus.json"
SHARD_SUFFIX = ".shard"
# The stored keys of the arrays of `Votes`, in the order of its fields.
_ARRAY_KEYS = ("lengths", "seen", "doc", "source", "start", "end", "label", "words")


@dataclass
class Shard:
    """A batch of Docs in serialized form."""

    docbin: bytes  # the Docs without span groups or user data
    votes: Votes  # every span group
    extras: dict[str, list[Any]]  # by group and Doc: the group's attributes and its spans' ids
    user_data: list[list[Any]]
    cats: list[dict[str, float]]
    made_by: dict[str, str | None] = field(default_factory=dict)  # each component's fingerprint
    run_info: dict[str, Any] = field(default_factory=dict)  # recorded by the run that wrote it

    @classmethod
    def from_docs(cls, docs: Sequence[Doc], docbin: bytes | None = None) -> Shard:
        """Pack `docs`. If their tokens are unchanged, pass the `docbin` that they came from."""
        votes = Votes.from_docs(docs, {name for doc in docs for name in doc.spans.data})
        extras: dict[str, list[Any]] = {}
        for index, doc in enumerate(docs):
            for name, group in doc.spans.data.items():
                if extra := _get_extras(group):
                    if name not in extras:
                        extras[name] = [None] * len(docs)
                    extras[name][index] = extra
        user_data = [list(map(list, doc.user_data.items())) for doc in docs]
        docbin = docbin or serialize_tokens(docs)
        return cls(docbin, votes, extras, user_data, [doc.cats for doc in docs])

    def to_docs(
        self,
        vocab: Vocab,
        groups: Collection[str] | None = None,
        doc_indices: Sequence[int] | None = None,
        words_only: bool = False,
    ) -> list[Doc]:
        """Unpack the Docs at the ascending `doc_indices` with `groups`; by default, all.

        words_only: omit all token annotations but sentence boundaries, which is faster.
        """
        doc_indices = range(self.votes.n_docs) if doc_indices is None else doc_indices
        if words_only:
            all_docs = deserialize_words(self.docbin, vocab)
        else:
            all_docs = DocBin().from_bytes(self.docbin).get_docs(vocab)
        docs = list(compress(all_docs, self._make_doc_mask(doc_indices)))
        for doc, index in zip(docs, doc_indices, strict=True):
            doc.cats = dict(self.cats[index])
            # Copies, so that a component can't change the shard through its Docs.
            for key, value in deepcopy(self.user_data[index]):
                # Extension attributes have tuples as keys.
                doc.user_data[tuple(key) if isinstance(key, list) else key] = value  # type: ignore[index]
        (self if groups is None else self.select_groups(groups)).write_groups(docs, doc_indices)
        return docs

    def write_groups(self, docs: Sequence[Doc], doc_indices: Sequence[int]) -> None:
        """Write the span groups to `docs`, which are the Docs at the ascending `doc_indices`."""
        if self.votes.sources:
            self.votes.select_docs(self._make_doc_mask(doc_indices)).to_docs(docs)
        for name, extras in self.extras.items():
            for doc, index in zip(docs, doc_indices, strict=True):
                if extras[index]:
                    _set_extras(doc.spans[name], extras[index])

    def _make_doc_mask(self, doc_indices: Sequence[int]) -> Bools:
        mask = np.zeros(self.votes.n_docs, dtype=bool)
        mask[list(doc_indices)] = True
        return mask

    def select(self, vocab: Vocab, doc_indices: Sequence[int]) -> Shard:
        """Return the shard of the Docs at the ascending `doc_indices`."""
        if len(doc_indices) == self.votes.n_docs:
            return self
        part = Shard.from_docs(self.to_docs(vocab, doc_indices=doc_indices))
        run_info = dict(self.run_info)
        if snapshot := self.load_snapshot(vocab):
            run_info["before"] = snapshot.select(vocab, doc_indices).to_bytes()
        return replace(part, made_by=self.made_by, run_info=run_info)

    def load_snapshot(self, vocab: Vocab) -> Shard | None:
        """Return the shard before the sources ran, or None if the run only added groups."""
        if "before" not in self.run_info:
            return None
        snapshot = Shard.load(self.run_info["before"], vocab)
        return replace(snapshot, docbin=snapshot.docbin or self.docbin)  # omitted if identical

    def list_aggregate_groups(self, name: str | None) -> list[str]:
        """Return the span groups that `read_aggregate(doc, name)` needs. Sources' votes are slow
        to turn into spans, and only an aggregate of format 1 reads them."""
        attrs = [extra.get("attrs", {}) for extra, *_ in self.extras.values() if extra]
        needs_votes = any(AGGREGATE_ATTR in x and is_outdated(x) for x in attrs)
        return [
            x for x in self.votes.sources if needs_votes or x == name or x not in self.votes.reads
        ]

    def drop_groups(self, groups: Collection[str]) -> Shard:
        """Return the shard without the span groups `groups` and their fingerprints."""
        made_by = {name: value for name, value in self.made_by.items() if name not in groups}
        return replace(
            self.select_groups(set(self.votes.sources).difference(groups)), made_by=made_by
        )

    def select_groups(self, groups: Collection[str]) -> Shard:
        """Return the shard with only the span groups `groups`."""
        votes = self.votes.with_sources([name for name in self.votes.sources if name in groups])
        extras = {name: extra for name, extra in self.extras.items() if name in groups}
        return replace(self, votes=votes, extras=extras)

    def merge_groups(self, other: Shard) -> Shard:
        """Add the span groups of `other`, replacing those with the same name."""
        base = self.select_groups(set(self.votes.sources) - set(other.votes.sources))
        return replace(
            base, votes=base.votes.merge_sources(other.votes), extras=base.extras | other.extras
        )

    def to_bytes(self) -> bytes:
        """Serialize the shard, with its sources, labels and votes in canonical order."""
        votes = self.votes.with_sources(sorted(self.votes.sources))
        votes = votes.with_labels(sorted(votes.labels))
        votes = votes.select_votes(np.lexsort((votes.source, votes.doc)))
        columns = votes.doc, votes.source, votes.start, votes.end, votes.label
        arrays = map(
            np.ascontiguousarray, (votes.lengths, votes.applied_mask, *columns, votes.words)
        )
        rest = {
            "votes": dict(zip(_ARRAY_KEYS, arrays, strict=True))
            | {"sources": votes.sources, "labels": votes.labels, "reads": votes.reads},
            "strings": [votes.lookup_string(key) for key in np.unique(votes.words).tolist()],
            "extras": dict(sorted(self.extras.items())),
            "user_data": self.user_data,
            "cats": self.cats,
            "made_by": self.made_by,
            "notes": self.run_info,
        }
        packed = zlib.compress(srsly.msgpack_dumps(rest), 1)
        return srsly.msgpack_dumps(
            {"version": _FORMAT_VERSION, "docbin": self.docbin, "rest": packed}
        )

    @classmethod
    def load(cls, source: Path | bytes, vocab: Vocab) -> Shard:
        """Deserialize a file or the result of `to_bytes`, and add its strings to `vocab`."""
        path = source if isinstance(source, Path) else Path("<memory>")
        try:
            stored = srsly.msgpack_loads(path.read_bytes() if path is source else source)
            check_format_version(path, stored["version"], _FORMAT_VERSION)
            rest = srsly.msgpack_loads(zlib.decompress(stored["rest"]))
        except WeakError:
            raise
        except (OSError, ValueError, KeyError, TypeError, zlib.error) as error:
            raise WeakError(f"{path}: the shard is missing or damaged ({error}).") from None
        for string in rest.pop("strings"):
            vocab.strings.add(string)
        data = rest["votes"]
        votes = Votes(*(data[key] for key in ("sources", "labels", *_ARRAY_KEYS, "reads")))
        votes.strings = [vocab.strings]
        # Format 1 had other conditions for reusing a shard.
        run_info = rest["notes"] if stored["version"] > 1 else {}
        return cls(
            stored["docbin"],
            votes,
            rest["extras"],
            rest["user_data"],
            rest["cats"],
            rest["made_by"],
            run_info,
        )


def _get_extras(group: SpanGroup) -> dict[str, Any]:
    attrs = group.attrs
    if READS in attrs:
        return {"attrs": attrs} if len(attrs) > 1 else {}
    extra = {"attrs": attrs} if attrs else {}
    if len(group) and any(span.id or span.kb_id for span in group):
        return {**extra, "ids": [[span.id_, span.kb_id_] for span in group]}
    return extra


def _set_extras(group: SpanGroup, extra: dict[str, Any]) -> None:
    group.attrs = dict(extra.get("attrs", {}))
    for index, (span_id, kb_id) in enumerate(extra.get("ids", ())):
        span = group[index]
        span.id_, span.kb_id_ = span_id, kb_id
        group[index] = span  # type: ignore[index]


class ShardDirectory:
    """A directory whose manifest lists the shards of a corpus.

    A run adds its shards and then replaces the manifest, so the corpus is complete at all times.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def exists(self) -> bool:
        """Return True if the directory has a manifest."""
        return (self.path / _MANIFEST_NAME).is_file()

    def read_manifest(self) -> dict[str, Any]:
        """Read and validate the manifest."""
        manifest = read_json(self.path / _MANIFEST_NAME)
        if not isinstance(manifest, dict) or "shards" not in manifest:
            raise WeakError(
                f"{self.path / _MANIFEST_NAME} is not the manifest of a spacy_weak corpus."
            )
        check_format_version(self.path, manifest.get("version"), _FORMAT_VERSION)
        return manifest

    def list_files(self) -> list[Path]:
        """Return the paths of the corpus's shards, in order."""
        return [self.path / Path(name).name for name in self.read_manifest()["shards"]]

    def iter_shards(self, vocab: Vocab) -> Iterator[Shard]:
        """Yield the corpus's shards, in order."""
        return (Shard.load(file, vocab) for file in self.list_files())

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Lock the directory for writing. Raise if it has other files or is already locked."""
        if self.path.is_file():
            raise WeakError(f"{self.path} is a file. Write to a directory, or to a .spacy file.")
        self.path.mkdir(parents=True, exist_ok=True)
        others = (f for f in self.path.iterdir() if f.suffix != SHARD_SUFFIX and f.name[0] != ".")
        if not self.exists() and (other := next(others, None)):
            raise WeakError(f"{self.path} has {other.name} and is no corpus. Use a new directory.")
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise WeakError(
                f"Another command is writing {self.path}. Wait for it, or write somewhere else."
            ) from None
        with lock:
            yield

    def add(self, key: str, shard: Shard) -> str:
        """Write `shard` under a name made of `key` and its content hash. Return the name."""
        data = shard.to_bytes()
        name = f"{key}-{hash_values(data)}{SHARD_SUFFIX}"
        with write_atomically(self.path / name) as file:
            file.write_bytes(data)
        return name

    def find_latest_files(self) -> dict[str, Path]:
        """Return the most recent shard file of each key, including those of unfinished runs."""
        files = sorted(self.path.glob(f"*{SHARD_SUFFIX}"), key=lambda file: file.stat().st_mtime_ns)
        return {file.name.partition("-")[0]: file for file in files}

    def commit(self, names: Sequence[str], **metadata: Any) -> None:
        """Replace the manifest with `names` and `metadata`, and delete all other shards."""
        with write_atomically(self.path / _MANIFEST_NAME) as file:
            file.write_text(
                json.dumps({"version": _FORMAT_VERSION, **metadata, "shards": names}, indent=1)
            )
        listed = set(names)
        for file in self.path.iterdir():
            if file.suffix == SHARD_SUFFIX and file.name not in listed:
                file.unlink()
            elif file.name.startswith(".") and f"{SHARD_SUFFIX}." in file.name:  # from a killed run
                shutil.rmtree(file, ignore_errors=True)
