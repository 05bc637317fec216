"""Caches: a key-value file on disk, and per-word values in memory."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
lazy import sqlite3

from srsly import msgpack
lazy from spacy.strings import StringStore

from ..errors import WeakError, check_format_version

_SCHEMA_VERSION = 1
_MAX_VALUE_BYTES = 2**31 - 1  # SQLite's maximum; an Unpacker's default limits are lower
_LOCK_TIMEOUT_SECONDS = 120


def hash_values(*parts: Any) -> str:
    """Return a hex digest of `parts`, which are bytes or JSON-serializable values."""
    hasher = hashlib.blake2b(digest_size=12)
    for part in parts:
        if not isinstance(part, bytes):
            part = json.dumps(part, sort_keys=True, default=str).encode()
        hasher.update(b"%d:%b" % (len(part), part))
    return hasher.hexdigest()


def get_cache_directory() -> Path:
    """Return the default directory for cache files."""
    if directory := os.environ.get("SPACY_WEAK_CACHE"):
        return Path(directory)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "spacy_weak")


class DiskCache:
    """A key-value cache in one SQLite file.

    Values are serialized with msgpack, so NumPy arrays are supported and tuples become lists. Each
    call is one transaction on its own connection: threads and processes can share the file, and a
    killed process loses at most its current write.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()

    def get(self, keys: Iterable[str]) -> dict[str, Any]:
        """Return the cached values by key, omitting the keys that have none."""
        if not self.path.exists():
            return {}
        query = "SELECT key, value FROM entries WHERE key IN (SELECT value FROM json_each(?))"
        with self._connect() as database:
            rows = database.execute(query, [json.dumps(list(keys))])
            # One Unpacker, because each `srsly.msgpack_loads` scans all entry points.
            unpacker, values = msgpack.Unpacker(raw=False, max_buffer_size=_MAX_VALUE_BYTES), {}
            for key, value in rows:
                unpacker.feed(value)
                values[key] = unpacker.unpack()
            return values

    def put(self, values: Mapping[str, Any]) -> None:
        """Insert or replace the entries of `values`."""
        packer = msgpack.Packer(use_bin_type=True)
        rows = [(key, packer.pack(value)) for key, value in values.items()]
        with self._connect() as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with (
                closing(sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_SECONDS)) as database,
                database,
            ):
                self._ensure_schema(database)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise WeakError(
                f"Can't use the cache {self.path}: {error}. If the file is corrupt, delete it. "
                f"SPACY_WEAK_CACHE sets the default cache directory."
            ) from None

    def _ensure_schema(self, database: sqlite3.Connection) -> None:
        query = "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        version, table_count = database.execute(query).fetchone()
        if version:
            check_format_version(self.path, version, _SCHEMA_VERSION)
        elif table_count:
            raise WeakError(f"{self.path} is another program's database. Use a new file.")
        else:
            database.executescript(
                "BEGIN IMMEDIATE;"
                "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB);"
                f"PRAGMA user_version = {_SCHEMA_VERSION};"
                "COMMIT;"
            )


MAX_CACHED_WORDS = 200_000


class WordCache[T]:
    """Memoizes `function(string)` by the string's hash, which is the same in every vocabulary.

    For a function of several strings, such as a word and its lemma, a key is a tuple of hashes.
    """

    def __init__(self, function: Callable[..., T]) -> None:
        self.function = function
        self.values: dict[Any, T] = {}

    def __call__(self, keys: Collection[Any], strings: StringStore) -> list[T]:
        values = self.values
        try:
            return [values[key] for key in keys]
        except KeyError:
            if len(values) > MAX_CACHED_WORDS:
                values = self.values = {}
            for key in keys:
                if key not in values:
                    hashes = key if isinstance(key, tuple) else [key % 2**64]  # it may be signed
                    values[key] = self.function(*[strings[value] for value in hashes])
            return [values[key] for key in keys]
