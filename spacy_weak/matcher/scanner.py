"""Searches Docs for hashed phrases."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import compress, count, pairwise

import numpy as np
from spacy.attrs import IS_ALPHA, IS_ASCII, LEMMA, LOWER, ORTH
from spacy.strings import StringStore
from spacy.tokens import Doc

from ..tokens.doc_utils import read_attribute, require_annotation
from .hashed_phrases import HashedPhrases, SearchState
from .normalization import Segmentation
from .subtokens import MatchSettings, MemoTable, TokenKey, get_segmentation_table

type TaggedSpan[Tag] = tuple[int, int, Tag]
# A Doc's ORTH values, its token keys, and the offsets at which a match may start.
type _ScanInput = tuple[Sequence[int], Sequence[TokenKey], Iterable[int]]

_MIN_PREFILTER_TOKENS = 200  # for fewer, NumPy's overhead exceeds the saving


class PhraseScanner[Tag]:
    """Finds `phrases` in Docs whose strings are `strings`. It is invalid once `phrases` changes."""

    def __init__(
        self, phrases: HashedPhrases[Tag], settings: MatchSettings, strings: StringStore
    ) -> None:
        self.phrases = phrases
        self.settings = settings
        self.strings = strings
        self._segmentations = get_segmentation_table(strings, settings)
        self._first_states = MemoTable(partial(_compute_first_state, phrases, self._segmentations))

    def read_docs(self, docs: Sequence[Doc]) -> Iterator[_ScanInput]:
        """Yield each Doc's ORTH values, and its arguments for `find_matches`."""
        if self.settings.lemmas or sum(map(len, docs)) < _MIN_PREFILTER_TOKENS:
            return map(self._read_doc, docs)
        return self._prefilter_docs(docs)

    def find_matches(
        self, keys: Sequence[TokenKey], starts: Iterable[int]
    ) -> list[TaggedSpan[Tag]]:
        """Return the matches in the tokens `keys` that begin at one of `starts`, in order."""
        matches, token_count = [], len(keys)
        for start in starts:
            tags, prefixes = self._first_states[keys[start]] or ((), ())
            end = start + 1
            while True:
                for tag in tags:
                    matches.append((start, end, tag))
                if not prefixes or end == token_count:
                    break
                if segmentations := self._segmentations[keys[end]]:
                    tags, prefixes = self.phrases.extend_prefixes(prefixes, segmentations)
                else:  # a word separator
                    tags = ()
                end += 1
        return matches

    def _read_doc(self, doc: Doc) -> _ScanInput:
        words = read_attribute(doc)
        keys: list[TokenKey] = words
        if self.settings.lemmas:
            require_annotation(doc, "LEMMA", "Matching on lemmas")
            keys = list(zip(words, read_attribute(doc, LEMMA), strict=True))
        return words, keys, compress(count(), map(self._first_states.__getitem__, keys))

    def _prefilter_docs(self, docs: Sequence[Doc]) -> Iterator[_ScanInput]:
        """Rule out most start offsets with array operations on the whole batch."""
        attrs = [IS_ALPHA, IS_ASCII, ORTH, *([] if self.settings.case_sensitive else [LOWER])]
        columns = np.concatenate([doc.to_array(attrs) for doc in docs]).T
        words, subtokens = columns[2].copy(), np.append(columns[-1], np.uint64(0))
        # A word of ASCII letters is one subtoken, whose hash spaCy has. Other tokens are looked up.
        other_indices = ((columns[0] & columns[1]) == 0).nonzero()[0]
        other_words, inverse = np.unique(words[other_indices], return_inverse=True)
        hashes = map(_get_only_subtoken, map(self._segmentations.__getitem__, other_words.tolist()))
        subtokens[other_indices] = np.fromiter(hashes, np.uint64)[inverse]
        starts = self.phrases.find_possible_starts(subtokens, subtokens == 0)[:-1].nonzero()[0]

        offsets = np.cumsum([0, *map(len, docs)])
        bounds = starts.searchsorted(offsets)
        doc_starts = (starts - offsets[:-1].repeat(np.diff(bounds))).tolist()
        for (low, first), (high, last) in pairwise(
            zip(offsets.tolist(), bounds.tolist(), strict=True)
        ):
            keys = words.data[low:high]  # a memoryview creates only the integers that are read
            yield keys, keys, doc_starts[first:last]


def _get_only_subtoken(segmentations: Sequence[Segmentation]) -> int:
    """Return the hash of a token that is exactly one subtoken, and 0 for any other."""
    return segmentations[0][0][0] if len(segmentations) == 1 == len(segmentations[0]) else 0


def _compute_first_state[Tag](
    phrases: HashedPhrases[Tag], table: dict[TokenKey, Sequence[Segmentation]], key: TokenKey
) -> SearchState[Tag] | None:
    """Return the state of the phrases that start in the token `key`, or None if there are none."""
    segmentations = table[key]
    if not _get_only_subtoken(segmentations):
        segmentations = [
            rows[index:] for rows in segmentations for index, row in enumerate(rows) if row[1]
        ]
    state = phrases.extend_prefixes((0,), segmentations)
    return state if state[0] or state[1] else None
