import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from spacy_weak import WeakError
from spacy_weak.util.cache import DiskCache, hash_values


def test_disk_cache_values_persist_across_instances(tmp_path):
    path = tmp_path / "new" / "cache"
    assert DiskCache(path).get(["a"]) == {}
    assert not path.exists()
    DiskCache(path).put({"a": [(1, 2, "X")], "b'\"": None, "c": np.arange(3)})
    DiskCache(path).put({"a": {"X": 0.5}})
    actual = DiskCache(path).get(["a", "b'\"", "c", "d"])
    assert actual.pop("c").tolist() == [0, 1, 2]
    assert actual == {"a": {"X": 0.5}, "b'\"": None}


def test_disk_cache_concurrent_writes_all_persist(tmp_path):
    keys = list(map(str, range(40)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: DiskCache(tmp_path / "cache").put({key: key}), keys))
    assert DiskCache(tmp_path / "cache").get(keys) == {key: key for key in keys}


@pytest.mark.parametrize(
    "statement, message",
    [("PRAGMA user_version = 99", "Upgrade"), ("CREATE TABLE mine (x)", "another program's")],
)
def test_disk_cache_incompatible_database_raises(tmp_path, statement, message):
    with closing(sqlite3.connect(tmp_path / "cache")) as database:
        database.execute(statement)
    with pytest.raises(WeakError, match=message):
        DiskCache(tmp_path / "cache").put({"a": 1})


def test_disk_cache_non_database_file_is_unchanged(tmp_path):
    (tmp_path / "notes").write_text("my notes " * 50)
    with pytest.raises(WeakError, match="Can't use the cache"):
        DiskCache(tmp_path / "notes").put({"a": 1})
    assert (tmp_path / "notes").read_text() == "my notes " * 50


def test_hash_values_depends_on_part_boundaries_not_key_order():
    assert hash_values("ab", "c") != hash_values("a", "bc")
    assert hash_values({"a": 1, "b": 2}) == hash_values({"b": 2, "a": 1})
