"""Blank tokens: tokens that consist of whitespace and invisible characters only."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from spacy.attrs import IDS, ORTH
from spacy.lexeme import Lexeme
from spacy.tokens import Doc, Token
lazy import regex

from ..util.arrays import Bools
from ..util.cache import WordCache

_INVISIBLE = r"[\p{Cf}\p{Default_Ignorable_Code_Point}]"


def remove_invisible(text: str) -> str:
    """Remove zero-width and format characters, such as U+200B and the soft hyphen."""
    return text if text.isascii() else regex.sub(_INVISIBLE, "", text)


def strip_format_characters(text: str) -> str:
    """Remove format characters from the edges of a word. Inside a word they can be spelling."""
    if text.isprintable() or is_blank(text):
        return text
    return regex.sub(r"^\p{Cf}+|\p{Cf}+$", "", text)


def is_blank(text: str) -> bool:
    """Return True if `text` has only whitespace and invisible characters."""
    return not remove_invisible(text).strip()


def is_word_separator(text: str) -> bool:
    """Return True for a blank token that equals a space: any but a paragraph break."""
    return is_blank(text) and text.count("\n") < 2


_blank_flags = WordCache(is_blank)
_irregular_flags = WordCache(lambda text: not text.isprintable() or is_blank(text))


def get_blank_mask(doc: Doc) -> Bools:
    """Return a writable array that is True for each blank token of `doc`."""
    flags = _blank_flags(doc.to_array(ORTH).tolist(), doc.vocab.strings)
    return np.frombuffer(bytearray(flags), dtype=bool)


def get_lexeme(token: Token) -> Token | Lexeme:
    """Return an object with the lexical attributes of `token` less its edge format characters."""
    if token.is_ascii or (text := strip_format_characters(token.text)) == token.text:
        return token
    return token.vocab[text]


class WordIndex(NamedTuple):
    """Maps between token offsets and word offsets, which do not count word separators."""

    token_count: int
    token_indices: Sequence[int]  # of each word
    irregular_indices: Sequence[int] = ()  # of the tokens that are blank or not printable

    def to_word_offset(self, token_offset: int) -> int:
        """Return the number of words before `token_offset`."""
        if not self.irregular_indices:
            return token_offset
        return bisect_left(self.token_indices, token_offset)

    def to_word_spans[T](self, spans: list[tuple[int, int, T]]) -> list[tuple[int, int, T]]:
        """Convert token offsets to word offsets, and drop the spans that have no word."""
        if not self.irregular_indices:
            return spans
        convert = self.to_word_offset
        converted = ((convert(start), convert(end), value) for start, end, value in spans)
        return [span for span in converted if span[0] < span[1]]

    def to_token_spans[T](self, spans: list[tuple[int, int, T]]) -> list[tuple[int, int, T]]:
        """Convert word offsets to token offsets."""
        if not self.irregular_indices:
            return spans
        indices = self.token_indices
        return [(indices[start], indices[end - 1] + 1, value) for start, end, value in spans]

    def select_words[T](self, token_values: Sequence[T]) -> Sequence[T]:
        """Return the elements of a per-token sequence that belong to words."""
        if not self.irregular_indices:
            return token_values
        return [token_values[index] for index in self.token_indices]


_word_indices: WeakKeyDictionary[Doc, WordIndex] = WeakKeyDictionary()


def get_word_index(doc: Doc, *, keep_blanks: bool = False) -> WordIndex:
    """Return the cached `WordIndex` of `doc`. With `keep_blanks`, every token is a word."""
    indices: Sequence[int] = range(len(doc))
    if keep_blanks:
        return WordIndex(len(doc), indices)
    word_index = _word_indices.get(doc)
    if word_index is None or word_index.token_count != len(doc):
        flags = _irregular_flags(doc.to_array(ORTH).tolist(), doc.vocab.strings)
        irregular = list(compress(indices, flags)) if any(flags) else ()
        if irregular:
            is_word = bytearray(b"\1" * len(doc))
            for index in irregular:
                is_word[index] = not is_word_separator(doc[index].text)
            indices = array("i", compress(indices, is_word))
        word_index = _word_indices[doc] = WordIndex(len(doc), indices, irregular)
    return word_index


def read_lexical_attribute(doc: Doc, name: str) -> list[int]:
    """Return an attribute such as "LOWER" for each token, ignoring edge format characters."""
    values = doc.to_array(IDS[name]).tolist()
    for index in get_word_index(doc).irregular_indices:
        values[index] = getattr(get_lexeme(doc[index]), name.lower())
    return values
