"""Stores phrases as hashes of their subtokens."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..util.arrays import Bools, Hashes, Ints
from .normalization import Segmentation

# After a token: the tags of the phrases that end in it, and the hashes of those that may continue,
# multiplied by `_MULTIPLIER`.
type SearchState[Tag] = tuple[Sequence[Tag], Sequence[int]]

_MULTIPLIER = 0x9E3779B97F4A7C15
_64_BITS = 2**64 - 1
# A byte holds four lanes of both flags. A hash's last two bits pick its lane.
_ENDS, _CONTINUES = 0x01, 0x10
_CHUNK = 2**14


class FormBatch[Tag](NamedTuple):
    """Sequences of subtoken hashes, each with a tag."""

    subtokens: Hashes  # of all forms, concatenated
    sizes: Ints  # the subtoken count of each form
    tags: list[Tag]


class HashedPhrases[Tag]:
    """Phrases with tags. A phrase is stored as a 64-bit hash of its subtokens, and not as text.

    A table of flags records whether a hash may end a phrase, and may start a longer one.
    Most of a text fails there in one step, and only the rest is looked up in the sorted hashes.
    """

    def __init__(
        self, tags: Iterable[Tag] = (), keys: Any = (), tag_of: Any = (), prefixes: Any = ()
    ) -> None:
        self.tags = list(tags)
        self.keys = array("Q", np.asarray(keys, dtype=np.uint64).tobytes())  # for `bisect`
        self.tag_of = np.array(tag_of, dtype=np.min_scalar_type(len(self.tags)))
        self.prefixes = np.array(prefixes, dtype=np.uint64)
        self._set_flags()

    def get_data(self) -> dict[str, Any]:
        return {
            "tags": self.tags,
            "keys": self._get_keys(),
            "tag_of": self.tag_of,
            "prefixes": self.prefixes,
        }

    def add(self, batches: Iterable[FormBatch[Tag]]) -> None:
        """Add the forms in `batches`. If `batches` raises, nothing is added."""
        indices = defaultdict(count(len(self.tags)).__next__, zip(self.tags, count(), strict=False))
        keys, prefixes = self.keys[:], array("Q", self.prefixes.tobytes())
        tag_of = array("I", self.tag_of.astype(np.uint32).tobytes())
        for batch in batches:
            batch_keys, batch_prefixes = _hash_forms(batch.subtokens, batch.sizes)
            keys.frombytes(batch_keys.tobytes())
            prefixes.frombytes(batch_prefixes.tobytes())
            tag_of.extend(map(indices.__getitem__, batch.tags))
        self.tags = list(indices)
        sorted_prefixes = np.frombuffer(prefixes, dtype=np.uint64)
        sorted_prefixes.sort()  # `np.unique` uses a hash table, which is far slower
        self.prefixes = sorted_prefixes[_mark_run_starts(sorted_prefixes)]
        del prefixes, sorted_prefixes
        self._store_sorted(
            np.frombuffer(keys, dtype=np.uint64), np.frombuffer(tag_of, dtype=np.uint32)
        )
        del keys, tag_of
        self._set_flags()

    def find_possible_starts(self, subtokens: Hashes, is_unknown: Bools) -> Bools:
        """Return False for each of `subtokens` at which no phrase starts.

        An element with `is_unknown` may be anything. The last element must be one.
        """
        is_possible = is_unknown.copy()
        starts = (~is_unknown).nonzero()[0]
        keys, stored, size = subtokens[starts], self._get_keys(), 1
        while len(starts):
            indices, lanes = self._get_slots(keys)
            flags = np.frombuffer(self._flags, np.uint8).take(indices) >> lanes
            ends = (flags & _ENDS).view(bool).nonzero()[0]
            ends = ends[keys[ends].argsort()]  # sorted lookups have fewer CPU cache misses
            nearest = stored.take(stored.searchsorted(keys[ends]), mode="clip")
            is_possible[starts[ends[nearest == keys[ends]]]] = True
            active = (flags & _CONTINUES > 0).nonzero()[0]
            is_blocked = is_unknown[starts[active] + size]
            is_possible[starts[active[is_blocked]]] = True
            active = active[~is_blocked]
            starts = starts[active]
            keys = keys[active] * _MULTIPLIER + subtokens[starts + size]
            size += 1
        return is_possible

    def extend_prefixes(
        self, prefixes: Sequence[int], segmentations: Sequence[Segmentation]
    ) -> SearchState[Tag]:
        """Return the state after each of `prefixes` is extended by each of `segmentations`."""
        tags: tuple[Tag, ...] = ()
        extended: tuple[int, ...] = ()
        for prefix in prefixes:
            for segmentation in segmentations:
                key = prefix
                for subtoken, _, may_end in segmentation:
                    key = (key + subtoken) & _64_BITS
                    slot = key & self._mask
                    flags = self._flags[slot >> 2] >> (slot & 3)
                    if flags & _ENDS and may_end:
                        row = bisect_left(self.keys, key)
                        while row < len(self.keys) and self.keys[row] == key:  # a row for each tag
                            tags += (self.tags[self.tag_of[row]],)
                            row += 1
                    if not flags & _CONTINUES:
                        break
                    key = (key * _MULTIPLIER) & _64_BITS
                else:
                    extended += (key,)
        return tags, extended

    def _get_keys(self) -> Hashes:
        return np.frombuffer(self.keys, dtype=np.uint64)

    def _get_slots(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return ((hashes & self._mask) >> 2).view(np.int64), hashes.astype(np.uint8) & 3

    def _store_sorted(self, keys: np.ndarray, tag_of: np.ndarray) -> None:
        """Sort in place where possible: freed copies would stay in the process's memory."""
        tag_of = tag_of.astype(np.min_scalar_type(len(self.tags)))
        if len(self.tags) > 1:
            tag_of = tag_of[np.lexsort((tag_of, keys))]
        keys.sort()
        is_unique = _mark_run_starts(keys) | _mark_run_starts(tag_of)
        self.keys, self.tag_of = array("Q", keys[is_unique].tobytes()), tag_of[is_unique]

    def _set_flags(self) -> None:
        self._mask = 2 ** max(16, (32 * max(len(self.keys), len(self.prefixes))).bit_length()) - 1
        self._flags = bytearray((self._mask >> 2) + 1)
        flags = np.frombuffer(self._flags, np.uint8)
        for hashes, flag in ((self._get_keys(), _ENDS), (self.prefixes, _CONTINUES)):
            for start in range(0, len(hashes), _CHUNK):
                indices, lanes = self._get_slots(hashes[start : start + _CHUNK])
                np.bitwise_or.at(flags, indices, flag << lanes)


def _hash_forms(subtokens: Hashes, sizes: Ints) -> tuple[Hashes, Hashes]:
    """Return the hashes of the forms concatenated in `subtokens`, and of their prefixes."""
    offsets = sizes.cumsum() - sizes
    keys, prefixes = subtokens[offsets], [subtokens[:0]]
    rows, size = np.arange(len(sizes)), 1
    while len(rows := rows[sizes[rows] > size]):
        prefixes.append(keys[rows])
        keys[rows] = prefixes[-1] * _MULTIPLIER + subtokens[offsets[rows] + size]
        size += 1
    return keys, np.concatenate(prefixes)


def _mark_run_starts(values: np.ndarray) -> Bools:
    """Return True for each element that differs from the one before it, and for the first."""
    is_start = np.ones(len(values), dtype=bool)
    is_start[1:] = values[1:] != values[:-1]
    return is_start
