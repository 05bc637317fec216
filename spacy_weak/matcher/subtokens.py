"""Converts tokens to hashed subtokens."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from spacy.strings import StringStore

from ..tokens.doc_utils import hash_string
from ..tokens.whitespace import is_blank, is_word_separator
from ..util.cache import MAX_CACHED_WORDS
from .normalization import Segmentation, make_single_segmentation, segment_token

type TokenKey = Any  # a token's ORTH or, to match on lemmas, its (ORTH, LEMMA)


class MatchSettings(NamedTuple):
    case_sensitive: bool
    lemmas: bool
    # What the entries' hashes were made from. Format 1 hashed whole tokens, as they were written.
    as_subtokens: bool
    as_tokens: bool


class MemoTable[Key, Value](dict[Key, Value]):
    """Memoizes `compute(key)` as `table[key]`, which is faster than a call to an `lru_cache`."""

    def __init__(self, compute: Callable[[Key], Value], max_size: int = MAX_CACHED_WORDS) -> None:
        self.compute = compute
        self.max_size = max_size

    def __missing__(self, key: Key) -> Value:
        if len(self) >= self.max_size:
            self.clear()
        value = self[key] = self.compute(key)
        return value


@lru_cache(maxsize=8)
def get_segmentation_table(
    strings: StringStore, settings: MatchSettings
) -> MemoTable[TokenKey, Sequence[Segmentation]]:
    """Return the segmentations by token key, which all word lists with `settings` share."""
    return MemoTable(partial(_segment_key, strings, settings))


def _segment_key(
    strings: StringStore, settings: MatchSettings, key: TokenKey
) -> Sequence[Segmentation]:
    if settings.lemmas:
        return _segment_texts(settings, [strings[value] for value in key])
    text = strings[int(key)]
    if text.isascii() and text.isalnum():  # most words: one subtoken that needs no normalization
        return (((key if settings.case_sensitive else hash_string(text.lower()), True, True),),)
    return _segment_texts(settings, [text])


def _segment_texts(settings: MatchSettings, texts: Sequence[str]) -> Sequence[Segmentation]:
    """Segment `texts`: a token's text and, with `settings.lemmas`, its lemma."""
    if is_blank(texts[0]):
        # A phrase runs across a space. No entry holds an empty line, so that stops it.
        return [] if is_word_separator(texts[0]) else [make_single_segmentation("\n\n")]
    segmentations: list[Segmentation] = []
    if settings.as_subtokens:
        for text in texts:
            segmentations += segment_token(text, settings.case_sensitive)
            if "\u200b" in text.strip("\u200b"):  # which may be a space, but is no match boundary
                segmentations += [
                    tuple(
                        (row[0], i == 0, i == len(segmentation) - 1)
                        for i, row in enumerate(segmentation)
                    )
                    for segmentation in segment_token(
                        text.replace("\u200b", " "), settings.case_sensitive
                    )
                ]
    if settings.as_tokens:
        segmentations.append(
            make_single_segmentation(texts[-1] if settings.case_sensitive else texts[-1].lower())
        )
    return tuple(dict.fromkeys(segmentations))
