"""An encoder's input arrays, built from words with `tokenizers` and NumPy only."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
lazy from tokenizers import Tokenizer

from ..util.arrays import Bools, Ints

_MAX_WORD_PIECES = 32  # a longer word, such as a Base64 string, is truncated
_SHAPE_COUNT = 8
SHAPE_ID_COUNT = 2 * _SHAPE_COUNT + 1  # for first pieces, later pieces and special tokens


@dataclass(frozen=True)
class Pieces:
    """The word pieces of several texts, concatenated."""

    ids: Ints
    shape_ids: Ints
    word_lengths: Ints  # the piece count of each word
    text_offsets: Ints  # the index of each text's first piece, followed by the total count


class WordPiecer:
    """Splits words into pieces, and pads them into batches."""

    def __init__(self, tokenizer: Tokenizer, start_id: int, end_id: int, mask_id: int) -> None:
        self.tokenizer = tokenizer
        self.start_id, self.end_id, self.mask_id = start_id, end_id, mask_id
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_WORD_PIECES)

    def tokenize_words(self, words: Sequence[str]) -> dict[str, list[int]]:
        """Return the piece ids of each distinct word."""
        distinct = list(dict.fromkeys(words))
        encodings = self.tokenizer.encode_batch_fast(
            add_prefix_spaces(distinct), add_special_tokens=False
        )
        return {word: encoding.ids for word, encoding in zip(distinct, encodings, strict=True)}

    def split_texts(self, texts: Sequence[Sequence[str]], mask_rate: float = 0.0) -> Pieces:
        """Give each word at least one piece, and mask each word with probability `mask_rate`."""
        words, rows = list(chain.from_iterable(texts)), {}
        for word, ids in self.tokenize_words(words).items():
            first, *rest = ids or [self.end_id]  # whitespace may have no piece
            shape_id = _get_shape_id(word)
            rows[word] = [(first, shape_id), *((x, shape_id + _SHAPE_COUNT) for x in rest)]
        table = np.array([row for word in words for row in rows[word]], np.int64).reshape(-1, 2)
        lengths = np.array([len(rows[word]) for word in words], np.int64)
        if mask_rate:
            table[(np.random.random(len(words)) < mask_rate).repeat(lengths), 0] = self.mask_id
        offsets = np.append(0, lengths.cumsum())[np.cumsum([0, *map(len, texts)])]
        return Pieces(table[:, 0], table[:, 1], lengths, offsets)

    def make_batch(self, pieces: Pieces, indices: Ints, mask: Bools) -> tuple[Ints, Ints, Bools]:
        """Return the ids, shape ids and attention mask of `indices`, with special tokens added."""
        # Not `np.pad`, whose overhead is 5% of the time for one sentence.
        shape = len(mask), mask.shape[1] + 2
        ids, shape_ids = np.full(shape, self.end_id, np.int64), np.zeros(shape, np.int64)
        attention_mask = np.ones(shape, bool)
        ids[:, 0] = self.start_id
        ids[:, 1:-1][mask] = pieces.ids[indices[mask]]
        shape_ids[:, 1:-1] = pieces.shape_ids[indices] * mask
        attention_mask[:, 2:] = mask
        return ids, shape_ids, attention_mask


def add_prefix_spaces(words: Sequence[str]) -> list[str]:
    """Mark word starts for byte-level tokenizers. Some ignore the option `add_prefix_space`."""
    return [" " + word for word in words]


def _get_shape_id(word: str) -> int:
    """Return an id from 1 to `_SHAPE_COUNT`, which shows case to an uncased encoder."""
    if word.isspace():
        return 1
    if any(map(str.isdigit, word)):
        return 2 if any(map(str.isalpha, word)) else 3
    if word.islower():
        return 4
    if word.isupper():
        return 5
    if word[0].isupper():
        return 6
    return 7 if any(map(str.isupper, word)) else 8
